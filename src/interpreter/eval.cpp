#include "dodiff/eval.hpp"

#include <algorithm>
#include <utility>

#include "base/message.hpp"
#include "graph/literals.hpp"
#include "graph/traversal.hpp"
#include "interpreter/feeds.hpp"
#include "interpreter/interpreter.hpp"
#include "interpreter/memo.hpp"

namespace dodiff {
namespace {

Ids checked_feeds(const GraphData& graph, const Feeds& feeds) {
  Variables variables;
  TensorTypes types;
  for (const Feed& feed : feeds) {
    if (!feed.value.defined()) fail("{} is fed a null tensor", feed.variable);
    variables.push_back(feed.variable);
    types.push_back(feed.value.type());
  }
  Ids fed = ids_in(graph, variables);
  require_distinct(graph, fed, "fed");
  check_feeds(graph, fed, types);
  return fed;
}

// The parameters and state that the nodes in `order` and the results need. Throws if a placeholder has no value.
Ids cells_needed(const GraphData& graph, const Memo& memo, const Ids& order, const Ids& wanted) {
  Ids cells;
  const auto need = [&](Id variable) {
    const VariableData& data = graph.variables[variable];
    if (memo.find(variable) != nullptr) return;
    if (data.kind == VariableKind::placeholder) fail("placeholder \"{}\" {} is not fed", data.name, data.facts.type);
    if (data.cell) cells.push_back(variable);
  };
  for (const Id node : order) std::ranges::for_each(graph.nodes[node].inputs, need);
  std::ranges::for_each(wanted, need);
  std::ranges::sort(cells);
  cells.erase(std::ranges::unique(cells).begin(), cells.end());
  return cells;
}

// Runs the nodes in `order`, which the memo cannot answer for.
std::vector<Tensor> evaluate(GraphData& graph, Memo& memo, const Ids& order, const Ids& wanted,
                             const EvalOptions& options) {
  const auto expect = [&](Id variable) { memo.expect_read(variable); };
  const auto value_of = [&](Id variable) {
    const Facts* value = memo.find(variable);
    return value != nullptr ? value : &graph.variables[variable].facts;
  };
  for (const Id node : order) std::ranges::for_each(graph.nodes[node].inputs, expect);
  std::ranges::for_each(wanted, expect);

  Interpreter interpreter(options);
  std::vector<const Facts*> inputs;
  for (const Id node : order) {
    inputs.clear();
    for (const Id input : graph.nodes[node].inputs) inputs.push_back(value_of(input));
    memo.store(node, interpreter.run_node(graph, node, inputs));
    for (const Id input : graph.nodes[node].inputs) memo.finish_read(input);
  }
  for (const Id variable : wanted) interpreter.check_result(graph.variables[variable], value_of(variable)->value);
  std::vector<Tensor> results;
  results.reserve(wanted.size());
  for (const Id variable : wanted) results.push_back(value_of(variable)->value.clone());
  for (const Id variable : wanted) memo.finish_read(variable);
  return results;
}

}  // namespace

std::vector<Tensor> eval(const Variables& variables, const Feeds& feeds, const EvalOptions& options) {
  if (variables.empty()) return {};
  if (has_literals(variables)) {
    Variables others = variables;
    std::erase_if(others, [](const Variable& variable) { return variable.is_literal(); });
    const std::vector<Tensor> values = eval(others, feeds, options);
    std::vector<Tensor> all(variables.size());
    for (std::size_t i = 0, next = 0; i < all.size(); ++i) {
      all[i] = variables[i].is_literal() ? variables[i].value() : values[next++];
    }
    return all;
  }
  GraphData& graph = Access::graph_of(variables.front());
  const Ids wanted = ids_in(graph, variables);
  const Ids fed = checked_feeds(graph, feeds);

  // A watched run skips no node. The graph has no memo while it is in use, as a user's op may call eval.
  const bool watched = options.check_finite || options.listener;
  auto memo = std::static_pointer_cast<Memo>(watched ? nullptr : std::exchange(graph.memo, nullptr));
  if (!memo) memo = std::make_shared<Memo>(graph);
  Ids order;
  // If another thread's step makes a remembered value stale meanwhile, this starts again with an empty memo.
  for (;; memo = std::make_shared<Memo>(graph)) {
    memo->begin(fed, feeds);
    order = nodes_needed(graph, wanted, [&](Id variable) { return memo->find(variable) != nullptr; });
    if (memo->read_cells(cells_needed(graph, *memo, order, wanted))) break;
  }
  std::vector<Tensor> results = evaluate(graph, *memo, order, wanted, options);
  memo->end();
  if (!watched && !graph.closed) graph.memo = std::move(memo);
  return results;
}

std::vector<Tensor> eval(std::initializer_list<Variable> variables, const Feeds& feeds, const EvalOptions& options) {
  return eval(Variables(variables), feeds, options);
}

Tensor eval(const Variable& variable, const Feeds& feeds, const EvalOptions& options) {
  return eval(Variables{variable}, feeds, options).front();
}

}  // namespace dodiff
