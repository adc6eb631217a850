// Fine-tunes a language model on a text with low-rank adapters, over a frozen bfloat16 or 4-bit base. It then merges
// the adapters, generates text, and exports the result.
//   adapters [MODEL.onnx TEXT OUT.onnx [bfloat16|int4] [LAYER...]]
// Each byte of the text is a token. For a model with a tokeniser of its own, pass the tokens as an npy file instead.
// With no arguments, it first trains a small model of its own.
#include <cstdio>
#include <dodiff/dodiff.hpp>
#include <filesystem>
#include <fstream>
#include <random>

namespace dd = dodiff;

namespace {

using Path = std::filesystem::path;
using Tokens = std::vector<std::int64_t>;

constexpr std::int64_t kLength = 32;

Tokens read_tokens(const Path& path) {
  if (path.extension() == ".npy") return dd::load_npy(path).to_vector<std::int64_t>();
  std::ifstream file(path, std::ios::binary);
  if (!file) throw dd::Error(path.string() + ": cannot open it");
  Tokens tokens;
  for (int byte = file.get(); byte != EOF; byte = file.get()) tokens.push_back(byte);
  return tokens;
}

// A model that maps tokens `[batch, length]` to the logits of each next token.
struct LanguageModel {
  explicit LanguageModel(const dd::Graph& graph) : inputs(graph.placeholders()), logits(graph.outputs().front()) {
    if (inputs.empty() || logits.rank() != 3)
      throw dd::Error("the model must map tokens to [batch, length, vocabulary]");
    if (const dd::Dim fixed = inputs[0].shape()[1]; fixed.is_static()) length = fixed.size();
  }

  // Exports from Hugging Face also take a mask, positions, and a cache of keys and values, which stays empty.
  std::vector<dd::Tensor> arguments(const Tokens& tokens) const {
    const dd::Sizes shape{std::ssize(tokens) / length, length};
    std::vector<dd::Tensor> all;
    for (const dd::Variable& input : inputs) {
      if (input.rank() == 4) {
        all.push_back(
            dd::Tensor::zeros(input.dtype(), {shape[0], input.shape()[1].size(), 0, input.shape()[3].size()}));
        continue;
      }
      Tokens values = tokens;
      for (std::int64_t at = 0; at < std::ssize(values); ++at) {
        if (input.name() == "attention_mask") values[at] = 1;
        if (input.name() == "position_ids") values[at] = at % length;
      }
      all.push_back(dd::Tensor(shape, values).cast(input.dtype()));
    }
    return all;
  }

  // Its last input is the tokens that follow.
  dd::Task task() const {
    dd::Variables all = inputs;
    all.push_back(logits.graph().placeholder("", dd::int64, inputs[0].shape()));
    return {.inputs = all, .loss = cross_entropy(logits, all.back())};
  }

  // Each epoch cuts the text into windows at other places.
  dd::Dataset windows(const Tokens& text) const {
    if (std::ssize(text) < 2 * length) throw dd::Error("the text is too short");
    const auto source = [*this, text](std::span<const std::int64_t> rows, std::int64_t /*epoch*/, std::uint64_t seed) {
      Tokens tokens;
      Tokens next;
      for (const std::int64_t row : rows) {
        const auto start = text.begin() + (row * length) + static_cast<std::int64_t>(seed % length);
        tokens.insert(tokens.end(), start, start + length);
        next.insert(next.end(), start + 1, start + length + 1);
      }
      std::vector<dd::Tensor> batch = arguments(tokens);
      batch.emplace_back(dd::Sizes{std::ssize(rows), length}, next);
      return batch;
    };
    return {(std::ssize(text) / length) - 1, source};
  }

  // Continues the start of the text with the most likely tokens.
  void print_continuation(const char* title, const Tokens& text) const {
    const auto predict = dd::compile(inputs, {argmax(logits[{0, -1}])});
    Tokens window(text.begin(), text.begin() + length);
    std::printf("%s: ", title);
    for (int count = 0; count < 72; ++count) {
      const auto token = predict(arguments(window))[0].item<std::int64_t>();
      const bool is_letter = logits.shape()[2] == 256 && token >= ' ' && token <= '~';
      std::printf(is_letter ? "%c" : "<%d>", static_cast<int>(token));
      window.erase(window.begin());
      window.push_back(token);
    }
    std::printf("\n");
  }

