#include "ops/control/literal_results.hpp"

#include <algorithm>
#include <exception>
#include <optional>

#include "base/message.hpp"
#include "graph/literals.hpp"

namespace dodiff::ops {
namespace {

// For each carry, its type, or nothing while it is still a literal.
using CarryTypes = std::vector<std::optional<TensorType>>;

Graph graph_of_loop(const LiteralLoop& loop) {
  for (const Variables* arguments : {&loop.initial, &loop.sequences}) {
    if (const Variable* found = first_in_graph(*arguments)) return found->graph();
  }
  if (loop.length && loop.length->kind() == AttributeKind::variable) return loop.length->as<Variable>().graph();
  const std::optional<Graph> graph = graph_used_by([&] { return loop.step(loop.initial, {}, 0); });
  if (!graph) {
    fail("{}: the loop uses only literals, so it has no graph; make a carry a constant with Graph::constant",
         loop.name);
  }
  return *graph;
}

TensorType slice_type_of(const Variable& sequence) {
  TensorType type = sequence.type();
  if (type.shape.has_rank() && type.shape.rank() > 0) {
    type.shape = Dims(type.shape.dims().begin() + 1, type.shape.dims().end());
  }
  return type;
}

// Runs one step on the literals themselves, and notes the type of each one that the body turns into a variable. Returns
// whether there was any.
bool learn_carry_types(const Graph& graph, const LiteralLoop& loop, CarryTypes& types) {
  bool learned = false;
  const Transaction discarded(Access::data(graph));
  trace_subgraph(graph, {}, [&](const Variables& /*none*/) {
    GraphData& body = Access::data(graph).innermost();
    Variables carries = loop.initial;
    for (std::size_t i = 0; i < carries.size(); ++i) {
      if (types[i]) carries[i] = add_placeholder(body, *types[i]);
    }
    Variables slices = loop.sequences;
    for (Variable& slice : slices) slice = add_placeholder(body, slice_type_of(slice));
    const Variables next = loop.step(carries, slices, add_placeholder(body, {.dtype = int64}));
    for (std::size_t i = 0; i < std::min(next.size(), types.size()); ++i) {
      if (types[i] || is_number(next[i])) continue;
      types[i] = next[i].type();
      learned = true;
    }
    return Variables{};
  });
  return learned;
}

// The results of a branch: its literals, and a subgraph for the rest.
struct TracedBranch {
  TracedBranch(const Graph& graph, const std::function<Variables()>& branch) {
    closure = trace_subgraph(graph, {}, [&](const Variables& /*none*/) {
      Variables variables = results = branch();
      std::erase_if(variables, is_number);
      return variables;
    });
  }

  Closure completed(const Variable& predicate, const TracedBranch& other) const {
    if (!has_numbers(results)) return closure;
    const Graph graph = predicate.graph();
    return trace_subgraph(graph, {}, [&](const Variables& /*none*/) {
      const Variables computed = closure.subgraph(graph, closure.captures);
      Variables all = results;
      for (std::size_t i = 0, next = 0; i < all.size(); ++i) {
        if (!is_number(all[i])) {
          all[i] = computed[next++];
        } else if (i < other.results.size() && !is_number(other.results[i])) {
          all[i] = constant_of(Access::data(graph), other.results[i].type(), *number_in(all[i]));
        } else {
          const DType dtype = floating_type_near(Access::data(graph), {predicate});
          all[i] = constant_of(Access::data(graph), {.dtype = dtype}, *number_in(all[i]));
        }
      }
      return all;
    });
  }

  // The variables among these belong to the closed subgraph, so only their types may be read.
  Variables results;
  Closure closure;
};

}  // namespace

void build_with_typed_carries(const LiteralLoop& loop, const std::function<void(const Variables& initial)>& build) {
  const Graph graph = graph_of_loop(loop);
  GraphData& data = Access::data(graph);
  const std::int64_t stream = data.outermost().next_stream;
  CarryTypes types(loop.initial.size());
  for (std::size_t i = 0; i < types.size(); ++i) {
    if (!is_number(loop.initial[i])) types[i] = loop.initial[i].type();
  }
  Variables arguments = loop.initial;
  arguments.insert(arguments.end(), loop.sequences.begin(), loop.sequences.end());
  DType floating = floating_type_near(data, arguments);

  std::exception_ptr first_error;
  const auto succeeds = [&](const std::function<void()>& attempt) {
    data.outermost().next_stream = stream;
    try {
      attempt();
      return true;
    } catch (const Error&) {
      if (!first_error) first_error = std::current_exception();
      data.outermost().next_stream = stream;
      return false;
    }
  };
  // Builds the loop with this type for the whole numbers among the carries that have no type yet.
  const auto builds_with = [&](DType whole) {
    return succeeds([&] {
      Transaction transaction(data);
      Variables initial = loop.initial;
      for (std::size_t i = 0; i < initial.size(); ++i) {
        const std::optional<Scalar> number = number_in(initial[i]);
        if (!number) continue;
        const TensorType guess{.dtype = number->dtype() == float64 ? floating : whole};
        initial[i] = constant_of(data, types[i].value_or(guess), *number);
      }
      build(initial);
      transaction.commit();
    });
  };
  if (builds_with(floating)) return;

  const CarryTypes given = types;
  const auto has_untyped = [&] { return std::ranges::any_of(types, std::logical_not()); };
  const auto learn = [&] {
    while (has_untyped() && learn_carry_types(graph, loop, types)) {
    }
  };
  // A body may fail on literals and still work on integers.
  succeeds(learn);
  for (std::size_t i = types.size(); i-- > 0;) {
    if (types[i] && is_floating(types[i]->dtype)) floating = types[i]->dtype;
  }
  if (types != given && builds_with(floating)) return;
  if (has_untyped() && (builds_with(int64) || builds_with(int32))) return;
  std::rethrow_exception(first_error);
}

Variables typed_like_carries(Variables next, const Variables& carries) {
  for (std::size_t i = 0; i < std::min(next.size(), carries.size()); ++i) next[i] = filled_like(next[i], carries[i]);
  return next;
}

Variable typed_condition(const Graph& graph, const Variable& condition) {
  return condition.is_literal() ? constant_of(Access::data(graph), {.dtype = boolean}, *number_in(condition))
                                : condition;
}

std::array<Closure, 2> close_branches(const Variable& predicate, const std::function<Variables()>& then_branch,
                                      const std::function<Variables()>& else_branch) {
  const TracedBranch first(predicate.graph(), then_branch);
  const TracedBranch second(predicate.graph(), else_branch);
  return {first.completed(predicate, second), second.completed(predicate, first)};
}

}  // namespace dodiff::ops
