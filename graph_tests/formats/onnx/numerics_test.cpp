// Resizing by rounded scales, the corrected Attention, and mixed precision.
#include <cmath>
#include <limits>

#include "dodiff/dodiff.hpp"
#include "formats/onnx/imported.hpp"

namespace dodiff::testing {
namespace {

Tensor ramp(std::int64_t count) { return eval(cast(arange(Graph(), count), float32)); }

TEST_CASE("a size or a position that is whole but for the rounding of its scale is whole") {
  const bool is_named = GENERATE(false, true);
  const bool is_fed = GENERATE(false, true);
  const auto gives = [&](std::int64_t size, float scale, const std::string& attributes,
                         const std::vector<float>& expected) {
    const Tensor scales = reals({1}, {scale});
    const Graph imported = open(model(input("x", float32, {is_named ? Dim("n") : Dim(size)}) +
                                      (is_fed ? input("scales", float32, {1}) : literal("scales", scales)) +
                                      node("Resize", {"x", "", "scales"}, {"y"}, attributes) + output("y")));
    std::vector<Tensor> inputs{ramp(size)};
    if (is_fed) inputs.push_back(scales);
    INFO(size << " by " << scale);
    CHECK(close(run(imported, inputs), reals({std::ssize(expected)}, expected)));
    CHECK(close(run(converted(imported, "a.onnx"), inputs), reals({std::ssize(expected)}, expected)));
  };
  const auto coordinates = [](const std::string& name) { return text("coordinate_transformation_mode", name); };
  const std::string below = coordinates("asymmetric") + text("nearest_mode", "floor");
  gives(9, 1 / 3.0F, below, {0, 3, 6});
  gives(10, 1 / 3.0F, below, {0, 3, 6});
  gives(10, 0.7F, below, {0, 1, 2, 4, 5, 7, 8});
  gives(10, 0.6999F, below, {0, 1, 2, 4, 5, 7});
  gives(13, 1 / 6.0F, text("nearest_mode", "round_prefer_ceil"), {3, 9});
  gives(5, 0.25, coordinates("pytorch_half_pixel") + text("mode", "linear"), {0});
}

// Attention with scores of zero, over one head with one feature.
Graph attending(std::int64_t queries, const Tensor& values, const Names& more, const std::string& attributes,
                const std::string& nodes = {}) {
  Names inputs{"q", "k", "v"};
  inputs.insert(inputs.end(), more.begin(), more.end());
  const bool has_scores = attributes.find("qk_matmul_output_mode") != std::string::npos;
  return open(model(literal("q", Tensor::zeros(float32, {values.shape()[0], 1, queries, 1})) +
                        literal("k", Tensor::zeros(float32, values.shape())) + literal("v", values) + nodes +
                        node("Attention", inputs, {"y", "", "", has_scores ? "scores" : ""}, attributes) + output("y"),
                    24));
}

TEST_CASE("Attention caps its scores before it masks them") {
  const Tensor values = reals({1, 1, 3, 1}, {3, 6, 12});
  const std::string capped = integer("is_causal", 1) + real("softcap", 1);
  CHECK(close(run(attending(3, values, {}, capped), {}), reals({1, 1, 3, 1}, {3, 4.5, 7})));
  const auto scores = [&](std::int64_t stage) {
    return eval(attending(1, values, {}, capped + integer("qk_matmul_output_mode", stage))["scores"]);
  };
  constexpr float kHidden = -std::numeric_limits<float>::infinity();
  CHECK(close(scores(1), reals({1, 1, 1, 3}, {0, 0, 0})));
  CHECK(close(scores(2), reals({1, 1, 1, 3}, {0, kHidden, kHidden})));
}

TEST_CASE("Attention's causal mask ends at the last key that is not padding") {
  const Tensor values = reals({2, 1, 4, 1}, {3, 6, 12, 99, 5, 99, 99, 99});
  const std::string causal = integer("is_causal", 1) + real("softcap", GENERATE(0.0F, 1.0F));
  const std::string counts = literal("counts", list({3, 1}));
  CHECK(close(run(attending(1, values, {"", "", "", "counts"}, causal, counts), {}), reals({2, 1, 1, 1}, {7, 5})));
  CHECK(close(run(attending(2, values, {"", "", "", "counts"}, causal, counts), {}),
              reals({2, 1, 2, 1}, {4.5, 7, 0, 5})));
  CHECK(close(run(attending(1, values, {}, causal), {}), reals({2, 1, 1, 1}, {3, 5})));
}

TEST_CASE("normalisations narrow neither their statistics nor their input") {
  const auto computes = [](const Tensor& x, const std::string& nodes, const Tensor& expected) {
    const Graph imported = open(model(input("x", x.dtype(), x.shape()) + nodes + output("y"), 23));
    CHECK(close(run(imported, {x}), expected));
    CHECK(close(run(converted(imported, "a.onnx"), {x}), expected));
  };
  const Tensor x = reals({2, 1}, {300, -300}).cast(float16);
  const Tensor signs = reals({2, 1}, {1, -1});
  const std::string settings = stored("one", ones({1})) + stored("half", ones({1}).cast(float16)) +
                               stored("zero", reals({1}, {0})) + stored("variance", reals({1}, {9e4}));
  const Names inputs{"x", "one", "zero", "zero", "variance"};
  computes(x, settings + node("BatchNormalization", inputs, {"y"}), signs.cast(float16));
  computes(x, settings + node("BatchNormalization", inputs, {"z", "mean", "y"}, integer("training_mode", 1)),
           reals({1}, {9e4}));
  computes(x, settings + node("RMSNormalization", {"x", "half"}, {"y"}), signs.cast(float16));
  computes(x, settings + node("RMSNormalization", {"x", "one"}, {"y"}), signs);
  computes(reals({2, 1}, {9e4, -9e4}), settings + node("RMSNormalization", {"x", "half"}, {"y"}), signs.cast(float16));
  computes(reals({2, 1}, {3e30F, -3e30F}),
           settings + node("RMSNormalization", {"x", "one"}, {"y"}, integer("stash_type", 11)), signs);

  const Tensor large = Tensor::full(float16, {4}, 6e4);
  computes(large, node("LpNormalization", {"x"}, {"y"}), Tensor::full(float16, {4}, 0.5));
  computes(large, node("Mean", {"x", "x"}, {"y"}), large);
  computes(large, node("ReduceLogSum", {"x"}, {"y"}), Tensor::full(float16, {1}, std::log(24e4)));
  computes(large.reshaped({2, 2}), node("Gemm", {"x", "x"}, {"y"}, real("alpha", 1e-9F)),
           Tensor::full(float16, {2, 2}, 7.2));
}

}  // namespace
}  // namespace dodiff::testing
