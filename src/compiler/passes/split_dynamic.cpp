#include <algorithm>
#include <unordered_set>

#include "base/size_symbols.hpp"
#include "compiler/passes/passes.hpp"
#include "graph/builder.hpp"
#include "graph/inference.hpp"
#include "graph/replay.hpp"

namespace dodiff::compiler {
namespace {

bool has_plannable_shape(const GraphData& graph, Id variable) { return is_plannable(graph.type(variable).shape); }

// The inputs whose values a node waits for: its attributes' if it has any such, and else those operands that could
// tell its results' sizes.
Ids awaited_inputs(const GraphData& graph, const NodeData& node) {
  if (node.has_variable_attributes()) return {node.inputs.begin() + node.operand_count, node.inputs.end()};
  Ids awaited;
  if (std::ranges::all_of(node.outputs(), [&](Id output) { return has_plannable_shape(graph, output); }))
    return awaited;
  for (const Id input : node.inputs) {
    const Facts& facts = graph.variables[input].facts;
    const bool predicate = facts.type.dtype == boolean && facts.type.shape.element_count() == 1;
    if (!facts.value.defined() && (predicate || may_hold_sizes(facts.type))) awaited.push_back(input);
  }
  return awaited;
}

// For each node in order, the stage in which it runs: one later than any data that it waits for. A wrong guess costs
// time only, since planning a stage cuts it again where it must.
std::vector<std::size_t> stage_numbers(const SubgraphData& function, const std::vector<bool>& from_shapes) {
  const GraphData& graph = *function.graph;
  std::vector<std::size_t> made_in(graph.variables.size());
  std::vector<std::size_t> numbers;
  for (const Id id : function.order) {
    const NodeData& node = graph.nodes[id];
    std::size_t number = 0;
    for (const Id input : node.inputs) number = std::max(number, made_in[input]);
    if (node.has_variable_attributes() || node.has_subgraph()) {
      for (const Id input : awaited_inputs(graph, node)) {
        if (!from_shapes[input] && graph.producer(input) != nullptr) number = std::max(number, made_in[input] + 1);
      }
    }
    for (const Id output : node.outputs()) made_in[output] = number;
    numbers.push_back(number);
  }
  return numbers;
}

// For each variable, whether its value follows from shapes, constants and the variables that are marked already.
std::vector<bool> following_from_shapes(const SubgraphData& function, std::vector<bool> marks) {
  const GraphData& graph = *function.graph;
  const auto is_known = [&](Id input) { return marks[input] || graph.variables[input].facts.value.defined(); };
  for (const Id id : function.order) {
    const NodeData& node = graph.nodes[id];
    const bool follows =
        node.is(builtin::shape_of) || (!node.has_subgraph() && std::ranges::all_of(node.inputs, is_known));
    for (const Id output : node.outputs()) marks[output] = follows;
  }
  return marks;
}

// For each variable, whether an attribute comes from it, directly or through arithmetic on sizes.
void mark_attribute_sources(const SubgraphData& function, const std::vector<bool>& from_shapes,
                            std::vector<bool>& marks) {
  for (const Id id : std::views::reverse(function.order)) {
    const NodeData& node = function.graph->nodes[id];
    const bool passes_on = !node.is(builtin::shape_of) && from_shapes[node.first_output] && marks[node.first_output];
    for (const Id input : std::span(node.inputs).subspan(passes_on ? 0 : node.operand_count)) marks[input] = true;
  }
}

// Cuts the remainder's function into stages. `places` and `by_value` tell, for each variable, where an input's value
// lies and whether plans turn on it.
void add_stages(Remainder& remainder, std::vector<std::size_t> places, std::vector<bool> by_value) {
  const SubgraphData& function = remainder.function;
  const GraphData& graph = *function.graph;
  const std::vector<bool> from_shapes = following_from_shapes(function, by_value);
  mark_attribute_sources(function, from_shapes, by_value);
  const std::vector<std::size_t> numbers = stage_numbers(function, from_shapes);
  std::vector<Ids> orders(numbers.empty() ? 1 : 1 + std::ranges::max(numbers));
  for (std::size_t i = 0; i < numbers.size(); ++i) orders[numbers[i]].push_back(function.order[i]);

  // For each variable, the last stage that reads it or makes it.
  std::vector<std::size_t> last_use(graph.variables.size());
  for (std::size_t number = 0; number < orders.size(); ++number) {
    for (const Id id : orders[number]) {
      for (const Id input : graph.nodes[id].inputs) last_use[input] = number;
    }
  }
  for (const Id output : function.outputs) last_use[output] = orders.size() - 1;

  for (std::size_t number = 0; number < orders.size(); ++number) {
    Stage stage{.function = {function.graph, {}, {}}};
    std::unordered_set<Id> present;
    const auto read = [&](Id variable) {
      if (graph.variables[variable].facts.value.defined() || !present.insert(variable).second) return;
      stage.function.inputs.push_back(variable);
      stage.by_value.push_back(by_value[variable]);
      stage.sources.push_back({.place = places[variable], .is_last_read = last_use[variable] == number});
    };
    for (const Id id : orders[number]) {
      std::ranges::for_each(graph.nodes[id].inputs, read);
      for (const Id output : graph.nodes[id].outputs()) {
        present.insert(output);
        if (last_use[output] <= number) continue;
        stage.function.outputs.push_back(output);
        places[output] = remainder.value_count++;
      }
    }
    if (number + 1 == orders.size()) {
      std::ranges::for_each(function.outputs, read);
      stage.function.outputs = function.outputs;
    }
    stage.function.order = std::move(orders[number]);
    remainder.stages.push_back(std::move(stage));
  }
}

}  // namespace

bool waits_for_data(const GraphData& graph, const NodeData& node) {
  return !std::ranges::all_of(node.inputs, [&](Id input) { return has_plannable_shape(graph, input); }) ||
         !awaited_inputs(graph, node).empty();
}

std::optional<Remainder> split_dynamic(SubgraphData& function) {
  GraphData& graph = *function.graph;
  std::vector<bool> later(graph.variables.size());
  std::vector<bool> awaited(graph.variables.size());
  Ids rest;
  for (const Id id : function.order) {
    const NodeData& node = graph.nodes[id];
    const bool follows = std::ranges::any_of(node.inputs, [&](Id input) { return later[input]; });
    if (!follows && !waits_for_data(graph, node)) continue;
    rest.push_back(id);
    for (const Id output : node.outputs()) later[output] = true;
    for (const Id input : follows && !node.has_variable_attributes() ? Ids{} : awaited_inputs(graph, node)) {
      awaited[input] = true;
    }
  }
  if (rest.empty()) return std::nullopt;

  const Graph second = anonymous_graph();
  GraphData& target = Access::data(second);
  Replay replay(graph, target);
  std::unordered_map<Id, std::size_t> places;
  for (std::size_t i = 0; i < function.inputs.size(); ++i) places.emplace(function.inputs[i], i);
  Ids inputs;
  Ids handed_over;
  std::vector<std::size_t> sources;
  std::vector<bool> by_value;
  const auto hand_over = [&](Id variable) {
    const VariableData& data = graph.variables[variable];
    if (later[variable] || data.facts.value.defined() || replay.is_bound(variable)) return;
    const auto [place, is_new] = places.emplace(variable, function.inputs.size() + handed_over.size());
    if (is_new) handed_over.push_back(variable);
    const Variable placeholder = add_placeholder(target, data.facts.type, data.name);
    replay.bind(variable, placeholder);
    inputs.push_back(placeholder.id());
    sources.push_back(place->second);
    by_value.push_back(awaited[variable]);
  };
  for (const Id node : rest) {
    std::ranges::for_each(graph.nodes[node].inputs, hand_over);
    replay.copy_node(node);
  }
  std::ranges::for_each(function.outputs, hand_over);
  Ids outputs = ids_in(target, replay[function.outputs]);
  std::vector<std::size_t> input_places(target.variables.size());
  std::vector<bool> is_awaited(target.variables.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    input_places[inputs[i]] = sources[i];
    is_awaited[inputs[i]] = by_value[i];
  }
  Remainder remainder{.function = {target.shared_from_this(), std::move(inputs), std::move(outputs)},
                      .value_count = function.inputs.size() + handed_over.size()};
  add_stages(remainder, std::move(input_places), std::move(is_awaited));
  function = {function.graph, function.inputs, std::move(handed_over)};
  return remainder;
}

}  // namespace dodiff::compiler
