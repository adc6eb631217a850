#include "ops/control/computed_tables.hpp"

#include <algorithm>
#include <map>

#include "graph/traversal.hpp"
#include "ops/control/nested.hpp"
#include "ops/control/saved_rows.hpp"

namespace dodiff::ops {
namespace {

// What is known of a value in a loop. Those after `invariant` are invariant too.
enum class Steadiness : std::uint8_t {
  varying,
  invariant,
  differentiated,  // it needs a gradient
  computed,        // that gradient passes through more than reshapes
};

bool is_lookup(const NodeData& node) {
  return node.is_any_of(builtin::gather, builtin::gather_elements, builtin::dynamic_slice, builtin::gather_nd,
                        builtin::embedding);
}

// Whether the node may run although its loop has no steps, or its branch is not taken.
bool may_run_early(const GraphData& graph, const NodeData& node) {
  if (node.op->has(Trait::has_effect | Trait::random)) return false;
  if (node.op->view || node.op->has(Trait::infallible)) return true;
  // These cannot fail either, but their records do not say so.
  return node.is_any_of(builtin::full, builtin::matmul, builtin::stack, builtin::pad) ||
         (node.is(builtin::divide) && is_floating(graph.type(node.first_output).dtype));
}

class ComputedTables {
 public:
  ComputedTables(const SubgraphData& body, const std::vector<Steadiness>& inputs)
      : body_(body), graph_(*body.graph), kinds_(graph_.variables.size()) {
    for (Id id = 0; id < kinds_.size(); ++id) {
      if (graph_.variables[id].kind == VariableKind::constant) kinds_[id] = Steadiness::invariant;
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) kinds_[body.inputs[i]] = inputs[i];
    for (const Id id : body.order) visit(id);
  }

  bool exist() const { return !tables_.empty() || !nested_.empty(); }

  // Adds the nodes that compute the tables. `input` gives what stands for an invariant input out here.
  void compute(const Graph& graph, const std::function<Variable(std::size_t)>& input) {
    Replay replay(graph_, Access::data(graph));
    const auto outside = [&](Id variable) {
      const auto bind_input = [&](Id id) {
        const auto place = std::ranges::find(body_.inputs, id);
        if (place != body_.inputs.end() && !replay.is_bound(id))
          replay.bind(id, input(static_cast<std::size_t>(place - body_.inputs.begin())));
      };
      bind_input(variable);
      for (const Id node : nodes_needed(graph_, {&variable, 1}, [&](Id id) { return replay.is_bound(id); })) {
        std::ranges::for_each(graph_.nodes[node].inputs, bind_input);
        replay.copy_node(node);
      }
      return replay[variable];
    };
    for (auto& [table, value] : tables_) value = outside(table);
    for (auto& [node, inner] : nested_) {
      const std::vector<Nested> parts = nested_of(graph_.nodes[node]);
      for (std::size_t i = 0; i < parts.size(); ++i)
        inner[i].compute(graph, [&](std::size_t place) { return outside(parts[i].operands[place]); });
    }
  }

  // Adds the body's nodes, reading those tables.
  Variables call(const Graph& graph, const Variables& arguments) const {
    Replay replay(graph_, Access::data(graph), true);
    replay.bind(body_.inputs, arguments);
    for (const auto& [table, value] : tables_) replay.bind(table, value);
    for (const Id id : body_.order) {
      const auto inner = nested_.find(id);
      if (inner == nested_.end()) {
        replay.copy_node(id);
        continue;
      }
      rebuild_nested(replay, graph_.nodes[id], [&](std::size_t which, const Variables& given) {
        return inner->second[which].call(graph, given);
      });
    }
    return replay[body_.outputs];
  }

 private:
  void visit(Id id) {
    const NodeData& node = graph_.nodes[id];
    if (node.has_subgraph()) {
      visit_nested(id);
    } else if (is_lookup(node)) {
      const Id table = node.inputs.front();
      if (kinds_[table] == Steadiness::computed && may_be_table(graph_.type(table).shape)) tables_.try_emplace(table);
    } else if (may_run_early(graph_, node)) {
      Steadiness kind = Steadiness::invariant;
      for (const Id input : node.inputs) {
        if (kinds_[input] == Steadiness::varying) return;
        kind = std::max(kind, kinds_[input]);
      }
      if (kind == Steadiness::differentiated && !only_reshapes(node)) kind = Steadiness::computed;
      for (const Id output : node.outputs())
        kinds_[output] = is_floating(graph_.type(output).dtype) ? kind : Steadiness::invariant;
    }
  }

  void visit_nested(Id id) {
    std::vector<ComputedTables> inner;
    inner.reserve(2);
    for (const Nested& part : nested_of(graph_.nodes[id])) {
      std::vector<Steadiness> inputs(part.first_invariant, Steadiness::varying);
      for (const Id operand : rest_of(part.operands, part.first_invariant)) inputs.push_back(kinds_[operand]);
      inner.emplace_back(part.data(), inputs);
    }
    if (std::ranges::any_of(inner, &ComputedTables::exist)) nested_.emplace(id, std::move(inner));
  }

  const SubgraphData& body_;
  GraphData& graph_;
  std::vector<Steadiness> kinds_;  // by variable
  // Each with its value outside the loop.
  std::map<Id, Variable> tables_;
  // For the nodes whose subgraphs have such tables.
  std::map<Id, std::vector<ComputedTables>> nested_;
};

}  // namespace

std::optional<Scan> with_tables_computed_first(const Scan& loop, const Mask& wanted) {
  const std::size_t varying = 1 + loop.carries.size() + loop.sequences.size();
  std::vector<Steadiness> inputs(varying, Steadiness::varying);
  for (const bool wants : wanted) inputs.push_back(wants ? Steadiness::differentiated : Steadiness::invariant);
  ComputedTables tables(Access::data(loop.body), inputs);
  if (!tables.exist()) return std::nullopt;
  tables.compute(loop.graph, [&](std::size_t input) { return loop.invariants[input - varying]; });
  return loop.with_body([&](const Variables& carries, const Variables& slices, const Variable& index) {
    const Variables arguments = chained(chained(chained({index}, carries), slices), loop.invariants);
    return split_results(tables.call(loop.graph, arguments), carries.size());
  });
}

}  // namespace dodiff::ops
