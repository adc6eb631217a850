#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/graph_data.hpp"

// Adding to a graph and taking from it.
namespace dodiff {

// How deeply subgraphs may nest. It bounds every recursion over them.
inline constexpr int kMaxNesting = 64;

// A variable that no node computes.
struct Leaf {
  std::string name{};  // a full name, or empty to make one up
  Facts facts{};
  std::shared_ptr<Cell> cell{};
  VariableKind kind = VariableKind::placeholder;
  bool captured = false;
};
// Adds it to this very graph.
Id add_leaf(GraphData& graph, Leaf leaf);
Variable add_placeholder(GraphData& graph, TensorType type, std::string name = {});
// The tensor is shared, so it must never be written again.
Variable add_constant(GraphData& graph, const Tensor& value, std::string name = {});
// A parameter or state. A step writes over the tensor only once nothing else holds it.
Variable add_stored(GraphData& graph, VariableKind kind, Tensor value, std::string name);

// Adds a node to the innermost open graph of `graph`, and returns the node's id there. `attributes` are complete
// and in the op's order.
Id build_node(GraphData& graph, const OpDef& op, const Variables& inputs, std::vector<Attribute> attributes);
// The same, returning the outputs.
Variables build_outputs(GraphData& graph, const OpDef& op, const Variables& inputs, std::vector<Attribute> attributes);

// These add to an anonymous graph a copy of a constant or a node of another graph, and infer nothing. So `inputs` must
// have the same facts as the node's own. Both return the id of the first new variable.
Id share_constant(GraphData& graph, const VariableData& constant);
Id share_node(GraphData& graph, const GraphData& source, const NodeData& node, NodeInputs inputs);

// A node's attributes, with handles for those that come from variables.
std::vector<Attribute> attributes_of(GraphData& graph, const NodeData& node);

// The variable's id in `graph`. One of an enclosing graph is captured.
Id localize(GraphData& graph, const Variable& variable);

// Gives a variable a full name. Throws if it is taken.
void set_name(GraphData& graph, Id variable, std::string name);

void erase_variable(GraphData& graph, Id variable);
// With its outputs.
void erase_node(GraphData& graph, Id node);

// Notes where the caller is, for the nodes that are added next.
void note_location(GraphData& graph, SourceLocation where);

// Makes a call that adds many nodes all or nothing: unless committed, it erases what the innermost open graph has
// gained during its life.
class Transaction {
 public:
  explicit Transaction(GraphData& graph);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  void commit() { committed_ = true; }
  // Commits, but erases the new nodes and constants that `results` do not need. Null results are passed over.
  void keep(const Variables& results);
  // Erases what the graph has gained, and frees its ids for reuse, so that work which is done and undone many times
  // does not grow the graph.
  void discard();

  // The first ids that were given out during its life.
  Id first_variable() const { return first_variable_; }
  Id first_node() const { return first_node_; }

 private:
  void roll_back();

  std::shared_ptr<GraphData> graph_;
  Id first_variable_;
  Id first_node_;
  bool committed_ = false;
};

// Gives the nodes that are added during its life a forward op and its line.
class OriginScope {
 public:
  OriginScope(GraphData& graph, SourceLocation location, Id origin);
  OriginScope(const OriginScope&) = delete;
  OriginScope& operator=(const OriginScope&) = delete;
  ~OriginScope();

 private:
  GraphData& graph_;
  SourceLocation outer_location_;
  Id outer_origin_;
};

}  // namespace dodiff
