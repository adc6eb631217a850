#include <algorithm>
#include <cmath>
#include <set>

#include "ops/support/both_ways.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {
namespace {

constexpr std::int64_t kDraws = 20000;

bool lies_within(const Tensor& draws, double low, double high) {
  const auto [least, greatest] = std::ranges::minmax(draws.to_vector<double>());
  return least >= low && greatest < high;
}

TEST_CASE("uniform draws stay inside their range in every type", "[random]") {
  const DType dtype = GENERATE(float16, bfloat16, float32, float64);
  // The last range holds only a few float32 values.
  for (const auto& [low, high] :
       {std::pair{1.0, 2.0}, {-2.0, -1.0}, {0.7, 0.9}, {-1.0, 0.0}, {-6e4, 6e4}, {1024.0, 1024.0005}}) {
    CAPTURE(dtype, low, high);
    const Graph graph;
    CHECK(lies_within(eval(random_uniform(graph, dtype, kDraws, low, high)), low, high));
    CHECK(lies_within(Tensor::uniform(dtype, {kDraws}, 1, low, high), low, high));
    CHECK(lies_within(init::uniform(low, high)({.shape = {kDraws}, .dtype = dtype}), low, high));
    const Tensor start = Tensor::full(dtype, {}, low);
    const Tensor end = Tensor::full(dtype, {}, high);
    if (identical(start, end)) continue;
    CHECK(lies_within(computed(random_uniform(graph, dtype, kDraws, stored(graph, start), stored(graph, end)), true),
                      start.item<double>(), end.item<double>()));
    CHECK(lies_within(eval(random_uniform(graph, dtype, kDraws, low, stored(graph, end))), low, end.item<double>()));
    CHECK(lies_within(eval(random_uniform(graph, dtype, kDraws, stored(graph, start), high)), start.item<double>(),
                      high));
  }
}

TEST_CASE("uniform draws cover their range, or it is refused", "[random]") {
  const Graph graph;
  const Variable one = stored(graph, bfloat16, {}, {1});
  CHECK(comes_to(max(random_uniform(graph, bfloat16, kDraws, one, one * 2)), {2 - 0x1p-7}));
  CHECK(comes_to(mean(random_uniform(graph, bfloat16, kDraws, 1, 2)), {1.5}, 0.01));
  CHECK(comes_to(mean(random_uniform(graph, float32, kDraws, -3e38, 3e38) / 3e38), {0}, 0.02));
  CHECK_THROWS_WITH(random_uniform(graph, bfloat16, 1, 1.001, 1.002), says("has no value in"));
  CHECK_THROWS_WITH(Tensor::uniform(bfloat16, {1}, 0, 1.001, 1.002), says("has no value in"));
  CHECK_THROWS_WITH(Tensor::uniform(int8, {1}, 0, 200, 300), says("has no value in"));
  CHECK_THROWS_WITH(random_uniform(graph, float16, 1, 0, 1e5), says("cannot hold the bound"));
  CHECK_THROWS_WITH(eval(random_uniform(graph, bfloat16, 1, one, 0)), says("low is above high"));
  CHECK_THROWS_WITH(random_binomial(graph, int8, 1, 300), says("cannot count 300 trials"));
}

TEST_CASE("truncated normal draws stay within the cut in a half type", "[random]") {
  CHECK(lies_within(eval(abs(random_truncated_normal(Graph(), bfloat16, kDraws, 0, 0.02))), 0, 0.04));
  const Initializer cut = init::variance_scaling({.scale = 1.1, .distribution = init::Distribution::truncated_normal});
  const double bound = 2 * std::sqrt(1.1) / 0.8796256;
  CHECK(lies_within(cut({.shape = {kDraws}, .dtype = bfloat16, .fan_in = 1}), -bound, bound));
}

TEST_CASE("a distribution's numbers are not rounded to a half type", "[random]") {
  const Graph graph;
  CHECK(comes_to(mean(cast(random_exponential(graph, float16, kDraws, 1e5), float32)) * 1e5, {1}, 0.05));
  CHECK(comes_to(mean(cast(random_bernoulli(graph, bfloat16, 50 * kDraws, 0.999), float32)), {0.999}, 3e-4));
  // The factor 100000 is no float16, but its product is.
  const Variable small = stored(graph, Tensor::full(float16, {50 * kDraws}, 0x1p-10));
  CHECK(comes_to(max(dropout(small, 0.99999)), {97.66}, 1e-3));
}

TEST_CASE("random_crop places each sample's box on its own", "[random]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", int64, GENERATE(Shape{"batch", 2, 4, 5}, Shape::unknown_rank()));
  const Variable crops = random_crop(x, GENERATE(Sizes{2, 3}, Sizes{2, 2, 3}));
  const Tensor images = eval(broadcast_to(reshape(arange(graph, 40), {2, 4, 5}), {200, 2, 4, 5}));
  const Tensor boxes = compile({x}, {crops}, {}, {.optimize = GENERATE(false, true)})(images)[0];
  REQUIRE(boxes.shape() == Sizes{200, 2, 2, 3});
  std::set<Sizes> distances;
  std::set<std::int64_t> corners;
  for (std::int64_t sample = 0; sample < 200; ++sample) {
    Sizes box = boxes.rows(sample, sample + 1).to_vector<std::int64_t>();
    const std::int64_t corner = box.front();
    for (std::int64_t& element : box) element -= corner;
    corners.insert(corner);
    distances.insert(box);
  }
  CHECK(corners == std::set<std::int64_t>{0, 1, 2, 5, 6, 7, 10, 11, 12});
  CHECK(distances == std::set<Sizes>{{0, 1, 2, 5, 6, 7, 20, 21, 22, 25, 26, 27}});
}

TEST_CASE("a probability cannot widen random_bernoulli's draws", "[random]") {
  const Tensor halves = Tensor::full(float64, {8}, 0.5);
  CHECK_THROWS_WITH(run_op("random_bernoulli", {Tensor::zeros(int64, {2}), halves}, {{"shape", Sizes{1}}}),
                    says("broadcast"));
}

}  // namespace
}  // namespace dodiff::testing
