#include "kernels/attention/rotary.hpp"

#include <algorithm>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/attention.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "ops/support/half_precision.hpp"
#include "ops/support/size.hpp"

namespace dodiff {
namespace ops {
namespace {

TensorTypes infer_rotary(const InferContext& op) {
  require_floating(op, 0);
  Shape leading;
  for (std::size_t input = 0; input < op.input_count(); ++input) {
    require_same_dtype(op, 0, input);
    Dims dims = op.shape(input).dims();
    if (dims.empty()) fail("{} must have an axis of features", op.describe(input));
    dims.pop_back();
    leading = broadcast(leading, dims);
  }
  const Dim features = op.shape(0)[-1];
  const Dim width = op.shape(1)[-1];
  if (features.is_static() && features.size() % 2 != 0) fail("{} must have an even number of features", op.describe(0));
  if (provably_different(width, op.shape(2)[-1]))
    fail("{} and {} differ in their last size", op.describe(1), op.describe(2));
  if (features.is_static() && width.is_static() && width != features && width * 2 != features) {
    fail("{} must have an element for each feature of {}, or for each pair", op.describe(1), op.describe(0));
  }
  Dims dims = leading.dims();
  dims.push_back(features);
  return {{op.dtype(0), dims}};
}

// The two members of a pair lie along an axis of their own, on which a table with an element for each pair is
// broadcast.
Variable rotated(const OpContext& op, const Variables& inputs) {
  const bool interleaved = op.attribute<bool>("interleaved");
  const std::int64_t axis = interleaved ? -1 : -2;
  const Size count = Size(inputs[0], -1) / 2;
  const auto in_pairs = [&](const Variable& x) {
    const Size members = greatest(Size(x, -1) / greatest(count, 1), 1);
    return reshaped(widened(x),
                    axis_sizes(x, 0, -1) | (interleaved ? SizeList{count, members} : SizeList{members, count}));
  };
  const Variable x = in_pairs(inputs[0]);
  const Variable signs =
      x.graph().constant(Tensor(interleaved ? Sizes{2} : Sizes{2, 1}, std::vector{-1.0, 1.0}).cast(x.dtype()));
  const Variable sines = in_pairs(inputs[2]) * signs;
  const auto times = [&](const Variable& a, const Variable& b) {
    return op.attribute<bool>("chained") ? chain(a, b) : a * b;
  };
  const Variable y = times(x, in_pairs(inputs[1])) +
                     (op.attribute<bool>("transposed") ? flip(times(x, sines), axis) : times(flip(x, axis), sines));
  SizeList sizes = axis_sizes(y);
  sizes.erase(sizes.end() - 2, sizes.end());
  return cast(reshaped(y, sizes | SizeList{Size(inputs[0], -1)}), inputs[0].dtype());
}

Gradients differentiate_rotary(const DiffContext& op) {
  Gradients gradients{
      apply_op("rotary_embedding", {op.gradient(), op.input(1), op.input(2)},
               with(op.attributes(), {{"transposed", !op.attribute<bool>("transposed")}, {"chained", true}}))};
  if (!op.wants(1) && !op.wants(2)) return {gradients[0], Variable(), Variable()};
  // One variable may be given as several inputs.
  const Variables tables{identity(op.input(1)), identity(op.input(2))};
  const Gradients of_tables =
      op.backpropagate({rotated(op, {op.input(0), tables[0], tables[1]})}, tables, {op.gradient()});
  gradients.insert(gradients.end(), of_tables.begin(), of_tables.end());
  return gradients;
}

std::vector<Batched> batch_rotary(const BatchContext& op) {
  int rank = 0;
  for (std::size_t i = 0; i < op.inputs().size(); ++i) {
    if (!op.input(i).shape().has_rank()) return {};
    rank = std::max(rank, op.input(i).rank() - (op.batched(i) ? 1 : 0));
  }
  return {apply_op("rotary_embedding",
                   {aligned_input(op, 0, rank), aligned_input(op, 1, rank), aligned_input(op, 2, rank)},
                   op.attributes())};
}

Kernel rotary_kernel(const KernelContext& op) {
  const Sizes sizes = op.output_sizes();
  const auto strides = [&](std::size_t input) {
    return broadcast_strides(op.sizes(input), op.strides(input), sizes.size());
  };
  return kernels::rotary({.dtype = op.dtype(0),
                          .sizes = sizes,
                          .strides = {strides(0), strides(1), strides(2)},
                          .by_pair = op.shape(1)[-1] != op.shape(0)[-1],
                          .interleaved = op.attribute<bool>("interleaved"),
                          .transposed = op.attribute<bool>("transposed"),
                          .chained = op.attribute<bool>("chained")});
}

}  // namespace

void add_rotary_ops(OpDefs& all) {
  all.push_back({
      .name = "rotary_embedding",
      .summary = "Rotates pairs of features, from (x, cosines, sines). Its gradient is `transposed`, and `chained`: it "
                 "multiplies as `chain` does.",
      .onnx_name = "RotaryEmbedding",
      .inputs = 3,
      .attributes = {{"interleaved", false}, {"transposed", false}, {"chained", false}},
      .traits = Trait::strided | Trait::infallible,
      .infer = infer_rotary,
      .doDiff = differentiate_rotary,
      .batch = batch_rotary,
      .map_axis =
          [](const AxisContext& op) {
            return op.axis() < op.shape(op.input()).rank() - 1 ? std::optional(op.broadcasting()) : std::nullopt;
          },
      .decompose = [](const BuildContext& op) -> Variables { return {rotated(op, op.inputs())}; },
      .kernel = rotary_kernel,
  });
}

}  // namespace ops

Variable rotary_embedding(const Input& x, const Input& cosines, const Input& sines, const RotaryOptions& options) {
  return apply_op("rotary_embedding", {x, cosines, sines}, {{"interleaved", options.interleaved}});
}

}  // namespace dodiff
