#include <algorithm>

#include "base/lasting.hpp"
#include "base/sizes.hpp"
#include "compiler/passes/convolutions.hpp"
#include "compiler/passes/rectifiers.hpp"
#include "compiler/passes/rewriter.hpp"
#include "compiler/sizes/symbol_scope.hpp"
#include "compiler/tuning.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builder.hpp"
#include "graph/traversal.hpp"
#include "kernels/normalize/batch_norm.hpp"
#include "ops/support/axis_maps.hpp"
#include "ops/support/half_precision.hpp"

// In a plan, batch norm in training is the six kernels of kernels/normalize/batch_norm.hpp. Those that pass over the
// images can join the convolutions around them in a shard of the batch.
namespace dodiff::compiler {
namespace {

using kernels::Rectifier;

// With fewer channels, most lanes of the kernels' vectors would be idle.
constexpr std::int64_t kFewestNormChannels = 8;

// Without "by_sample", the whole batch counts as one sample.
Dim samples_of(const InferContext& op) { return op.attribute<bool>("by_sample") ? op.shape(0)[0] : Dim(1); }

// Describes the batch norm of the op's first input, which is an image.
kernels::BatchNorm norm_problem(const KernelContext& op, std::int64_t samples, Rectifier rectifier = Rectifier::none) {
  const std::int64_t channels = op.shape(0)[-1].size();
  return {op.dtype(0), samples, op.shape(0).element_count().size() / (samples * channels), channels, rectifier};
}

// The first `kImages` inputs and the result are cut along the batch.
template <std::size_t kImages>
std::optional<AxisMap> map_norm_images(const AxisContext& op) {
  Sizes inputs(op.input_count(), AxisMap::kWhole);
  std::fill_n(inputs.begin(), kImages, 0);
  return ops::if_batch_axis(op, {inputs, {0}});
}

template <std::size_t kImages>
std::optional<AxisMap> map_norm_sums(const AxisContext& op) {
  return op.attribute<bool>("by_sample") ? map_norm_images<kImages>(op) : std::nullopt;
}

// An op that can apply a rectifier has that as its first attribute.
struct NormOps {
  OpDef moments{
      .name = "sample_moments",
      .attributes = {{"by_sample", false}},
      .traits = Trait::infallible,
      .infer = [](const InferContext& op) -> TensorTypes {
        return {{float64, {samples_of(op), kernels::kMomentRows, op.shape(0)[-1]}}};
      },
      .map_axis = map_norm_sums<1>,
      .kernel =
          [](const KernelContext& op) { return kernels::sample_moments(norm_problem(op, samples_of(op).size())); },
  };
  OpDef factors{
      .name = "batch_factors",
      .inputs = 4,
      .outputs = 4,
      .attributes = {{"epsilon", 0.0}},
      .traits = Trait::infallible,
      .infer = [](const InferContext& op) -> TensorTypes {
        const TensorType vector{op.dtype(0), {op.shape(0)[-1]}};
        return {{op.dtype(0), {std::int64_t{kernels::kForwardFactors}, op.shape(0)[-1]}}, vector, vector, vector};
      },
      .kernel =
          [](const KernelContext& op) {
            return kernels::batch_factors(norm_problem(op, op.shape(1)[0].size()), op.attribute<double>("epsilon"));
          },
  };
  OpDef normalize{
      .name = "batch_normalize",
      .inputs = 2,
      .attributes = {{"rectifier", 0}},
      .traits = Trait::infallible | Trait::tiled | Trait::in_place,
      .infer = same_as_input,
      .map_axis = map_norm_images<1>,
      .kernel = [](const KernelContext& op) { return kernels::batch_normalize(norm_problem(op, 1, rectifier_of(op))); },
  };
  OpDef gradient_sums{
      .name = "sample_gradient_sums",
      .inputs = 3,
      .attributes = {{"rectifier", 0}, {"by_sample", false}},
      .traits = Trait::infallible,
      .infer = [](const InferContext& op) -> TensorTypes {
        return {{float64, {samples_of(op), kernels::kGradientSumRows, op.shape(0)[-1]}}};
      },
      .map_axis = map_norm_sums<2>,
      .kernel =
          [](const KernelContext& op) {
            return kernels::sample_gradient_sums(norm_problem(op, samples_of(op).size(), rectifier_of(op)));
          },
  };
  // It reads only the shape of its last input, x.
  OpDef gradient_factors{
      .name = "batch_gradient_factors",
      .inputs = 3,
      .outputs = 3,
      .traits = Trait::infallible,
      .infer = [](const InferContext& op) -> TensorTypes {
        const TensorType vector{op.dtype(1), {op.shape(0)[-1]}};
        return {{op.dtype(1), {std::int64_t{kernels::kBackwardFactors}, op.shape(0)[-1]}}, vector, vector};
      },
      .kernel =
          [](const KernelContext& op) {
            const Sizes sums = op.sizes(0);
            const std::int64_t positions = op.shape(2).element_count().size() / (sums.front() * sums.back());
            return kernels::batch_gradient_factors({op.dtype(1), sums.front(), positions, sums.back()});
          },
  };
  OpDef normalize_bp{
      .name = "batch_normalize_bp",
      .inputs = 4,
      .attributes = {{"rectifier", 0}},
      .traits = Trait::infallible | Trait::tiled | Trait::in_place,
      .infer = same_as_input,
      .map_axis = map_norm_images<2>,
      .kernel =
          [](const KernelContext& op) { return kernels::batch_normalize_bp(norm_problem(op, 1, rectifier_of(op))); },
  };
};

const NormOps& norm_ops() {
  static const NormOps& ops = *lasting(NormOps());
  return ops;
}

// The node of batch_normalize that computes a variable, unless it has a rectifier already.
const NodeData* plain_normalization(const GraphData& graph, Id variable) {
  const NodeData* node = graph.producer(variable);
  return node != nullptr && node->op == &norm_ops().normalize && rectifier_of(node->context()) == Rectifier::none
             ? node
             : nullptr;
}

// The rectifier whose backward op makes a backward node's gradient, if it follows the same batch norm.
Rectifier rectifier_before(const GraphData& graph, const NodeData& node) {
  if (node.op != &norm_ops().gradient_sums && node.op != &norm_ops().normalize_bp) return Rectifier::none;
  const NodeData* backward = graph.producer(node.inputs[0]);
  const Rectifier rectifier = as_rectifier(backward, true);
  if (rectifier == Rectifier::none || rectifier_of(node.context()) != Rectifier::none) return Rectifier::none;
  const NodeData* forward = graph.producer(backward->inputs[0]);
  if (as_rectifier(forward) != rectifier) return Rectifier::none;
  const NodeData* norm = plain_normalization(graph, forward->inputs[0]);
  return norm != nullptr && norm->inputs[0] == node.inputs[1] && norm->inputs[1] == node.inputs[2] ? rectifier
                                                                                                   : Rectifier::none;
}

}  // namespace

Variables lower_batch_norm(const GraphData& graph, const NodeData& node, const Variables& operands, bool convolves) {
  const bool is_backward = node.is(builtin::batch_norm_training_bp);
  if ((!is_backward && !node.is(builtin::batch_norm_training)) || node.has_variable_attributes()) return {};
  const OpContext op = node.context();
  const auto axis = op.attribute<std::int64_t>("axis");
  const Shape shape = operands[0].shape();
  if (!shape[axis].is_static() || shape[axis].size() < kFewestNormChannels || typical_count(shape) == 0) return {};
  if (!convolves && axis != -1 && axis != shape.rank() - 1) return {};
  GraphData& target = Access::graph_of(operands[0]);
  const auto add = [&](const OpDef& record, const Variables& inputs, std::vector<Attribute> attributes) {
    return build_outputs(target, record, inputs, std::move(attributes));
  };
  const NormOps& ops = norm_ops();
  const Variables inputs = ops::widened(operands);
  const Variable x = move_axis(inputs[0], axis, -1);
  const bool by_sample = x.rank() > 2 && typical_count(shape) >= typical(x.shape()[0]) * shape[axis].size() *
                                                                     tuning::kFewestSamplePositions;
  const Variables factors = add(ops.factors, {x, add(ops.moments, {x}, {by_sample})[0], inputs[1], inputs[2]},
                                {op.attribute<double>("epsilon")});
  Variables results;
  if (is_backward) {
    const Variable gradient = move_axis(inputs[3], axis, -1);
    const Variable sums = add(ops.gradient_sums, {gradient, x, factors[0]}, {0, by_sample})[0];
    results = add(ops.gradient_factors, {sums, factors[0], x}, {});
    results[0] = add(ops.normalize_bp, {gradient, x, factors[0], results[0]}, {0})[0];
  } else {
    const auto momentum = op.attribute<double>("momentum");
    results = {add(ops.normalize, {x, factors[0]}, {0})[0],
               chain(inputs[3], 1 - momentum) + chain(factors[1], momentum),
               chain(inputs[4], 1 - momentum) + chain(factors[op.attribute<bool>("unbiased") ? 3 : 2], momentum)};
  }
  results[0] = move_axis(results[0], -1, axis);
  for (Id i = 0; i < node.output_count; ++i) results[i] = cast(results[i], graph.type(node.first_output + i).dtype);
  return results;
}

// The backward kernels work the rectifier's slope out from x, which they read anyway.
bool rectify_batch_norms(SubgraphData& function) {
  const std::shared_ptr<const GraphData> graph = function.graph;
  const auto normalizes = [&](Id node) { return graph->nodes[node].op == &norm_ops().normalize; };
  if (std::ranges::none_of(function.order, normalizes)) return false;
  const std::vector<std::uint32_t> reads = count_reads(function);
  return rewrite(function, [&](Rewriter& rewriter, const NodeData& node, const Variables& operands) -> Variables {
    if (const Rectifier rectifier = as_rectifier(&node); rectifier != Rectifier::none) {
      const NodeData* norm = plain_normalization(*graph, node.inputs[0]);
      if (norm == nullptr || reads[node.inputs[0]] > 1) return {};
      return build_outputs(rewriter.target(), *norm->op, rewriter[norm->operands()],
                           {static_cast<std::int64_t>(rectifier)});
    }
    const Rectifier rectifier = rectifier_before(*graph, node);
    if (rectifier == Rectifier::none) return {};
    Variables inputs = operands;
    inputs[0] = rewriter[graph->producer(node.inputs[0])->inputs[1]];
    if (inputs[0].shape() != operands[0].shape()) return {};
    std::vector<Attribute> attributes = node.attributes;
    attributes[0] = static_cast<std::int64_t>(rectifier);
    return build_outputs(rewriter.target(), *node.op, inputs, std::move(attributes));
  });
}

}  // namespace dodiff::compiler
