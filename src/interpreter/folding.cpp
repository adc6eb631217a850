#include "graph/folding.hpp"

#include <algorithm>

#include "dodiff/error.hpp"
#include "graph/inference.hpp"
#include "interpreter/interpreter.hpp"

namespace dodiff {

std::vector<Facts> fold_sizes(GraphData& graph, Id node, std::span<const Facts* const> inputs,
                              const std::vector<Facts>& results) {
  const auto is_small = [](const Facts& result) {
    return result.type.shape.is_static() && result.type.shape.element_count().size() <= kMaxContents;
  };
  if (!std::ranges::all_of(results, is_small) ||
      std::ranges::count(graph.nodes[node].attributes, AttributeKind::subgraph, &Attribute::kind) > 0) {
    return {};
  }
  std::vector<Facts> values(inputs.size());
  std::vector<const Facts*> operands(inputs.begin(), inputs.end());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Facts& input = *inputs[i];
    if (input.value) continue;
    if (!input.contents || !std::ranges::all_of(*input.contents, &Dim::is_static)) return {};
    values[i] = facts_of(Tensor(input.type.shape.sizes(), Shape(*input.contents).sizes()).astype(input.type.dtype));
    operands[i] = &values[i];
  }
  try {
    return Interpreter({.threads = 1}).run_node(graph, node, operands);
  } catch (const Error&) {
    return {};  // it is an error only if the node ever runs
  }
}

}  // namespace dodiff
