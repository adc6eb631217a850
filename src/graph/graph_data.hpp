#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "dodiff/op.hpp"
#include "graph/builtin.hpp"
#include "graph/node_inputs.hpp"
#include "graph/shared.hpp"
#include "graph/stable_vector.hpp"

// What stands behind the public handles.
namespace dodiff {

struct Cell;
struct FactsPool;
class FreezeLog;

// A graph may have millions of these, and the compiler copies it several times. So all copies of a variable share its
// name and its facts, and variables of one type share their facts too.
struct VariableData {
  VariableData(const Shared<std::string>& own_name, const Shared<Facts>& own_facts, VariableKind own_kind);
  VariableData(const VariableData& other) noexcept;
  VariableData& operator=(const VariableData& other) noexcept;
  ~VariableData();

  Shared<std::string> shared_name() const { return Shared<std::string>::owner_of(name); }
  Shared<Facts> shared_facts() const { return Shared<Facts>::owner_of(facts); }
  // A reference to the former name or facts may dangle after these. set_name in builder.hpp also updates the index.
  void replace_name(const Shared<std::string>& other) noexcept { replace(other, shared_facts()); }
  void replace_facts(const Shared<Facts>& other) noexcept { replace(shared_name(), other); }

  const std::string& name;
  const Facts& facts;
  std::shared_ptr<Cell> cell;    // of a parameter or state
  Id node = kNoId;               // of a result
  std::uint32_t generation = 0;  // the graph's, when it was added
  VariableKind kind;
  bool erased = false;
  bool captured = false;  // stands for a variable of an outer graph

 private:
  VariableData(const VariableData& other, const std::string& own_name, const Facts& own_facts) noexcept;
  void replace(const Shared<std::string>& new_name, const Shared<Facts>& new_facts) noexcept;
};

struct NodeData {
  const OpDef* op = nullptr;  // null once erased
  // The operands, and then one variable for each attribute of the kind `variable`, in the op's order.
  NodeInputs inputs{};
  // In the op's order. One that comes from a variable holds a null Variable: a handle would keep its graph alive.
  std::vector<Attribute> attributes{};
  std::uint32_t operand_count = 0;
  Id first_output = 0;
  std::uint32_t output_count = 0;
  Id origin = kNoId;
  SourceLocation location{};

  std::span<const Id> operands() const { return {inputs.begin(), operand_count}; }
  auto outputs() const { return std::views::iota(first_output, first_output + output_count); }
  bool has_variable_attributes() const { return inputs.size() > operand_count; }
  bool has_subgraph() const { return std::ranges::count(attributes, AttributeKind::subgraph, &Attribute::kind) > 0; }
  OpContext context() const { return {*op, attributes}; }
  bool is(const BuiltinOp& builtin) const { return op == &builtin.record(); }
  template <class... Builtins>
  bool is_any_of(const Builtins&... builtins) const {
    return (is(builtins) || ...);
  }

  // The attributes, with `handle_for(i)` for the one that comes from inputs[i].
  template <class HandleFor>
  std::vector<Attribute> attributes_with(const HandleFor& handle_for) const {
    std::vector<Attribute> all = attributes;
    std::size_t next = operand_count;
    for (Attribute& attribute : all) {
      if (attribute.kind() == AttributeKind::variable) attribute = handle_for(next++);
    }
    return all;
  }
};

// The updates that one call of an optimiser has built. A function that computes any of them is a training step.
struct OptimizerCall {
  Ids targets{};
  Ids values{};
  // The parameters that it was told to leave alone.
  Ids frozen{};
  // Where the graph stood when the call began.
  Id first_variable = 0;
};

struct GraphData : std::enable_shared_from_this<GraphData> {
  // Indexed by id. Erased entries stay, and references survive growth.
  StableVector<VariableData> variables;
  StableVector<NodeData> nodes;
  // Counts the times that Transaction::discard has freed ids for reuse. A handle records it, so a handle from before
  // is never taken for the new owner of its id.
  std::uint32_t generation = 0;
  // Whether an edit has made some node read a later one.
  bool reordered = false;