  dd::Variables inputs;
  dd::Variable logits;
  std::int64_t length = kLength;
};

struct Job {
  Path model{};
  Path text{};
  std::string output{};
  dd::WeightFormat format = dd::WeightFormat::int4;
  std::vector<std::string> layers{"*_proj"};
};

// Returns whether the loss fell, and stayed the same in the exported model.
bool fine_tune(const Job& job) {
  const Tokens text = read_tokens(job.text);
  const dd::Graph g = dd::load_onnx(job.model, {.lift_batch = true});
  const LanguageModel model(g);
  dd::Variables matrices = g.parameters();
  std::erase_if(matrices, [](const dd::Variable& weight) { return weight.rank() != 2; });
  dd::narrow_weights(matrices, {.format = job.format});

  const dd::Variables adapters = dd::add_adapters(g, job.layers, {.rank = 8, .alpha = 16});
  const dd::Task task = model.task();
  const dd::Dataset data = model.windows(text);
  const double before = dd::evaluate(task, data, {.batch = 8}).loss;
  model.print_continuation("before", text);
  dd::fit(task, data, {.optimizer = dd::AdamW{.lr = 3e-3}, .epochs = 4, .batch = 8});
  const double after = dd::evaluate(task, data, {.batch = 8}).loss;

  dd::save_weights(adapters, job.output + ".adapters.safetensors");
  dd::merge_adapters(g);
  dd::save_onnx(g, job.output);
  model.print_continuation("after", text);

  const LanguageModel exported(dd::load_onnx(job.output));
  const double reloaded = dd::evaluate(exported.task(), data, {.batch = 8}).loss;
  std::printf("loss: %.4f before, %.4f with %zu adapters, %.4f exported\n", before, after, adapters.size() / 2,
              reloaded);
  return after < before && std::abs(reloaded - after) < 0.01 * after;
}

// Writes sentences that take one word from each list.
void write_sentences(const Path& path, const std::vector<std::vector<std::string>>& words, int count) {
  std::ofstream file(path);
  std::minstd_rand random(1);  // NOLINT(cert-msc32-c, cert-msc51-cpp, bugprone-random-generator-seed): runs repeat
  for (int sentence = 0; sentence < count; ++sentence) {
    for (const std::vector<std::string>& choices : words) file << choices[random() % choices.size()] << ' ';
  }
}

dd::Variable transformer_block(dd::Variable h, const std::string& name) {
  const std::int64_t width = h.shape()[2].size();
  const auto dense = [&](const dd::Variable& x, const char* layer, std::int64_t units) {
    return dd::layers::dense(x, name + layer, units, {.bias = false});
  };
  const auto x = dd::layers::layer_norm(h, name + "attention_norm");
  const auto heads = [&](const char* layer) {
    return transpose(reshape(dense(x, layer, width), {-1, kLength, 4, width / 4}), {0, 2, 1, 3});
  };
  const auto query = heads("q_proj");
  const auto key = heads("k_proj");
  const auto mixed = attention(query, key, heads("v_proj"), {.causal = true});
  h = h + dense(reshape(transpose(mixed, {0, 2, 1, 3}), {-1, kLength, width}), "o_proj", width);
  return h + dense(gelu(dense(dd::layers::layer_norm(h, name + "mlp_norm"), "up_proj", 2 * width)), "down_proj", width);
}

void train_base(const Path& text, const Path& path) {
  constexpr std::int64_t kWidth = 64;
  const dd::Graph g;
  const auto tokens = g.placeholder("input_ids", dd::int64, {"batch", kLength});
  auto h = dd::layers::embedding(tokens, "embed_tokens", 256, kWidth) +
           g.parameter("positions", dd::Tensor::normal(dd::float32, {kLength, kWidth}, 1));
  for (const char* name : {"layers.0.", "layers.1."}) h = transformer_block(h, name);
  g.set_outputs({dd::layers::dense(dd::layers::layer_norm(h, "norm"), "lm_head", 256).named("logits")});
  const LanguageModel model(g);
  dd::fit(model.task(), model.windows(read_tokens(text)), {.optimizer = dd::Adam{.lr = 5e-3}, .epochs = 4, .batch = 8});
  dd::save_onnx(g, path);
}

// The base learns sentences about animals, and the adapters teach it ones about ships.
bool demonstrate() {
  const auto folder = std::filesystem::temp_directory_path() / ("adapters-" + std::to_string(std::random_device()()));
  std::filesystem::create_directory(folder);
  Job job{.model = folder / "base.onnx",
          .text = folder / "ships.txt",
          .output = dd::FilePath(folder / "tuned.onnx").string()};
  write_sentences(folder / "animals.txt",
                  {{"the", "a"},
                   {"quick", "lazy", "brown", "wise"},
                   {"fox", "dog", "owl", "sheep"},
                   {"jumps over", "hides from", "runs past"},
                   {"the river.", "the barn."}},
                  400);
  write_sentences(
      job.text, {{"our", "their"}, {"ship", "boat"}, {"sails to", "drifts near"}, {"the harbour.", "an island."}}, 300);
  train_base(folder / "animals.txt", job.model);
  bool has_learnt = true;
  for (const dd::WeightFormat format : {dd::WeightFormat::bfloat16, dd::WeightFormat::int4}) {
    job.format = format;
    has_learnt = fine_tune(job) && has_learnt;
  }
  std::filesystem::remove_all(folder);
  return has_learnt;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.empty()) return demonstrate() ? 0 : 1;
  if (arguments.size() < 3 || (arguments.size() > 3 && arguments[3] != "bfloat16" && arguments[3] != "int4"))
    throw dd::Error("usage: adapters [MODEL.onnx TEXT OUT.onnx [bfloat16|int4] [LAYER...]]");
  Job job{.model = arguments[0], .text = arguments[1], .output = arguments[2]};
  if (arguments.size() == 3 || arguments[3] == "bfloat16") job.format = dd::WeightFormat::bfloat16;
  if (arguments.size() > 4) job.layers.assign(arguments.begin() + 4, arguments.end());
  return fine_tune(job) ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
