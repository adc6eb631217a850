#include "compiler/loops/loops.hpp"

#include <algorithm>

#include "compiler/passes/passes.hpp"
#include "compiler/sizes/symbol_scope.hpp"
#include "compiler/tuning.hpp"
#include "graph/traversal.hpp"

namespace dodiff::compiler {

using ops::chained;

bool uses_op(const SubgraphData& function, const BuiltinOp& op) {
  return std::ranges::any_of(function.order, [&](Id node) { return function.graph->nodes[node].is(op); });
}

bool is_plain(const GraphData& graph, const NodeData& node) {
  const auto is_told = [&](Id output) { return is_plannable(graph.type(output).shape); };
  if (node.op->has(Trait::has_effect)) return false;
  return !node.has_subgraph() && !waits_for_data(graph, node) && std::ranges::all_of(node.outputs(), is_told);
}

bool is_unrolled_product(const GraphData& graph, const NodeData& node, double most) {
  const auto is_tiny = [&](Id variable) {
    const Shape& shape = graph.type(variable).shape;
    return shape.is_static() && shape.element_count().size() <= tuning::kMostUnrolledElements;
  };
  const NodeView view(graph, node);
  return std::ranges::all_of(node.inputs, is_tiny) && is_tiny(node.first_output) &&
         node.op->multiply_adds(view.context(), view.outputs()) <= most;
}

bool is_small_projection(const GraphData& graph, const NodeData& node, const ops::Mask& varies) {
  if (!node.is(builtin::matmul) || node.context().attribute<bool>("transpose_a") ||
      is_unrolled_product(graph, node, tuning::kMostProductsLeftInLoop)) {
    return false;
  }
  const Shape& rows = graph.type(node.inputs[0]).shape;
  return varies[node.inputs[0]] && !varies[node.inputs[1]] && graph.type(node.inputs[1]).shape.rank() == 2 &&
         typical_count(rows) <= tuning::kMostProjectionRows * typical(rows[-1]);
}

Dim length_of(const ops::Scan& loop) {
  if (!loop.sequences.empty()) return loop.sequences.front().shape()[0];
  return loop.length.kind() == AttributeKind::dims ? loop.length.as<Dims>().front() : loop.length.as<Sizes>().front();
}

std::int64_t steps_of(const ops::Scan& loop) {
  const Dim length = length_of(loop);
  return assume_at_least(length, kLeastSymbolicSize) ? std::max(typical(length), kLeastSymbolicSize) : length.size();
}

BodyCopy::BodyCopy(const Subgraph& body, const Graph& graph, const Variables& arguments)
    : Replay(*Access::data(body).graph, Access::data(graph), !Access::data(graph).innermost().anonymous) {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].defined()) bind(Access::data(body).inputs[i], arguments[i]);
  }
}

Variables BodyCopy::build(std::span<const Id> originals) {
  for (const Id node : nodes_needed(source(), originals, [&](Id variable) { return is_bound(variable); }))
    copy_node(node);
  return (*this)[originals];
}

bool rewrite_scans(SubgraphData& function, const std::function<Variables(const ops::Scan&)>& rule) {
  if (!uses_op(function, builtin::scan)) return false;
  return rewrite(function, [&](Rewriter& rewriter, const NodeData& node, const Variables& operands) -> Variables {
    if (!node.is(builtin::scan)) return {};
    const ops::Scan loop = ops::Scan::of({node.context(), rewriter.graph(), operands});
    return steps_of(loop) > 0 ? rule(loop) : Variables();
  });
}

ops::Mask RepeatedBody::varying() const {
  const SubgraphData& body = Access::data(subgraph);
  ops::Mask inputs(body.inputs.size() - invariants.size(), true);
  inputs.resize(body.inputs.size());
  return ops::reached_from(body, inputs, ops::Flow::anything);
}

BodyCopy RepeatedBody::outside() const {
  return {subgraph, graph, chained(Variables(ops::input_count(subgraph) - invariants.size()), invariants)};
}

Closure RepeatedBody::rebuilt(const std::function<Variables(BodyCopy&)>& function) const {
  const TensorTypes types = ops::types_of(subgraph.inputs());
  return trace_subgraph(graph, ops::range_of(types, 0, types.size() - invariants.size()),
                        [&](const Variables& arguments) {
                          BodyCopy copy(subgraph, graph, chained(arguments, invariants));
                          return function(copy);
                        });
}

RepeatedBody body_of(const ops::Scan& loop) {
  return {.graph = loop.graph, .subgraph = loop.body, .invariants = loop.invariants, .is_sure_to_run = true};
}

bool rewrite_bodies(SubgraphData& function, const std::function<std::optional<Closure>(const RepeatedBody&)>& rule) {
  if (!uses_op(function, builtin::scan) && !uses_op(function, builtin::while_loop)) return false;
  return rewrite(function, [&](Rewriter& rewriter, const NodeData& node, const Variables& operands) -> Variables {
    const auto replace = [&](Subgraph& body, Variables& invariants, bool is_sure_to_run) {
      const std::optional<Closure> closure = rule(
          {.graph = rewriter.graph(), .subgraph = body, .invariants = invariants, .is_sure_to_run = is_sure_to_run});
      if (closure) {
        body = closure->subgraph;
        invariants = closure->captures;
      }
      return closure.has_value();
    };
    if (node.is(builtin::scan)) {
      ops::Scan loop = ops::Scan::of({node.context(), rewriter.graph(), operands});
      return steps_of(loop) > 1 && replace(loop.body, loop.invariants, true) ? ops::all_of(loop.add()) : Variables();
    }
    if (!node.is(builtin::while_loop)) return {};
    ops::While loop = ops::While::of({node.context(), rewriter.graph(), operands});
    const bool has_new_condition = replace(loop.condition, loop.condition_invariants, true);
    return replace(loop.body, loop.body_invariants, false) || has_new_condition ? loop.add() : Variables();
  });
}

}  // namespace dodiff::compiler
