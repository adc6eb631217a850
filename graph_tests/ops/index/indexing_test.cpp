#include <limits>

#include "dodiff/dodiff.hpp"
#include "ops/support/non_finite.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"

namespace dodiff::testing {
namespace {

Tensor row(const std::vector<double>& values, DType dtype = float64) {
  return Tensor({std::ssize(values)}, values).cast(dtype);
}

TEST_CASE("repeated indices accumulate") {
  Graph graph;
  const Variable x = graph.constant(row({5, 6, 7}));
  const Variable y = gather(x, graph.constant(row({2, 0, 2, -1}, int64)));
  CHECK(same_bits(eval(grad(y, x, graph.constant(row({1, 10, 100, 1000})))), row({10, 0, 1101})));
}

TEST_CASE("an index out of range is an error that names it") {
  const Tensor x = row({5, 6, 7});
  CHECK_THROWS_WITH(run_op("gather", {x, row({0, 3}, int8)}), says("index 3 is out of range for an axis of size 3"));
  CHECK_THROWS_WITH(run_op("gather_elements", {x, row({-4}, int64)}), says("index -4"));
  CHECK_THROWS_WITH(run_op("scatter_add", {x, row({9, 0, 0}, int32), x}), says("index 9"));
  CHECK_THROWS_WITH(run_op("one_hot", {row({2}, int32)}, {{"depth", 2}}), says("index 2"));
  CHECK_THROWS_WITH(run_op("gather", {row({}), row({0}, int64)}), says("index 0"));
  CHECK_THROWS_WITH(run_op("gather", {x, Tensor::scalar(std::numeric_limits<std::uint64_t>::max())}),
                    says("index 18446744073709551615"));
}

TEST_CASE("gather moves every element type, and empty tensors") {
  for (const DType dtype : {boolean, int8, uint16, float16, bfloat16, int32, uint64}) {
    CHECK(same_bits(run_op("gather", {row({0, 3, 0}, dtype), row({1, 1, 2}, int32)})[0], row({3, 3, 0}, dtype)));
  }
  Graph graph;
  const Variable x = graph.constant(row({1, 2}));
  const Variable none = gather(x, graph.constant(row({}, int64)));
  CHECK(same_bits(eval({none, grad(none, x)}), {row({}), row({0, 0})}));
}

TEST_CASE("a size gathered from a shape stays known") {
  Graph graph;
  const Variable x = graph.placeholder("x", float32, {"batch", 3});
  const Variable sizes = gather(shape_of(x), graph.constant(row({-1, 0}, int64)));
  CHECK(reshape(x, sizes).shape() == Shape{3, "batch"});
}

TEST_CASE("an embedding's gradient has the same bits on any number of threads") {
  const Tensor indices = Tensor::uniform(float64, {700}, 1, 0, 53).cast(int64);
  const Tensor updates = Tensor::normal(float32, {700, 200}, 2);
  const Tensor expected = Tensor::zeros(float32, {53, 200});
  for (std::int64_t i = 0; i < updates.element_count(); ++i) {
    expected.data<float>()[indices.data<std::int64_t>()[i / 200] * 200 + i % 200] += updates.data<float>()[i];
  }
  for (const int threads : {1, 3}) {
    Graph graph;
    const Variable table = graph.constant(Tensor::normal(float32, {53, 200}, 3));
    const Variable gradient = grad(gather(table, graph.constant(indices)), table, graph.constant(updates));
    CHECK(same_bits(eval(gradient, {}, {.threads = threads}), expected));
  }
}

TEST_CASE("a long scattered sum stays accurate") {
  const Tensor updates = Tensor::full(float32, {1'000'000}, 0.1);
  const Tensor sums = run_op("scatter_add", {row({1, 0}, float32), Tensor::full(int8, {1'000'000}, 1), updates})[0];
  CHECK(close(sums, row({1, 100000}, float32), 1e-6));
}

TEST_CASE("a dynamic slice must lie inside its axis") {
  Graph graph;
  const Variable start = graph.placeholder("start", int32, {});
  const Variable y = dynamic_slice(graph.constant(row({1, 2, 3, 4})), start, 2);
  CHECK(y.shape() == Shape{2});
  CHECK(same_bits(eval(y, {{start, Tensor::scalar(-2)}}), row({3, 4})));
  for (const int outside : {3, -1, -5}) {
    CHECK_THROWS_WITH(eval(y, {{start, Tensor::scalar(outside)}}), says("out of range"));
  }
}

TEST_CASE("sizes that depend on data run and differentiate") {
  Graph graph;
  const Variable x = graph.placeholder("x", float64, {"rows", 2});
  const Variable kept = boolean_mask(x, x > 0);
  const Variables outputs{kept, grad(square(kept), x), nonzero(x)};
  CHECK(kept.shape() == Shape{Dim::unknown()});
  for (const bool optimize : {false, true}) {
    const Function function = compile({x}, outputs, {}, {.optimize = optimize});
    CHECK(close(function(row({3, -1, 0, 2}).reshaped({2, 2})),
                {row({3, 2}), row({6, 0, 0, 4}).reshaped({2, 2}), row({0, 0, 0, 1, 1, 1}, int64).reshaped({3, 2})}));
    const Tensor zeros = Tensor::zeros(float64, {2, 2});
    CHECK(close(function(zeros), {row({}), zeros, Tensor::zeros(int64, {0, 2})}));
  }
}

TEST_CASE("unique sorts, joins zeros and NaNs, and gives the gradient to the first of equals") {
  Graph graph;
  const Variable x = graph.constant(row({2, kNaN, 0, -3, -0.0, 2, -kNaN}));
  const Unique found = unique(x);
  CHECK(close(eval(found.values), row({-3, 0, 2, kNaN})));
  CHECK(same_bits(eval({found.indices, found.inverse, found.counts}),
                  {row({3, 2, 0, 1}, int64), row({2, 3, 1, 0, 1, 2, 3}, int64), row({1, 2, 2, 2}, int64)}));
  CHECK(same_bits(eval(grad(found.values, x, graph.constant(row({1, 2, 3, 4})))), row({3, 4, 2, 1, 0, 0, 0})));
  CHECK(same_bits(eval(unique(graph.constant(row({5, -128, 5}, int8))).values), row({-128, 5}, int8)));
  CHECK(same_bits(eval(unique(graph.constant(row({}))).values), row({})));
}

TEST_CASE("a wrong count is an error") {
  const Tensor x = row({4, 0, 4});
  for (const int count : {1, 3}) {
    CHECK_THROWS_WITH(run_op("nonzero", {x}, {{"count", count}}), says("but 2 elements are not zero"));
    CHECK_THROWS_WITH(run_op("unique", {x, row({1, 0, 1}, int64)}, {{"count", count}}), says("\"count\" is"));
  }
  CHECK_THROWS_WITH(run_op("boolean_mask", {x, x.cast(boolean)}, {{"count", 4}}), says("has 3 elements"));
}

TEST_CASE("indexing names operands that do not fit") {
  Graph graph;
  const Variable x = graph.placeholder("x", float32, {4, 3});
  const Variable indices = graph.placeholder("indices", int64, {2});
  CHECK_THROWS_WITH(gather(x, x), says("integer type"));
  CHECK_THROWS_WITH(scatter_add(x, indices, x), says("must have the shape [2, 3]"));
  CHECK_THROWS_WITH(gather_elements(x, indices), says("must have the rank of"));
  CHECK_THROWS_WITH(boolean_mask(x, indices > 0), says("does not match"));
  CHECK_THROWS_WITH(one_hot(indices, -1), says("\"depth\" is -1"));
}

}  // namespace
}  // namespace dodiff::testing
