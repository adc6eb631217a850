#pragma once

#include <vector>

#include "dodiff/dodiff.hpp"
#include "support/close.hpp"

// For tests that hold both node by node and in a plan.
namespace dodiff::testing {

// A parameter, so that a plan cannot fold it.
inline Variable stored(const Graph& graph, const Tensor& value) { return graph.parameter("", value); }

inline Variable stored(const Graph& graph, DType dtype, const Sizes& shape, const std::vector<double>& values) {
  return stored(graph, Tensor(shape, values).cast(dtype));
}

inline Tensor computed(const Variable& y, bool optimize) {
  return compile({}, {y}, {}, {.optimize = optimize, .threads = 1})()[0];
}

// Whether y has these elements either way.
inline Verdict comes_to(const Variable& y, const std::vector<double>& expected, double tolerance = 0) {
  for (const bool optimize : {false, true}) {
    const std::vector<double> actual = computed(y, optimize).to_vector<double>();
    const Verdict verdict =
        close(Tensor({std::ssize(actual)}, actual), Tensor({std::ssize(expected)}, expected), tolerance);
    if (!verdict) return {(optimize ? "in a plan: " : "node by node: ") + verdict.reason};
  }
  return {};
}

inline Verdict comes_to_exactly(const Variable& y, const Tensor& expected) {
  const Verdict plain = same_bits(computed(y, false), expected);
  return plain ? same_bits(computed(y, true), expected) : plain;
}

}  // namespace dodiff::testing
