#pragma once

#include <unordered_map>

#include "dodiff/graph.hpp"
#include "graph/graph_data.hpp"

namespace dodiff::train {

// How a variable depends on the rows of a batch.
struct RowUse {
  enum class Role : std::uint8_t {
    fixed,    // does not depend on the rows, as a regulariser
    rows,     // has an axis of rows
    summary,  // is computed from all rows together, as their sum or their number
  };
  Role role = Role::fixed;
  // Whether its scale may depend on the number of rows, as that of a sum does and that of a mean does not.
  bool scales = false;
  // Whether a gradient can flow from it to a parameter or state.
  bool is_learned = false;
};

// Follows the first axis of a task's inputs through its graph.
class RowFlow {
 public:
  explicit RowFlow(const Variables& inputs, const Graph& graph);

  GraphData& graph() const { return graph_; }
  RowUse operator[](Id variable);
  // The nodes between the inputs and `variable`, each after those that it reads.
  Ids nodes_behind(Id variable) const;
  // The node that computes a variable, or null for a leaf or an input.
  const NodeData* producer(Id variable) const;

  // Whether the graph takes batches of only one size.
  bool has_fixed_batch() const { return fixed_rows_ > 0; }
  // Whether the variable is one integer that is proportional to the number of rows.
  bool counts_rows(Id variable) const;

 private:
  RowUse of_leaf(Id variable) const;
  RowUse of_result(const NodeData& node, Id output);
  bool involves_rows(Dim size) const;
  bool may_be_rows(Dim size) const;

  GraphData& graph_;
  Ids inputs_;
  Dims row_names_;
  std::int64_t fixed_rows_ = 0;
  std::unordered_map<Id, RowUse> uses_;
};

}  // namespace dodiff::train
