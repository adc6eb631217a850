#pragma once

#include <string>
#include <vector>

#include "compiler/pipeline.hpp"
#include "dodiff/compile.hpp"
#include "dodiff/grad.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"

namespace dodiff::testing {

// While it lives, plans have no register programs, and so show what the other passes have done to small tensors.
struct WithoutPrograms {
  WithoutPrograms() { compiler::set_unrolling(false); }
  WithoutPrograms(const WithoutPrograms&) = delete;
  WithoutPrograms& operator=(const WithoutPrograms&) = delete;
  ~WithoutPrograms() { compiler::set_unrolling(true); }
};

// A graph whose placeholders have seeded values.
struct Model {
  Variable input(const Sizes& sizes) {
    values.push_back(Tensor::uniform(float64, sizes, values.size() + 1, -0.5, 0.5));
    return inputs.emplace_back(graph.placeholder("", float64, sizes));
  }

  // The results and the gradients of their squares.
  Variables with_gradients(Variables results) const {
    for (const Variable& gradient : vjp(results, inputs, results)) results.push_back(gradient);
    return results;
  }

  // Checks the plan against the interpreter and against itself on other threads, and describes it.
  std::string plan_with_programs(const Variables& outputs) const {
    const Function function = compile(inputs, outputs, {}, {.threads = 1});
    const std::vector<Tensor> results = function(values);
    CHECK(close(results, compile(inputs, outputs, {}, {.optimize = false})(values), 1e-10));
    CHECK(same_bits(results, compile(inputs, outputs, {}, {.threads = 3})(values)));
    return function.describe_plan(types());
  }

  // Checks the plan with and without register programs, and describes the second.
  std::string plan(const Variables& outputs) const {
    plan_with_programs(outputs);
    const WithoutPrograms tensors_only;
    return plan_with_programs(outputs);
  }

  std::vector<TensorType> types() const {
    std::vector<TensorType> all;
    all.reserve(values.size());
    for (const Tensor& value : values) all.push_back(value.type());
    return all;
  }

  Graph graph;
  Variables inputs;
  std::vector<Tensor> values;
};

inline int occurrences(const std::string& text, const std::string& part) {
  int count = 0;
  for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

}  // namespace dodiff::testing
