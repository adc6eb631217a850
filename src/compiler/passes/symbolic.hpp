#pragma once

#include <span>

#include "graph/graph_data.hpp"

// What the passes do only where sizes are symbolic.
namespace dodiff::compiler {

// Whether every element of a short integer tensor is plannable, and some are symbolic.
bool holds_symbolic_sizes(const Facts& facts);
// Adds a variable of this type that holds these sizes, and reads no other variable.
Variable spelled_sizes(GraphData& graph, const TensorType& type, const Dims& sizes);
// Whether the node is a part of such a variable.
bool spells_sizes(const GraphData& graph, const NodeData& node);

// Visits the shape and then the contents, but nothing of a constant. An unknown element counts as 0.
template <class Visit>
void for_each_size(const Facts& facts, const Visit& visit) {
  if (facts.value.defined()) return;
  for (const Dim size : facts.type.shape.dims()) visit(size);
  if (!facts.contents) return;
  for (const Dim size : *facts.contents) visit(size.is_unknown() ? Dim(0) : size);
}

// Constant folding for arithmetic on symbolic sizes. It returns what stands for the node's result, or no variable.
Variable fold_symbolic_sizes(GraphData& graph, Id id);

// The function with `values` in place of its symbols, in its subgraphs too.
SubgraphData substituted(const SubgraphData& function, std::span<const Dim> values);
Facts substituted(Facts facts, std::span<const Dim> values);

// The node's attributes as a decomposition takes them: a symbolic one comes from a variable.
std::vector<Attribute> spelled_attributes(GraphData& graph, const NodeData& node);

// The arguments of an op's rules, with typical numbers in place of symbolic sizes.
class TypicalView {
 public:
  TypicalView(const GraphData& graph, const NodeData& node);

  InferContext context() const {
    return {{*node_.op, attributes_.empty() ? node_.attributes : attributes_}, inputs_, names_};
  }
  const TensorTypes& outputs() const { return outputs_; }

 private:
  const NodeData& node_;
  std::vector<Attribute> attributes_;  // if any is symbolic
  std::vector<Facts> replaced_;
  std::vector<const Facts*> inputs_;
  std::vector<std::string_view> names_;
  TensorTypes outputs_;
};

}  // namespace dodiff::compiler
