#include "graph/folding.hpp"

#include <algorithm>

#include "dodiff/error.hpp"
#include "graph/inference.hpp"
#include "interpreter/interpreter.hpp"

namespace dodiff {

bool has_known_contents(const Facts& facts) {
  return facts.contents && std::ranges::all_of(*facts.contents, &Dim::is_static);
}

Tensor known_value(const Facts& facts) {
  if (facts.value.defined() || !has_known_contents(facts)) return facts.value;
  return Tensor(facts.type.shape.sizes(), Shape(*facts.contents).sizes()).cast(facts.type.dtype);
}

std::vector<Tensor> run_early(GraphData& graph, Id node, const std::vector<Tensor>& inputs) {
  const auto is_missing = [](const Tensor& input) { return !input.defined(); };
  if (graph.nodes[node].op->has(Trait::has_effect)) return {};
  if (graph.nodes[node].has_subgraph() || std::ranges::any_of(inputs, is_missing)) return {};
  std::vector<Facts> values;
  values.reserve(inputs.size());
  std::vector<const Facts*> operands;
  operands.reserve(inputs.size());
  for (const Tensor& input : inputs) operands.push_back(&values.emplace_back(facts_of(input)));
  std::vector<Tensor> results;
  try {
    for (const Facts& result : Interpreter({.threads = 1}).run_node(graph, node, operands)) {
      results.push_back(result.value);
    }
  } catch (const Error&) {
    return {};
  }
  return results;
}

std::vector<Facts> fold_sizes(GraphData& graph, Id node, std::span<const Facts* const> inputs,
                              const std::vector<Facts>& results) {
  const auto is_small = [](const Facts& result) {
    return result.type.shape.is_static() && result.type.shape.element_count().size() <= kMaxContents;
  };
  if (!std::ranges::all_of(results, is_small)) return {};
  std::vector<Tensor> values;
  for (const Facts* input : inputs) values.push_back(known_value(*input));
  std::vector<Facts> folded;
  for (const Tensor& value : run_early(graph, node, values)) folded.push_back(facts_of(value));
  return folded;
}

}  // namespace dodiff
