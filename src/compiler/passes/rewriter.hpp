#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "graph/graph_data.hpp"
#include "graph/producers.hpp"
#include "graph/replay.hpp"

// What the passes share. A pass never changes a graph: it builds the function again in a new one.
namespace dodiff::compiler {

// A Replay of a function into a graph of its own.
class Rewriter : public Replay {
 public:
  // `inputs`, if given, replace what is known of the function's own. One that has a value becomes a constant.
  explicit Rewriter(const SubgraphData& function, std::span<const Facts> inputs = {});

  const Graph& graph() const { return graph_; }
  // Gives the nodes that are added next this node's name.
  void begin(const NodeData& node) const;
  // The new function, whose outputs stand for the old one's.
  SubgraphData finish();

 private:
  Rewriter(const SubgraphData& function, std::span<const Facts> inputs, Graph graph);

  const SubgraphData& function_;
  Graph graph_;
  Ids inputs_;
};

// Returns what stands for a node's outputs, given what stands for its operands; or nothing, to have it copied.
using Rule = std::function<Variables(Rewriter& rewriter, const NodeData& node, const Variables& operands)>;

// Applies the rule to each node in order, and returns whether it replaced any. An error names the node.
bool rewrite(SubgraphData& function, const Rule& rule);

// The arguments of an op's rules, for a node with no attribute that comes from a variable.
class NodeView {
 public:
  NodeView(const GraphData& graph, const NodeData& node);

  InferContext context() const { return {node_.context(), inputs_, names_}; }
  const TensorTypes& outputs() const { return outputs_; }

 private:
  const NodeData& node_;
  std::vector<const Facts*> inputs_;
  std::vector<std::string_view> names_;
  TensorTypes outputs_;
};

}  // namespace dodiff::compiler
