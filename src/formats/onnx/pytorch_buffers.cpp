#include "formats/onnx/pytorch_buffers.hpp"

#include <algorithm>
#include <array>
#include <ranges>

namespace dodiff::onnx {
namespace {

constexpr auto kParameterWords = std::to_array<std::string_view>(
    {"alpha",      "b",       "beta",  "bias",  "biases",  "cls",      "emb",    "embed",     "embedding",
     "embeddings", "g",       "gain",  "gamma", "latents", "original", "param",  "parameter", "pos",
     "prompt",     "queries", "query", "token", "tokens",  "w",        "weight", "weights"});
constexpr auto kBufferWords = std::to_array<std::string_view>(
    {"adj",      "adjacency", "anchor", "anchors", "basis",    "buf",  "buffer",    "cache", "cached",     "const",
     "constant", "cos",       "dct",    "dft",     "ema",      "enc",  "encoding",  "fb",    "filterbank", "filters",
     "fixed",    "freq",      "freqs",  "frozen",  "gaussian", "grid", "laplacian", "mask",  "mean",       "mel",
     "pe",       "running",   "sin",    "sobel",   "std",      "var",  "window"});

// The runs of letters, in lower case.
Names words_in(std::string_view name) {
  Names words(1);
  for (const char letter : name) {
    if (letter >= 'a' && letter <= 'z') {
      words.back() += letter;
    } else if (letter >= 'A' && letter <= 'Z') {
      words.back() += static_cast<char>(letter - 'A' + 'a');
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  return words;
}

std::string_view note_in(const Properties& metadata, const std::string& key) {
  const auto found = metadata.find(key);
  return found == metadata.end() ? std::string_view() : found->second;
}

// `sources` lists names in quotes, and the signature has a line for each of the module's parameters.
bool names_a_parameter(std::string_view sources, std::string_view signature) {
  for (std::size_t start = sources.find('\''); start != std::string_view::npos;) {
    const std::size_t end = sources.find('\'', start + 1);
    if (end == std::string_view::npos) break;
    const std::string line = ": PARAMETER target=" + std::string(sources.substr(start, end + 1 - start));
    if (signature.find(line) != std::string_view::npos) return true;
    start = sources.find('\'', end + 1);
  }
  return false;
}

}  // namespace

// The last word that is known decides, so "mask_token" is a parameter and "weight_mask" a buffer.
Attribution attribution_by_name(std::string_view name) {
  // The entries of a ParameterList are numbered.
  const std::string_view attribute = name.substr(name.rfind('.') + 1);
  if (attribute.find_first_not_of("0123456789") == std::string_view::npos) return Attribution::parameter;
  const Names words = words_in(attribute);
  for (const std::string& word : std::views::reverse(words)) {
    if (std::ranges::count(kBufferWords, word) > 0) return Attribution::buffer;
    if (std::ranges::count(kParameterWords, word) > 0) return Attribution::parameter;
  }
  const bool is_layer_scale = name.find("layer_scale") != std::string_view::npos;
  const bool scales_a_norm = attribute == "scale" && std::ranges::any_of(words_in(name), [](const std::string& word) {
                               return word.ends_with("norm") || word == "ln";
                             });
  return is_layer_scale || scales_a_norm ? Attribution::parameter : Attribution::unknown;
}

void follow_pytorch_notes(const GraphProto& graph, std::set<std::string_view>& weights) {
  const std::string_view signature = note_in(graph.metadata, "pkg.torch.export.ExportedProgram.graph_signature");
  for (const StoredTensor& tensor : graph.initializers) {
    const auto notes = graph.tensor_metadata.find(tensor.name);
    if (notes == graph.tensor_metadata.end() || !tensor.value.defined() || !is_floating(tensor.value.dtype())) continue;
    const std::string_view kind = note_in(notes->second, "pkg.torch.export.graph_signature.InputSpec.kind");
    const std::string_view sources = note_in(notes->second, "pkg.onnxscript.optimizer.folded_from");
    if (kind == "PARAMETER") {
      weights.insert(tensor.name);
    } else if (!kind.empty() || (!sources.empty() && !signature.empty() && !names_a_parameter(sources, signature))) {
      weights.erase(tensor.name);
    }
  }
}

}  // namespace dodiff::onnx
