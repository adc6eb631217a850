#include "dodiff/subgraph.hpp"

#include "base/message.hpp"
#include "graph/builder.hpp"
#include "graph/inference.hpp"
#include "graph/literals.hpp"
#include "graph/replay.hpp"
#include "graph/traversal.hpp"

namespace dodiff {
namespace {

// Keeps a child graph open while a lambda builds in it.
class OpenChild {
 public:
  explicit OpenChild(GraphData& parent) : child_(std::make_shared<GraphData>()) {
    int depth = 0;
    for (const GraphData* outer = &parent; outer != nullptr; outer = outer->parent.get()) ++depth;
    if (depth > kMaxNesting) fail("subgraphs are nested more than {} deep", kMaxNesting);
    child_->parent = parent.shared_from_this();
    child_->scope = parent.scope;
    child_->location = parent.location;
    parent.open_child = child_.get();
  }
  OpenChild(const OpenChild&) = delete;
  OpenChild& operator=(const OpenChild&) = delete;
  ~OpenChild() {
    child_->parent->open_child = nullptr;
    child_->parent.reset();
    child_->memo.reset();
    child_->closed = true;
  }

  const std::shared_ptr<GraphData>& graph() const { return child_; }

 private:
  std::shared_ptr<GraphData> child_;
};

}  // namespace

Variables Subgraph::inputs() const { return Access::variables(*Access::data(*this).graph, data_->inputs); }
Variables Subgraph::outputs() const { return Access::variables(*Access::data(*this).graph, data_->outputs); }

Variables Subgraph::operator()(const Graph& graph, const Variables& arguments) const {
  const SubgraphData& body = Access::data(*this);
  if (arguments.size() != body.inputs.size()) {
    fail("the subgraph takes {} inputs, but is given {}", body.inputs.size(), arguments.size());
  }
  GraphData& target = Access::data(graph).innermost();
  Transaction transaction(target);
  // Names would be taken from the caller in a graph of theirs; in another subgraph they help to find a fault.
  Replay replay(*body.graph, target, target.parent != nullptr);
  replay.bind(body.inputs, arguments);
  for (const Id node : body.order) replay.copy_node(node);
  Variables results = replay[body.outputs];
  transaction.commit();
  return results;
}

Closure trace_subgraph(const Graph& graph, const std::vector<TensorType>& arguments, const GraphFunction& function) {
  GraphData& parent = Access::data(graph).innermost();
  if (parent.closed) fail("a subgraph cannot be built upon");
  for (const TensorType& type : arguments) require_possible_shape(type.shape, "a subgraph's argument has");
  const OpenChild open(parent);
  GraphData& child = *open.graph();
  Variables placeholders;
  for (const TensorType& type : arguments) placeholders.push_back(add_placeholder(child, type));

  Ids outputs;
  for (const Variable& result : with_constants(child, function(placeholders), placeholders))
    outputs.push_back(localize(child, result));

  SubgraphData body(open.graph(), ids_in(child, placeholders), std::move(outputs));
  // A capture that only unused nodes read is not an input.
  std::vector<bool> read(child.variables.size());
  for (const Id output : body.outputs) read[output] = true;
  for (const Id node : body.order) {
    for (const Id input : child.nodes[node].inputs) read[input] = true;
  }
  Closure closure;
  for (const auto& [outer, local] : child.captures) {
    if (!read[local]) continue;
    closure.captures.push_back(Access::variable(parent, outer));
    body.inputs.push_back(local);
  }
  closure.subgraph = Access::subgraph(std::move(body));
  return closure;
}

SubgraphData::SubgraphData(std::shared_ptr<GraphData> nodes, Ids arguments, Ids results)
    : graph(std::move(nodes)),
      inputs(std::move(arguments)),
      outputs(std::move(results)),
      order(nodes_needed(*graph, outputs)) {}

}  // namespace dodiff
