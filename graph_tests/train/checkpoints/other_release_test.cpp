// A checkpoint of another release resumes if the model computes the same, however its ops are spelled.
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/scratch.hpp"
#include "train/loop/fitting.hpp"

namespace dodiff::testing {
namespace {

// A frozen table and a trained head. Only the first row of the table reaches the loss.
struct Spelling {
  bool is_respelled = false;
  double rate = 0.2;
  double gain = 1;
  double unread_weight = 0;
  bool has_noisy_source = false;

  Tensor run(const ScratchFolder& folder, std::int64_t epochs) const {
    const Graph graph;
    const Variable x = graph.placeholder("x", float64, {"batch", 3});
    const Variable y = graph.placeholder("y", float64, {"batch", 1});
    Tensor table = Tensor::normal(float64, {2, 3, 8}, 4);
    table.data<double>()[47] = unread_weight;
    const Variable h = matmul(x, select(graph.constant(table), 0, 0)) * gain;
    const Variable hidden = layers::batch_norm(is_respelled ? 2 * sigmoid(h + h) - 1 : tanh(h), "norm");
    const Variable loss = mean_squared_error(layers::dense(layers::dropout(hidden, rate), "head", 1), y);
    const Dataset rows = rows_of(40, has_noisy_source && is_respelled ? 2 : 1);
    const Dataset source(40, [&](std::span<const std::int64_t> indices) { return rows.batch(indices); });
    fit({{x, y}, loss}, has_noisy_source ? source : rows,
        {.optimizer = Adam{.lr = 0.02},
         .epochs = epochs,
         .batch = 10,
         .checkpoints = {.folder = folder.path(), .resume = true}});
    return graph["head/weights"].value();
  }
};

void pass_off_as_other_release(const ScratchFolder& folder, bool as_version_2 = false) {
  NamedTensors saved = load_safetensors(folder.path("checkpoint.safetensors"));
  saved.at("trained_on/release") = Tensor::zeros(uint8, {1});
  if (as_version_2) {
    saved.erase("fit/probed_loss");
    saved.at("fit/version") = Tensor::scalar(std::int64_t{2});
  }
  save_safetensors(saved, folder.path("checkpoint.safetensors"));
}

TEST_CASE("another release may spell a model otherwise, but not compute another", "[resume]") {
  const ScratchFolder folder;
  Spelling().run(folder, 2);
  CHECK_THROWS_WITH(Spelling{.is_respelled = true}.run(folder, 4), says("of the op"));

  pass_off_as_other_release(folder);
  const std::string saved = folder.read("checkpoint.safetensors");
  CHECK_THROWS_WITH((Spelling{.is_respelled = true, .rate = 0.3}.run(folder, 4)), says("on the first rows"));
  CHECK_THROWS_WITH((Spelling{.is_respelled = true, .gain = 1.1}.run(folder, 4)), says("on the first rows"));
  CHECK_THROWS_WITH((Spelling{.is_respelled = true, .unread_weight = 1}.run(folder, 4)), says("frozen weights"));
  CHECK(folder.read("checkpoint.safetensors") == saved);
  CHECK(close(Spelling{.is_respelled = true}.run(folder, 4), Spelling().run(ScratchFolder(), 4), 1e-9));
}

TEST_CASE("where the first rows cannot show it, the noted losses tell whether the model is the same", "[resume]") {
  const ScratchFolder folder;
  Spelling{.has_noisy_source = true}.run(folder, 10);
  pass_off_as_other_release(folder);
  CHECK_THROWS_WITH((Spelling{.is_respelled = true, .gain = -1, .has_noisy_source = true}.run(folder, 11)),
                    says("on the data"));
  CHECK_NOTHROW(Spelling{.is_respelled = true, .has_noisy_source = true}.run(folder, 11));
}

TEST_CASE("a checkpoint that notes no loss of its own allows only the importers' known changes", "[resume]") {
  const ScratchFolder folder;
  Spelling().run(folder, 2);
  pass_off_as_other_release(folder, true);
  CHECK_THROWS_WITH(Spelling{.is_respelled = true}.run(folder, 4), says("of the op"));
}

}  // namespace
}  // namespace dodiff::testing
