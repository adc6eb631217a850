#include "function/snapshot.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/message.hpp"
#include "graph/builder.hpp"
#include "graph/id_table.hpp"
#include "graph/traversal.hpp"
#include "interpreter/feeds.hpp"
#include "transforms/modes.hpp"

namespace dodiff::compiler {
namespace {

void check_update(const Update& update) {
  if (!Access::data(update.target).cell) {
    fail("{} is a {}; only a parameter or state can be updated", update.target, update.target.kind());
  }
  if (update.value.dtype() != update.target.dtype() ||
      provably_different(update.value.shape(), update.target.shape())) {
    fail("{} cannot be updated to {}", update.target, update.value);
  }
}

// Copies records as they are, so nothing is inferred again.
class Copier {
 public:
  explicit Copier(const GraphData& source)
      : source_(source), graph_(Access::data(anonymous_graph()).shared_from_this()) {}

  bool is_input(Id variable) const { return fed_.contains(variable); }

  void add_input(Id variable) {
    const VariableData& data = source_.variables[variable];
    inputs_.push_back(add_placeholder_like(data));
    fed_.set(variable, inputs_.back());
    if (data.facts.value.defined() || data.facts.contents) graph_->has_stale_facts = true;
  }

  // The cell's place in the snapshot.
  std::size_t add_cell(Id variable) {
    const auto [place, is_new] = cell_places_.emplace(variable, cells_.size());
    if (is_new) {
      cells_.push_back(source_.variables[variable].cell);
      inputs_.push_back(add_copy(variable));
    }
    return place->second;
  }

  Id operator[](Id variable) {
    if (const Id found = fed_[variable]; found != kNoId) return found;
    if (const Id found = copies_[variable]; found != kNoId) return found;
    const VariableData& data = source_.variables[variable];
    if (data.kind == VariableKind::placeholder) {
      fail("placeholder \"{}\" {} is needed, but is not among the inputs", data.name, data.facts.type);
    }
    if (data.kind == VariableKind::constant) constants_.push_back(FreezeLog::key_of(source_, variable));
    if (!data.cell) return add_copy(variable);
    add_cell(variable);
    return copies_[variable];
  }

  void add_node(Id id) {
    NodeData node = source_.nodes[id];
    // In inference it draws nothing, so the function need not move the random state on.
    if (node.is(builtin::dropout_layer) && !node.has_variable_attributes() &&
        !node.context().attribute<bool>("training")) {
      node.inputs = {};
      node.inputs.push_back(source_.nodes[id].inputs.front());
      node.operand_count = 1;
    }
    for (Id& input : node.inputs) input = (*this)[input];
    Id copy = append(id, std::move(node));
    for (const Id output : source_.nodes[id].outputs()) copies_.set(output, copy++);
  }

  // A derivative op names its forward op, which the function need not run.
  void link_origins() {
    const std::size_t needed = graph_->nodes.size();
    for (std::size_t index = 0; index < needed; ++index) {
      Id& origin = graph_->nodes[index].origin;
      if (origin == kNoId || source_.nodes[origin].op == nullptr) {
        origin = kNoId;
        continue;
      }
      if (!nodes_.contains(origin)) add_detached(origin);
      origin = nodes_[origin];
    }
  }

  Snapshot finish(Ids outputs, std::vector<std::size_t> targets) {
    graph_->closed = true;
    graph_->generation = source_.generation;
    return {.function = {graph_, std::move(inputs_), std::move(outputs)},
            .cells = std::move(cells_),
            .targets = std::move(targets),
            .constants = std::move(constants_)};
  }

 private:
  Id add(const VariableData& variable) {
    graph_->variables.push_back(variable);
    return static_cast<Id>(graph_->variables.size() - 1);
  }

  Id add_copy(Id variable) {
    const Id copy = add(source_.variables[variable]);
    copies_.set(variable, copy);
    return copy;
  }

  // Only its type is known.
  Id add_placeholder_like(const VariableData& variable) {
    const Facts& facts = variable.facts;
    const bool knows_more = facts.value.defined() || facts.contents;
    return add({variable.shared_name(), knows_more ? Shared(Facts{.type = facts.type}) : variable.shared_facts(),
                VariableKind::placeholder});
  }

  // Returns its first output.
  Id append(Id id, NodeData node) {
    const auto copy = static_cast<Id>(graph_->nodes.size());
    node.first_output = static_cast<Id>(graph_->variables.size());
    for (const Id output : source_.nodes[id].outputs()) graph_->variables[add(source_.variables[output])].node = copy;
    nodes_.set(id, copy);
    return graph_->nodes.emplace_back(std::move(node)).first_output;
  }

  void add_detached(Id id) {
    NodeData node = source_.nodes[id];
    node.origin = kNoId;
    for (Id& input : node.inputs) input = add_placeholder_like(source_.variables[input]);
    append(id, std::move(node));
  }

  const GraphData& source_;
  std::shared_ptr<GraphData> graph_;
  IdTable fed_;
  IdTable copies_;
  IdTable nodes_;
  std::unordered_map<Id, std::size_t> cell_places_;
  Ids inputs_;
  std::vector<std::shared_ptr<Cell>> cells_;
  std::vector<FreezeLog::Key> constants_;
};

Snapshot copy_function(const Variables& inputs, const Variables& outputs, const Updates& updates) {
  Variables results = outputs;
  Variables updated;
  for (const Update& update : updates) {
    results.push_back(update.value);
    updated.push_back(update.target);
  }
  if (results.empty()) fail("there is no output and no update");
  const GraphData& graph = Access::graph_of(results.front());
  const Ids fed = ids_in(graph, inputs);
  const Ids targets = ids_in(graph, updated);
  Ids wanted = ids_in(graph, results);
  require_distinct(graph, fed, "listed as an input");
  require_distinct(graph, targets, "updated");

  Copier copier(graph);
  for (const Id input : fed) copier.add_input(input);
  std::vector<std::size_t> places;
  for (const Id target : targets) places.push_back(copier.add_cell(target));
  for (const Id node : nodes_needed(graph, wanted, [&](Id variable) { return copier.is_input(variable); }))
    copier.add_node(node);
  for (Id& output : wanted) output = copier[output];
  copier.link_origins();
  return copier.finish(std::move(wanted), std::move(places));
}

}  // namespace

Snapshot take_snapshot(const Variables& inputs, const Variables& outputs, const Updates& updates) {
  if (updates.empty()) return copy_function(inputs, outputs, updates);
  std::ranges::for_each(updates, check_update);
  // The nodes in training mode are in the caller's graph only until they have been copied.
  constexpr std::string_view kScope = "(training step)/";
  const Graph graph = updates[0].target.graph();
  Transaction transaction(Access::data(graph));
  std::optional<TrainingStep> step;
  {
    const NameScope scope(graph, kScope.substr(0, kScope.size() - 1));
    step = as_training_step(inputs, outputs, updates);
  }
  if (!step) return copy_function(inputs, outputs, updates);
  Snapshot snapshot = copy_function(inputs, step->outputs, step->updates);
  transaction.discard();
  for (VariableData& variable : snapshot.function.graph->variables) {
    if (const std::size_t at = variable.name.find(kScope); at != std::string::npos)
      variable.replace_name(Shared(variable.name.substr(at + kScope.size())));
  }
  return snapshot;
}

}  // namespace dodiff::compiler