  // Whether some node's results were inferred from facts that its inputs no longer have.
  bool has_stale_facts = false;
  // The InferenceObserver that has seen all its nodes inferred, or 0.
  std::uint64_t observer = 0;
  std::shared_ptr<FactsPool> facts_pool;

  // Views of the variables' own names. Use name_index.hpp, as made-up names are not here.
  std::unordered_map<std::string_view, Id> chosen_names;
  std::string scope;
  // A graph that only a plan or the interpreter sees keeps no index of names; its new variables are called `label`.
  bool anonymous = false;
  std::string label;

  Ids outputs;
  bool outputs_were_set = false;

  Metadata metadata;

  // In the order in which they were made.
  std::vector<OptimizerCall> optimizer_calls;
  // An optimiser reuses no state whose id is below this.
  Id first_reusable_state = 0;
  // Shared with compiled functions. Null until one is compiled.
  std::shared_ptr<FreezeLog> freeze_log;

  // Given to the nodes that are added next.
  SourceLocation location;
  Id origin = kNoId;

  // While a lambda is traced, new nodes go to the innermost open graph, whichever graph their inputs belong to.
  std::shared_ptr<GraphData> parent;
  GraphData* open_child = nullptr;
  std::unordered_map<Id, Id> local_of_outer;
  std::vector<std::pair<Id, Id>> captures;  // the parent's variable and our placeholder, in order
  bool closed = false;                      // a finished subgraph
  int nesting = 0;                          // how deep subgraphs go below this graph

  std::int64_t next_stream = 0;
  std::vector<std::function<Variable()>> loop_indices;  // of the loops being built, outermost first

  // What eval remembers. An edit drops it.
  std::shared_ptr<void> memo;

  GraphData& innermost();
  GraphData& outermost();
  const NodeData* producer(Id variable) const {
    return variables[variable].node == kNoId ? nullptr : &nodes[variables[variable].node];
  }
  const TensorType& type(Id variable) const { return variables[variable].facts.type; }
};

// A graph seen as a function. Every leaf that it reads is an input or a constant.
struct SubgraphData {
  // Finds `order`.
  SubgraphData(std::shared_ptr<GraphData> nodes, Ids arguments, Ids results);

  std::shared_ptr<GraphData> graph;
  Ids inputs;
  Ids outputs;
  Ids order;  // the nodes that the outputs need, each after those that it reads
};

// The way between handles and what they stand for. Each accessor throws for a null or erased handle.
struct Access {
  static GraphData& data(const Graph& graph) { return *graph.data_; }
  static GraphData& graph_of(const Variable& variable);
  static VariableData& data(const Variable& variable);
  // This one does not throw.
  static bool is_in(const GraphData& graph, const Variable& variable) { return variable.graph_.get() == &graph; }
  static GraphData& graph_of(const Node& node) { return *node.graph_; }
  static NodeData& data(const Node& node);
  static Id id(const Node& node) { return node.id_; }
  static const SubgraphData& data(const Subgraph& subgraph);

  static Graph graph(GraphData& data) { return Graph(data.shared_from_this()); }
  static Variable variable(GraphData& graph, Id id);
  static Node node(GraphData& graph, Id id);
  static Subgraph subgraph(SubgraphData data);

  template <class Range>
  static Variables variables(GraphData& graph, const Range& ids) {
    Variables result;
    result.reserve(ids.size());
    for (const Id id : ids) result.push_back(variable(graph, id));
    return result;
  }
};

// The ids of variables that must all belong to `graph`.
Ids ids_in(const GraphData& graph, const Variables& variables);

// `matmul "dense1/out"`, as messages name a node.
std::string describe_node(const GraphData& graph, const NodeData& node);

// A graph for the library's own use, with no index of names.
Graph anonymous_graph();

}  // namespace dodiff
