#pragma once

#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "graph/graph_data.hpp"

namespace dodiff::compiler {

// Whether a loop's body treats the positions of the first axis of its carries and results, its rows, each on its own,
// as a recurrent layer does the samples of a batch.
class RowWise {
 public:
  RowWise(const SubgraphData& body, std::size_t carries);

  // The number of rows, or 0 if the body mixes them.
  Dim count() const { return rows_; }
  // Whether a variable has the rows, rather than being shared by them.
  bool is_split(Id variable) const { return uses_[variable] == Use::split; }
  // The body, or a part of its graph, for another number of rows.
  SubgraphData resized(const SubgraphData& body, Dim rows) const;

 private:
  enum class Use : std::uint8_t { none, split, shared };

  bool has_rows(Id variable) const;
  bool use(Id variable, bool split);
  bool pass_through(const NodeData& node);

  const GraphData& graph_;
  Dim rows_ = 0;
  std::vector<Use> uses_;
  std::unordered_map<Id, AxisMap> maps_;  // of the nodes that are split, by first output
};

}  // namespace dodiff::compiler
