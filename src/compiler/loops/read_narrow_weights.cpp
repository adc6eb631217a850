#include "compiler/loops/read_narrow_weights.hpp"

#include <algorithm>

#include "base/lasting.hpp"
#include "base/sizes.hpp"
#include "compiler/loops/loops.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewriter.hpp"
#include "compiler/passes/shapes.hpp"
#include "compiler/sizes/symbol_scope.hpp"
#include "compiler/tuning.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builder.hpp"
#include "kernels/narrow/products.hpp"
#include "ops/control/branches.hpp"
#include "ops/support/narrow_weights.hpp"

namespace dodiff::compiler {
namespace {

using ops::NarrowWeights;

// x [..., depth] times the matrix in the other inputs.
const OpDef& narrow_matmul_op() {
  static const OpDef& op = *lasting(OpDef{
      .name = "narrow_matmul",
      .inputs = {2, 4},
      .attributes = ops::chained(ops::layout_attributes(), {{"transposed", false}, {"rounds", false}}),
      .traits = Trait::any_dtype | Trait::tiled | Trait::costly | Trait::infallible,
      .infer =
          [](const InferContext& node) {
            const Shape matrix{node.shape(1)[0], ops::layout_of(node).columns};
            return infer_op(builtin::matmul.name(), {node.type(0), {float32, matrix}},
                            {{"transpose_b", node.attribute("transposed")}});
          },
      .map_axis = [](const AxisContext& node) -> std::optional<AxisMap> {
        if (node.input() != 0 || node.axis() == node.shape(0).rank() - 1) return std::nullopt;
        AxisMap map{Sizes(node.input_count(), AxisMap::kWhole), {node.axis()}};
        map.inputs[0] = node.axis();
        return map;
      },
      .multiply_adds =
          [](const InferContext& node, std::span<const TensorType> outputs) {
            return static_cast<double>(outputs[0].shape.element_count().size()) *
                   static_cast<double>(node.shape(0)[-1].size());
          },
      .kernel =
          [](const KernelContext& node) {
            const Sizes sizes = node.sizes(0);
            return kernels::narrow_matmul_kernel({.rows = product(sizes) / sizes.back(),
                                                  .matrix = ops::stored_matrix(node, 1),
                                                  .transposed = node.attribute<bool>("transposed"),
                                                  .rounds = node.attribute<bool>("rounds")});
          },
  });
  return op;
}

bool has_at_least(const TensorType& type, std::int64_t elements) {
  return type.shape.is_static() && type.shape.rank() == 2 && type.shape.element_count().size() >= elements;
}

// Returns the narrow weights behind a matrix, if a plan would otherwise have to widen them.
std::optional<NarrowWeights> widened_weights(const Variable& matrix, std::int64_t fewest_elements) {
  if (!has_at_least(Access::data(matrix).facts.type, fewest_elements)) return std::nullopt;
  std::optional<NarrowWeights> weights = ops::narrow_weights_of(matrix);
  return weights && weights->stored.dtype() != float32 ? weights : std::nullopt;
}

// With the weights on the left, it computes the transpose of the result.
Variable multiply_narrow(Rewriter& rewriter, const NodeData& node, const Variables& operands, std::size_t side) {
  const Variable& matrix = operands[side];
  Variable x = operands[1 - side];
  if (!has_at_least(Access::data(matrix).facts.type, tuning::kFewestNarrowElements) || !x.shape().has_rank()) return {};
  std::optional<NarrowWeights> weights = ops::narrow_weights_of(matrix);
  if (!weights) return {};
  const auto is_turned = [&](std::size_t input) {
    return node.context().attribute<bool>(input == 0 ? "transpose_a" : "transpose_b") != (side == 0);
  };
  const bool turns_x = x.rank() > 1 && is_turned(1 - side);
  const bool is_wide = weights->stored.dtype() == float32;
  if (is_wide || turns_x || side == 0) {
    if (!is_plannable(x.shape())) return {};
    const std::int64_t elements = matrix.shape().element_count().size();
    const std::int64_t depth = matrix.shape()[is_turned(side) ? 1 : 0].size();
    const std::int64_t rows = typical_count(x.shape()) / depth;
    if (is_wide && (rows > tuning::kMostStreamingRows || elements < tuning::kFewestStreamedElements)) return {};
    if (rows * (depth + elements / depth) > elements) return {};
  }
  weights->transposed = weights->transposed != is_turned(side);
  if (turns_x) x = move_axis(x, -1, -2);
  const Variable unrounded = ops::before_rounding(x, *weights);
  std::vector<Attribute> attributes;
  for (const auto& [name, value] : ops::attributes_of(weights->layout)) attributes.push_back(value);
  attributes.insert(attributes.end(), {weights->transposed, unrounded.defined()});
  const Variables inputs = ops::chained(Variables{unrounded.defined() ? unrounded : x}, weights->inputs());
  const Variable result = build_outputs(rewriter.target(), narrow_matmul_op(), inputs, attributes).front();
  return side == 0 && x.rank() > 1 ? move_axis(result, -1, -2) : result;
}

Variable gather_narrow(const NodeData& node, const Variables& operands) {
  const std::optional<NarrowWeights> weights = widened_weights(operands[0], tuning::kFewestNarrowElements);
  if (!weights || !operands[1].shape().has_rank() || node.context().attribute<std::int64_t>("batch_axes") != 0)
    return {};
  if (normalize_axis(node.context().attribute<std::int64_t>("axis"), 2) != 0 || weights->transposed) return {};
  return weights->rows(operands[1]);
}

// The widened weights among the operands of a subgraph's last inputs, if it does no elementwise work on them.
std::vector<std::optional<NarrowWeights>> weights_to_sink(const Subgraph& subgraph, const Variables& operands) {
  const SubgraphData& body = Access::data(subgraph);
  const std::size_t first = body.inputs.size() - operands.size();
  std::vector<std::optional<NarrowWeights>> all(operands.size());
  bool has_any = false;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const auto needs_all = [&](Id id) {
      const NodeData& node = body.graph->nodes[id];
      return node.op->has(Trait::elementwise) && std::ranges::count(node.inputs, body.inputs[first + i]) > 0;
    };
    all[i] = widened_weights(operands[i], tuning::kFewestStreamedElements);
    if (all[i] && std::ranges::any_of(body.order, needs_all)) all[i].reset();
    has_any = has_any || all[i].has_value();
  }
  if (!has_any) all.clear();
  return all;
}

// The subgraph, with the nodes that widen its weights inside it, where its own plan will remove them.
std::optional<Closure> with_weights_inside(const RepeatedBody& loop) {
  const auto weights = weights_to_sink(loop.subgraph, loop.invariants);
  if (weights.empty()) return std::nullopt;
  const SubgraphData& body = Access::data(loop.subgraph);
  return loop.rebuilt([&](BodyCopy& copy) {
    const Id* input = &body.inputs[body.inputs.size() - weights.size()];
    for (const std::optional<NarrowWeights>& matrix : weights) {
      if (matrix) copy.bind(*input, matrix->widened());
      ++input;
    }
    return copy.build(body.outputs);
  });
}

Variables branches_with_weights_inside(Rewriter& rewriter, const NodeData& node, const Variables& operands) {
  std::vector<Closure> branches;
  std::size_t first = 1;
  bool has_changed = false;
  for (const char* side : {"then", "else"}) {
    const auto& branch = node.context().attribute<Subgraph>(side);
    const Variables own = ops::range_of(operands, first, ops::input_count(branch));
    first += own.size();
    const std::optional<Closure> closure = with_weights_inside(
        {.graph = rewriter.graph(), .subgraph = branch, .invariants = own, .is_sure_to_run = false});
    branches.push_back(closure.value_or(Closure{.subgraph = branch, .captures = own}));
    has_changed = has_changed || closure.has_value();
  }
  return has_changed ? ops::add_cond(operands[0], branches[0], branches[1]) : Variables();
}

}  // namespace

