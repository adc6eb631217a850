#include "ops/control/loops.hpp"

namespace dodiff::ops {

std::vector<Facts> iteration_facts(const InferContext& op, std::size_t carries, const TensorTypes& slices,
                                   const std::vector<Facts>& invariants) {
  std::vector<Facts> facts{{.type = index_type()}};
  for (std::size_t i = 0; i < carries; ++i) facts.push_back({.type = op.type(i)});
  for (const TensorType& type : slices) facts.push_back({.type = type});
  return chained(std::move(facts), invariants);
}

void require_steady_carries(const InferContext& op, std::size_t carries, const TensorTypes& results) {
  if (results.size() < carries) fail("the loop has {} carries, but its body gives {}", carries, results.size());
  for (std::size_t i = 0; i < carries; ++i) {
    if (provably_different(op.type(i), results[i])) {
      fail("carry {} starts as {}, but the body makes it {}; a carry keeps its type and shape", i, op.describe(i),
           results[i]);
    }
  }
}

Mask widened_operands(const Subgraph& body, std::size_t carries, Mask operands, Flow flow) {
  const SubgraphData& data = Access::data(body);
  const Ids next = range_of(data.outputs, 0, carries);
  while (widen(operands, marks_of(reached_from(data, chained({false}, operands), flow), next))) {
  }
  return operands;
}

Mask widened_results(const Subgraph& body, std::size_t carries, Mask results, Flow flow) {
  const SubgraphData& data = Access::data(body);
  const Ids current = range_of(data.inputs, 1, carries);
  while (widen(results, marks_of(leading_to(data, results, flow), current))) {
  }
  return results;
}

}  // namespace dodiff::ops
