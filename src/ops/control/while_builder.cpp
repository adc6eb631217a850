#include <algorithm>

#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/scatter.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builder.hpp"
#include "graph/literals.hpp"
#include "graph/named_sizes.hpp"
#include "graph/random_state.hpp"
#include "ops/control/literal_results.hpp"
#include "ops/control/loops.hpp"
#include "ops/support/shape_rules.hpp"

// The public while_loop. The node has only carries, so a limit becomes part of its condition, and stacked outputs
// become carries or a scan.
namespace dodiff {
namespace ops {
namespace {

// The limit as int64[1].
Variable checked_limit(const Graph& graph, const Integers& limit) {
  const bool is_variable = limit.kind() == AttributeKind::variable;
  if (length_of(limit).value_or(1) != 1 || (is_variable && !is_integer(limit.as<Variable>().dtype()))) {
    if (is_variable) fail("while_loop: max_iterations must be one integer, not {}", limit.as<Variable>());
    fail("while_loop: max_iterations must be one integer, not {}", limit);
  }
  if (const std::optional<Sizes> known = literal(limit); known && known->front() < 0)
    fail("while_loop: max_iterations is {}, but must not be negative", known->front());
  return as_variable(graph, limit);
}

// Whether running the subgraph once too often would go unnoticed.
bool is_harmless(const Subgraph& subgraph) {
  const SubgraphData& data = Access::data(subgraph);
  return std::ranges::all_of(data.order, [&](Id node) {
    const OpDef& op = *data.graph->nodes[node].op;
    return (op.view || op.has(Trait::infallible)) && !op.has(Trait::has_effect);
  });
}

class WhileBuilder {
 public:
  WhileBuilder(const std::function<Variable(const Variables&)>& condition, const WhileBody& body,
               const Variables& initial, const WhileOptions& options)
      : graph_(initial.front().graph()), options_(options), steps_{.graph = graph_, .carries = initial} {
    if (options.max_iterations) limit_ = checked_limit(graph_, *options.max_iterations);
    const auto trace = [&](const GraphFunction& function) {
      return trace_subgraph(graph_, chained({index_type()}, types_of(initial)), [&](const Variables& arguments) {
        const LoopIndexScope draws(graph_, [&] { return arguments.front(); });
        return function(rest_of(arguments, 1));
      });
    };
    test_ = trace([&](const Variables& carries) { return Variables{typed_condition(graph_, condition(carries))}; });
    const TensorType verdict = test_.subgraph.outputs().front().type();
    require_predicate(verdict, message("while_loop: the condition's result, {},", verdict));
    Closure step = trace([&](const Variables& carries) {
      ScanResult result = body(carries);
      result.carries = typed_like_carries(std::move(result.carries), carries);
      if (result.carries.size() != carries.size())
        fail("while_loop: the loop has {} carries, but its body gives {}", carries.size(), result.carries.size());
      return all_of(result);
    });
    steps_.body = std::move(step.subgraph);
    steps_.invariants = std::move(step.captures);
  }

  WhileResult add() const {
    const std::size_t carries = steps_.carries.size();
    const Variables results = (limit_.defined() ? limited_loop() : plain_loop()).add();
    WhileResult result{.carries = range_of(results, 0, carries),
                       .outputs = range_of(results, carries, results.size() - carries - 1),
                       .iterations = results.back()};
    if (!limit_.defined() && output_count(steps_.body) > carries) {
      Scan counted = steps_;
      counted.length = result.iterations;
      result.outputs = (options_.checkpoint ? counted.add_in_segments(options_.segment) : counted.add()).outputs;
    }
    return result;
  }

 private:
  While plain_loop() const {
    return {.graph = graph_,
            .condition = test_.subgraph,
            .body = with_outputs(steps_.body, range_of(Access::data(steps_.body).outputs, 0, steps_.carries.size())),
            .carries = steps_.carries,
            .body_invariants = steps_.invariants,
            .condition_invariants = test_.captures,
            .options = options_};
  }

  // Each output is one more carry, and each iteration writes one row of it.
  While limited_loop() const {
    const std::size_t carries = steps_.carries.size();
    const Variable limit = reshape(limit_, {});
    const auto test = [&](const Variables& current, const Variable& index) -> Variables {
      const auto holds = [&] {
        const Variables arguments = chained(chained({index}, range_of(current, 0, carries)), test_.captures);
        return as_scalar(test_.subgraph(graph_, arguments).front());
      };
      if (is_harmless(test_.subgraph)) return {logical_and(index < limit, holds())};
      return {cond(index < limit, holds, [&] { return graph_.constant(Tensor::scalar(false)); })};
    };
    const auto step = [&](const Variables& current, const Variable& index) {
      Variables next = all_of(steps_.step(range_of(current, 0, carries), {}, index));
      for (std::size_t i = carries; i < next.size(); ++i) next[i] = scatter(current[i], index, next[i]);
      return next;
    };
    const While header{.graph = graph_, .carries = chained(steps_.carries, empty_stacks()), .options = options_};
    return header.with_functions(test, step);
  }

  Variables empty_stacks() const {
    const TensorTypes rows = rest_of(types_of(steps_.body.outputs()), steps_.carries.size());
    Variables stacks;
    stacks.reserve(rows.size());
    for (const TensorType& row : rows)
      stacks.push_back(full(graph_, row.dtype, joined(graph_, limit_sizes(), row_sizes(row.shape, stacks.size())), 0));
    return stacks;
  }

  Integers limit_sizes() const { return literal(*options_.max_iterations) ? *options_.max_iterations : limit_; }

  Integers row_sizes(const Shape& row, std::size_t output) const {
    if (row.is_static()) return row;
    if (is_spelled_out(row)) return sizes_variable(Access::data(graph_).innermost(), row.dims(), steps_.operands());
    // A scan of no steps has the rows' sizes once they are known, and runs nothing.
    Scan none = steps_;
    none.length = 0;
    return sizes_between(none.add().outputs[output], 1);
  }

  Graph graph_;
  const WhileOptions& options_;
  // The body with its outputs, as a scan that has no length yet.
  Scan steps_;
  Closure test_;
  Variable limit_;
};

}  // namespace
}  // namespace ops

WhileResult while_loop(const std::function<Variable(const Variables& carries)>& condition, const WhileBody& body,
                       const Variables& initial, const WhileOptions& options, SourceLocation where) {
  if (initial.empty()) fail("while_loop: at least one carry is needed");
  if (has_numbers(initial)) {
    const auto step = [&](const Variables& carries, const Variables& /*slices*/, const Variable& /*index*/) {
      condition(carries);
      return body(carries).carries;
    };
    WhileResult result;
    ops::build_with_typed_carries(
        {.name = "while_loop", .initial = initial, .length = options.max_iterations, .step = step},
        [&](const Variables& typed) { result = while_loop(condition, body, typed, options, where); });
    return result;
  }
  GraphData& graph = Access::data(initial.front().graph());
  note_location(graph, where);
  Transaction transaction(graph);
  WhileResult result = ops::WhileBuilder(condition, body, initial, options).add();
  transaction.commit();
  return result;
}

Variables while_loop(const std::function<Variable(const Variables& carries)>& condition, const GraphFunction& body,
                     const Variables& initial, const WhileOptions& options, SourceLocation where) {
  const WhileBody step = [&](const Variables& carries) { return ScanResult{.carries = body(carries)}; };
  return while_loop(condition, step, initial, options, where).carries;
}

}  // namespace dodiff