bool read_narrow_weights(SubgraphData& function) {
  const GraphData& graph = *function.graph;
  const auto may_read_weights = [&](Id id) {
    const NodeData& node = graph.nodes[id];
    if (node.is_any_of(builtin::cast, builtin::dequantize)) {
      return has_at_least(graph.type(node.first_output), tuning::kFewestNarrowElements) &&
             size_of(graph.type(node.inputs[0]).dtype) < sizeof(float);
    }
    const auto is_large = [&](Id input) { return has_at_least(graph.type(input), tuning::kFewestStreamedElements); };
    return node.is(builtin::matmul) && std::ranges::any_of(node.operands(), is_large);
  };
  if (std::ranges::none_of(function.order, may_read_weights)) return false;
  const bool has_changed = rewrite(function, [](Rewriter& rewriter, const NodeData& node, const Variables& operands) {
    Variable result;
    if (node.is(builtin::cond)) return branches_with_weights_inside(rewriter, node, operands);
    if (node.is(builtin::gather) && !node.has_variable_attributes()) result = gather_narrow(node, operands);
    for (const std::size_t side : {1, 0}) {
      if (node.is(builtin::matmul) && !result.defined()) result = multiply_narrow(rewriter, node, operands, side);
    }
    return result.defined() ? Variables{result} : Variables();
  });
  if (has_changed) function = specialize(function);
  return rewrite_bodies(function, with_weights_inside) || has_changed;
}

}  // namespace dodiff::compiler
