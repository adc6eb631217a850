#pragma once

#include <map>
#include <memory>
#include <optional>

#include "formats/import/expansion.hpp"
#include "graph/graph_data.hpp"

namespace dodiff {

// Works out, while a model is imported, the values that follow from its constants and fixed sizes alone.
class KnownValues {
 public:
  // No tensor if the value depends on what is fed, trained or drawn, or if it is too large or cannot be computed.
  Tensor operator()(const Variable& variable);

  // A constant in place of a short tensor of integers or bools whose value is known; else the variable itself.
  Variable folded(const Variable& variable);

 private:
  using Values = std::map<Id, Tensor>;
  bool can_afford(const GraphData& graph, const NodeData& node, const std::vector<Tensor>& inputs);
  void evaluate(GraphData& graph, Id node, Values& values);

  ExpansionBudget budget_;
  std::map<std::shared_ptr<GraphData>, Values> values_;
};

// The elements of a short integer tensor as sizes, if they are known at least by name.
std::optional<Dims> contents_of(const Variable& variable);

}  // namespace dodiff
