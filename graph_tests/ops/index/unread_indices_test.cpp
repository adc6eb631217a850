#include <functional>
#include <map>

#include "ops/support/both_ways.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {
namespace {

// Each takes x [3, 0] and one index, which may be from 0 to 2, and has an empty result.
std::map<std::string, std::function<Variable(const Variable& x, const Variable& index)>> empty_picks() {
  const auto row = [](const Variable& x) { return slice(x, 0, 1); };
  const auto matrix = [](const Variable& index) { return reshape(index, {1, 1}); };
  return {
      {"gather", [](auto& x, auto& i) { return gather(x, i); }},
      {"gather's gradient", [](auto& x, auto& i) { return grad(gather(x, i), x); }},
      {"gather_elements", [=](auto& x, auto& i) { return gather_elements(x, matrix(i)); }},
      {"gather_nd", [=](auto& x, auto& i) { return gather_nd(x, matrix(i)); }},
      {"scatter_add", [=](auto& x, auto& i) { return scatter_add(x, i, row(x)); }},
      {"scatter_add_elements", [=](auto& x, auto& i) { return scatter_add_elements(x, matrix(i), row(x)); }},
      {"scatter", [=](auto& x, auto& i) { return scatter(x, i, row(x)); }},
      {"scatter_elements", [=](auto& x, auto& i) { return scatter_elements(x, matrix(i), row(x)); }},
      {"scatter_nd", [=](auto& x, auto& i) { return scatter_nd(x, matrix(i), row(x)); }},
      {"scatter_subtract", [=](auto& x, auto& i) { return scatter_subtract(x, i, row(x)); }},
      {"embedding", [](auto& x, auto& i) { return embedding(x, i); }},
      {"segment_sum", [=](auto& x, auto& i) { return segment_sum(row(x), i, 3); }},
      {"segment_max", [=](auto& x, auto& i) { return segment_max(row(x), i, 3); }},
      {"subscript", [](auto& x, auto& i) { return subscript(x, {i}); }},
      {"dynamic_slice", [](auto& x, auto& i) { return dynamic_slice(x, reshape(i, {}), 1); }},
      {"dynamic_slice of nothing",
       [](auto& x, auto& i) { return dynamic_slice(pad(x, {0, 0, 0, 1}), reshape(i, {}), 0); }},
      {"dynamic_update_slice", [=](auto& x, auto& i) { return dynamic_update_slice(x, reshape(i, {}), row(x)); }},
      {"reverse_sequence", [](auto& x, auto& i) { return reverse_sequence(expand_dims(x, 0), i); }},
  };
}

TEST_CASE("an index out of range is an error also when the result is empty", "[indexing]") {
  const bool optimize = GENERATE(false, true);
  const DType dtype = GENERATE(float32, float16);
  for (const auto& [name, pick] : empty_picks()) {
    CAPTURE(name, optimize, dtype);
    const Graph graph;
    const Variable x = graph.placeholder("x", dtype, {3, "width"});
    const Variable index = graph.placeholder("index", int32, {1});
    const Variable picked = pick(x, index);
    const Tensor nothing = Tensor::zeros(dtype, {3, 0});
    for (const Variable& y : {picked, sum(tanh(transpose(picked)) * 2)}) {
      const Function function = compile({x, index}, {y}, {}, {.optimize = optimize});
      CHECK(function(nothing, Tensor::full(int32, {1}, 2))[0].to_vector<double>().size() <= 1);
      CHECK_THROWS_AS(function(nothing, Tensor::full(int32, {1}, 7)), Error);
      CHECK_THROWS_AS(function(nothing, Tensor::full(int32, {1}, -7)), Error);
    }
  }
}

TEST_CASE("no index is in range for an axis of size 0", "[indexing]") {
  const bool optimize = GENERATE(false, true);
  const Graph graph;
  const Variable index =
      GENERATE(false, true) ? stored(graph, int64, {1}, {0}) : graph.constant(Tensor::zeros(int64, {1}));
  const Variable logits = stored(graph, float32, {1, 0}, {});
  for (const Variable& y : {one_hot(index, 0), bincount(index, 0), gather(reshape(logits, {0, 0}), index),
                            scatter_add(reshape(logits, 0), index, stored(graph, float32, {1}, {1})),
                            cross_entropy(logits, index), grad(cross_entropy(logits, index), logits)}) {
    CAPTURE(y.name(), optimize);
    CHECK_THROWS_WITH(computed(y, optimize), says("out of range"));
  }
}

}  // namespace
}  // namespace dodiff::testing
