#include <cmath>
#include <limits>
#include <random>

#include "dodiff/dodiff.hpp"
#include "ops/nn/pooling_reference.hpp"
#include "ops/support/non_finite.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/instruction_sets.hpp"

namespace dodiff::testing {
namespace {

// One channel of one 1-D image.
Tensor signal(const std::vector<double>& values, DType dtype = float64) {
  return Tensor({1, 1, std::ssize(values)}, values).cast(dtype);
}

void check_against_reference(const PoolReference& pool, const Tensor& x) {
  const Attributes attributes = pool.attributes();
  std::string description = to_string(x.type());
  for (const auto& [name, value] : attributes) description += " " + name + "=" + to_string(value);
  INFO(description);
  const Tensor y = pool.forward(x);
  const Tensor gradient = Tensor::normal(x.dtype(), y.shape(), 1);
  const Tensor x_gradient = pool.backward(x, gradient);
  const double tolerance = x.dtype() == float32 ? 1e-5 : 1e-13;
  for_each_instruction_set([&] {
    CHECK(close(run_op("pool", {x}, attributes)[0], y.cast(x.dtype()), tolerance));
    CHECK(close(run_op("pool_bp", {x, gradient}, attributes)[0], x_gradient.cast(x.dtype()), tolerance));
  });
  if (pool.type != "max") return;
  const Tensor values = Tensor::normal(x.dtype(), x.shape(), 2);
  const Tensor selected = pool.select(x, values).cast(x.dtype());
  for_each_instruction_set(
      [&] { CHECK(identical(run_op("max_pool_select", {x, values}, pool.geometry())[0], selected)); });
}

TEST_CASE("pool and pool_bp match plain loops on random windows") {
  std::mt19937 random(7);
  const auto draw = [&](std::int64_t least, std::int64_t most) {
    return least + static_cast<std::int64_t>(random()) % (most - least + 1);
  };
  for (std::uint64_t trial = 0; trial < 120; ++trial) {
    const std::int64_t rank = draw(1, 3);
    PoolReference pool{.type = std::array{"max", "avg", "pnorm"}[trial % 3],
                       .same = draw(0, 3) == 0,
                       .ceil = draw(0, 1) == 0,
                       .count_pads = draw(0, 1) == 0,
                       .p = 0.5 * static_cast<double>(draw(1, 8)),
                       .channels_last = draw(0, 1) == 0};
    const bool partition = draw(0, 3) == 0;
    Sizes image{draw(1, 2)};
    Sizes ends;
    for (std::int64_t axis = 0; axis < rank; ++axis) {
      pool.kernel.push_back(draw(1, 5 - rank));
      pool.strides.push_back(partition ? pool.kernel.back() : draw(1, 4));
      pool.dilations.push_back(partition ? 1 : draw(1, 2));
      pool.pads.push_back(draw(0, 1) * draw(0, 5 - rank));
      ends.push_back(draw(0, 1) * draw(0, 5 - rank));
      // The first axis is often long enough to be cut into several bands.
      image.push_back((pool.kernel.back() - 1) * pool.dilations.back() + draw(1, axis == 0 ? 200 / (rank * rank) : 5));
    }
    pool.pads.insert(pool.pads.end(), ends.begin(), ends.end());
    image.insert(pool.channels_last ? image.end() : image.begin() + 1, draw(0, 1) == 0 ? draw(1, 4) : draw(5, 37));

    // Few distinct values make ties and zeros.
    const Tensor x = Tensor::uniform(float64, image, trial, -4, 4).cast(int32).cast(float64);
    if (pool.type != "pnorm") {
      for (const double special : {kNaN, kInfinity, -kInfinity})
        x.data<double>()[draw(0, x.element_count() - 1)] = special;
    }
    check_against_reference(pool, x.cast(draw(0, 1) == 0 ? float32 : float64));
  }
}

TEST_CASE("pool handles windows as large as the image, and far larger") {
  for (const char* type : {"max", "avg", "pnorm"}) {
    check_against_reference({.type = type, .kernel = {13, 11}}, Tensor::normal(float32, {2, 19, 13, 11}, 2));
  }
  Graph graph;
  const Variable x = graph.constant(signal({1, 5, 3}));
  const Variable y = max_pool(x, 2'000'000'000, {.same = true});
  CHECK(same_bits(eval({y, grad(y, x)}), {signal({5, 5, 5}), signal({0, 3, 0})}));
}

TEST_CASE("ceil pooling never counts the overhang, nor adds a window past the input") {
  Graph graph;
  const Variable x = graph.constant(signal({-4, -1, -6}));
  CHECK(same_bits(eval(max_pool(x, 2, {.strides = 2, .pads = 1, .ceil = true})), signal({-4, -1})));
  CHECK(same_bits(eval(avg_pool(x, 2, {.strides = 2, .ceil = true, .count_pads = true})), signal({-2.5, -6})));
}

TEST_CASE("padding never wins a max, and the first of tied cells takes every order of gradient") {
  Graph graph;
  const Variable x = graph.constant(signal({-kInfinity, 2, 2, kNaN, kNaN}));
  const Variable seed = graph.constant(signal({1, 10, 100}));
  const Variable y = max_pool(x, 2, {.strides = 2, .pads = {1, 0}});
  const Variable slope = grad(y, x, seed);
  CHECK(close(eval(y), signal({-kInfinity, 2, kNaN})));
  CHECK(same_bits(eval(slope), signal({1, 10, 0, 100, 0})));
  CHECK(same_bits(eval(grad(slope, seed, graph.constant(signal({1, 2, 3, 4, 5})))), signal({1, 2, 4})));
}

TEST_CASE("pnorm has derivative 0 at a window of zeros, at every order") {
  for (const double p : {0.5, 1.0, 2.0, 3.0}) {
    Graph graph;
    const Variable x = graph.constant(signal({0, 0}));
    Variable derivative = pool(x, PoolType::pnorm, 2, {.p = p});
    for (int order = 1; order <= 3; ++order) {
      derivative = grad(derivative, x);
      CHECK(close(eval(derivative), signal({0, 0})));
    }
  }
}

TEST_CASE("the Euclidean pool is smooth where one cell is zero") {
  Graph graph;
  const Variable x = graph.constant(signal({0, 4}));
  CHECK(close(eval(grad(grad(pool(x, PoolType::pnorm, 2), x), x)), signal({0.25, 0})));
}

TEST_CASE("pnorm neither overflows nor underflows where its result fits") {
  for (const double scale : {1e30, 1e-30}) {
    Graph graph;
    const Variable x = graph.constant(signal({3 * scale, -4 * scale}, float32));
    const Variable y = pool(x, PoolType::pnorm, 2);
    CHECK(eval(y).item<double>() / scale == Approx(5));
    CHECK(close(eval(grad(y, x)), signal({0.6, -0.8}, float32)));
    CHECK(eval(pool(x, PoolType::pnorm, 2, {.p = 200})).item<double>() / scale == Approx(4));
  }
}

TEST_CASE("pnorm passes NaN and infinity on, but not under a zero gradient") {
  Graph graph;
  const Variable x = graph.constant(signal({1, kNaN, -kInfinity, 2, 0, -2}));
  const Variable y = pool(x, PoolType::pnorm, 2, {.strides = 2, .p = 2.5});
  CHECK(close(eval(y), signal({kNaN, kInfinity, 2})));
  CHECK(close(eval(grad(y, x, graph.constant(signal({0, 0, 3})))), signal({0, 0, 0, 0, 0, -3})));
}

TEST_CASE("a long average stays accurate") {
  Graph graph;
  const Variable x = graph.constant(Tensor::full(float32, {1, 1000, 1000, 2}, 0.1));
  CHECK(
      close(eval(avg_pool(x, {1000, 1000}, {.channels_last = true})), Tensor::full(float32, {1, 1, 1, 2}, 0.1), 1e-6));
}

TEST_CASE("pooling an empty tensor works") {
  Graph graph;
  const Variable no_images = graph.constant(Tensor::zeros(float32, {0, 3, 4}));
  CHECK(eval(grad(max_pool(no_images, 2), no_images)).shape() == Sizes{0, 3, 4});
  const Variable no_cells = graph.constant(Tensor::zeros(float64, {1, 2, 0}));
  CHECK(same_bits(eval(max_pool(no_cells, 2, {.pads = 1})), Tensor::full(float64, {1, 2, 1}, -kInfinity)));
  CHECK(eval(avg_pool(no_cells, 2, {.same = true})).shape() == Sizes{1, 2, 0});
}

TEST_CASE("pool infers symbolic sizes, and takes its window from a variable") {
  Graph graph;
  const Variable x = graph.placeholder("x", float64, {"batch", 1, "width"});
  CHECK(max_pool(x, 3).shape() == Shape{"batch", 1, Dim("width") - 2});
  CHECK(max_pool(x, 3, {.same = true}).shape() == x.shape());
  const Variable global = avg_pool(x, size_at(x, 2));
  CHECK(close(eval({global, grad(global, x)}, {{x, signal({1, 2, 3, 6})}}),
              {signal({3}), signal({0.25, 0.25, 0.25, 0.25})}));
}

TEST_CASE("pool names what is wrong with its attributes") {
  Graph graph;
  const Variable x = graph.placeholder("x", float32, {2, 3, 4, 5});
  CHECK_THROWS_WITH(max_pool(x, 2), says("needs 1 spatial axes, but there are 2"));
  CHECK_THROWS_WITH(max_pool(x, {2, 0}), says("\"kernel\" is [2, 0]"));
  CHECK_THROWS_WITH(max_pool(x, {5, 5}), says("a window that spans 5 does not fit an axis of 4"));
  CHECK_THROWS_WITH(max_pool(x, {2, 2}, {.strides = {1, 1, 1}}), says("\"strides\" has 3 values"));
  CHECK_THROWS_WITH(max_pool(x, {2, 2}, {.dilations = std::numeric_limits<std::int64_t>::max()}),
                    says("\"dilations\""));
  CHECK_THROWS_WITH(max_pool(x, {2, 2}, {.pads = -1}), says("\"pads\" is [-1]"));
  CHECK_THROWS_WITH(pool(x, PoolType::pnorm, {2, 2}, {.p = 0}), says("must be positive"));
  CHECK_THROWS_WITH(apply_op("pool", {x}, {{"type", "min"}, {"kernel", Sizes{2, 2}}}), says("type is \"min\""));
  CHECK_THROWS_WITH(avg_pool(cast(x, int32), {2, 2}), says("floating"));
}

}  // namespace
}  // namespace dodiff::testing
