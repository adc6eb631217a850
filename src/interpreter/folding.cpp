#include "graph/folding.hpp"

#include <algorithm>

#include "dodiff/error.hpp"
#include "graph/inference.hpp"
#include "interpreter/interpreter.hpp"

namespace dodiff {

bool has_known_contents(const Facts& facts) {
  return facts.contents && std::ranges::all_of(*facts.contents, &Dim::is_static);
}

Tensor contents_as_tensor(const Facts& facts) {
  return Tensor(facts.type.shape.sizes(), Shape(*facts.contents).sizes()).astype(facts.type.dtype);
}

std::vector<Facts> fold_sizes(GraphData& graph, Id node, std::span<const Facts* const> inputs,
                              const std::vector<Facts>& results) {
  const auto is_small = [](const Facts& result) {
    return result.type.shape.is_static() && result.type.shape.element_count().size() <= kMaxContents;
  };
  if (!std::ranges::all_of(results, is_small) || graph.nodes[node].has_subgraph()) {
    return {};
  }
  std::vector<Facts> values(inputs.size());
  std::vector<const Facts*> operands(inputs.begin(), inputs.end());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Facts& input = *inputs[i];
    if (input.value) continue;
    if (!has_known_contents(input)) return {};
    values[i] = facts_of(contents_as_tensor(input));
    operands[i] = &values[i];
  }
  try {
    return Interpreter({.threads = 1}).run_node(graph, node, operands);
  } catch (const Error&) {
    return {};  // it is an error only if the node ever runs
  }
}

}  // namespace dodiff
