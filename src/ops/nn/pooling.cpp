#include "dodiff/ops/pooling.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "kernels/pool/pool.hpp"
#include "kernels/pool/pool_windows.hpp"
#include "ops/nn/window_sparsity.hpp"
#include "ops/support/all_or_nothing.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/axis_maps.hpp"
#include "ops/support/shape_rules.hpp"
#include "ops/support/window_rules.hpp"

namespace dodiff {
namespace ops {
namespace {

constexpr Choice<PoolType, 3> kPoolType{"type", {"max", "avg", "pnorm"}};
// Where extract_windows puts the cells of each window.
constexpr std::int64_t kTapAxis = 1;

Shape windows_shape(const InferContext& op, std::size_t input) {
  Dims dims = pooled_shape(op, input).dims();
  dims.insert(dims.begin() + kTapAxis, Shape(op.dims("kernel")).element_count());
  return dims;
}

TensorTypes infer_pool(const InferContext& op) {
  const double p = op.attribute<double>("p");
  if (kPoolType.of(op) == PoolType::pnorm && (p <= 0 || !std::isfinite(p))) {
    fail("p is {}, but must be positive and finite", p);
  }
  return {{op.dtype(0), pooled_shape(op, 0)}};
}

kernels::Pooling pooling_of(const KernelContext& op) {
  return {.dtype = op.dtype(0),
          .window = window_over(op, 0),
          .type = kPoolType.of(op),
          .count_pads = op.attribute<bool>("count_pads"),
          .p = op.attribute<double>("p")};
}

// The attributes that place the windows.
Attributes pool_geometry(const OpContext& op) {
  Attributes attributes = op.attributes();
  for (const char* other : {"type", "count_pads", "p"}) attributes.erase(other);
  return attributes;
}

Variable pool_windows_of(const OpContext& op, const Variable& x) {
  return apply_op("extract_windows", {x}, pool_geometry(op));
}

// The first of a window's greatest cells is the one that is selected.
Variables decompose_max_pool_select(const BuildContext& op) {
  const Variable& x = op.input(0);
  const Variable cells = pool_windows_of(op, x);
  const Variable best = expand_dims(apply_op("pool", {x}, with(op.attributes(), {{"type", "max"}})), kTapAxis);
  const Variable present = pool_windows_of(op, ones_like(x)) > 0;
  const Variable tied = logical_and(present, logical_or(equal(cells, best), is_nan(cells)));
  const Variable first = logical_and(tied, equal(cumsum(cast(tied, float32), kTapAxis), 1));
  return {sum(where(first, pool_windows_of(op, op.input(1)), 0), kTapAxis)};
}

// The derivative of each window's p-norm by each of its cells.
Variable norm_slopes(const OpContext& op, const Variable& x) {
  const double p = op.attribute<double>("p");
  const Variable cells = pool_windows_of(op, x);
  const Variable norm = expand_dims(apply_op("pool", {x}, op.attributes()), kTapAxis);
  // Only an even power is smooth where one cell is zero.
  const bool even = std::fmod(p, 2) == 0;
  const Variable flat = equal(even ? norm : cells, 0);
  const Variable ratio = where(flat, 1, cells) / where(flat, 1, norm);
  return where(flat, 0, even ? pow(ratio, p - 1) : sign(ratio) * pow(abs(ratio), p - 1));
}

// pool_bp is linear in the pooled gradient, and only a p-norm's depends smoothly on x.
Gradients differentiate_pool_bp(const DiffContext& op) {
  const Variable& x = op.input(0);
  const PoolType type = kPoolType.of(op);
  if (type == PoolType::avg) return {{}, apply_op("pool", {op.gradient()}, op.attributes())};
  if (type == PoolType::max) return {{}, apply_op("max_pool_select", {x, op.gradient()}, pool_geometry(op))};
  const Variable cells = pool_windows_of(op, op.gradient());
  const Variable slopes = norm_slopes(op, x);
  Gradients gradients{{}, sum(chain(cells, slopes), kTapAxis)};
  if (op.wants(0)) {
    gradients[0] = op.backpropagate({slopes}, {x}, {chain(cells, expand_dims(op.input(1), kTapAxis))}).front();
  }
  return gradients;
}

}  // namespace

void add_pooling_ops(OpDefs& all) {
  const AttributeDef kernel{"kernel", AttributeKind::integers};
  const std::vector<AttributeDef> attributes =
      window_attributes({{"type", AttributeKind::text}, kernel, {"ceil", false}, {"count_pads", false}, {"p", 2.0}});

  all.push_back({
      .name = "pool",
      .summary = "The maximum, average or p-norm of each window over 1 to 3 spatial axes.",
      .onnx_name = "MaxPool",
      .tensorflow_name = "MaxPool",
      .other_onnx_names = {"AveragePool", "LpPool"},
      .other_tensorflow_names = {"AvgPool", "AvgPool3D", "MaxPool3D"},
      .samediff_names = {"SDCNN.avgPooling2d", "SDCNN.avgPooling3d", "SDCNN.maxPooling2d", "SDCNN.maxPooling3d"},
      .attributes = attributes,
      .traits = Trait::tiled,
      .infer = infer_pool,
      .doDiff = [](const DiffContext& op) -> Gradients {
        return {apply_op("pool_bp", {op.input(0), op.gradient()}, op.attributes())};
      },
      .batch = batch_merged,
      .permute = permute_channels,
      .map_axis = map_batch_axis,
      .sparsity = sparsity_of_pool,
      .kernel = [](const KernelContext& op) { return kernels::pool(pooling_of(op)); },
  });

  all.push_back({
      .name = "pool_bp",
      .summary = "The gradient of pool's input, from that input and the gradient of the result.",
      .inputs = 2,
      .attributes = attributes,
      .traits = Trait::tiled,
      .infer = [](const InferContext& op) -> TensorTypes {
        require_same_dtype(op, 0, 1);
        require_shape(op, 1, infer_pool(op).front().shape);
        return {op.type(0)};
      },
      .doDiff = differentiate_pool_bp,
      .batch = batch_merged,
      .permute = permute_channels,
      .map_axis = map_batch_axis,
      .sparsity = sparsity_of_pool_bp,
      .kernel = [](const KernelContext& op) { return kernels::pool_bp(pooling_of(op)); },
  });

  all.push_back({
      .name = "max_pool_select",
      .summary = "The second input's element at the place of each window's maximum of the first.",
      .inputs = 2,
      .attributes = window_attributes({kernel, {"ceil", false}}),
      .traits = Trait::tiled,
      .infer = [](const InferContext& op) -> TensorTypes {
        require_same_dtype(op, 0, 1);
        require_shape(op, 1, op.shape(0));
        return {{op.dtype(0), pooled_shape(op, 0)}};
      },
      .doDiff = [](const DiffContext& op) -> Gradients {
        return {{}, apply_op("pool_bp", {op.input(0), op.gradient()}, with(op.attributes(), {{"type", "max"}}))};
      },
      .batch = batch_merged,
      .permute = permute_channels,
      .map_axis = map_batch_axis,
      .decompose = decompose_max_pool_select,
      .kernel = [](const KernelContext& op) { return kernels::max_pool_select(op.dtype(0), window_over(op, 0)); },
  });

  all.push_back({
      .name = "extract_windows",
      .summary = "The cells of each of pool's windows, along a new axis 1, with zeros for padding.",
      .attributes = window_attributes({kernel, {"ceil", false}}),
      .traits = Trait::moves_elements,
      .infer = [](const InferContext& op) -> TensorTypes { return {{op.dtype(0), windows_shape(op, 0)}}; },
      .doDiff = [](const DiffContext& op) -> Gradients {
        return {apply_op("fold_windows", {op.gradient(), op.input(0)}, pool_geometry(op))};
      },
      .batch = batch_merged,
      .kernel = [](const KernelContext& op) { return kernels::extract_windows(op.dtype(0), window_over(op, 0)); },
  });

  all.push_back({
      .name = "fold_windows",
      .summary = "Adds the cells that extract_windows gives back into zeros shaped like the second input.",
      .inputs = 2,
      .attributes = window_attributes({kernel, {"ceil", false}}),
      .infer = [](const InferContext& op) -> TensorTypes {
        require_same_dtype(op, 0, 1);
        require_shape(op, 0, windows_shape(op, 1));
        return {op.type(1)};
      },
      .doDiff = [](const DiffContext& op) -> Gradients { return {pool_windows_of(op, op.gradient())}; },
      .batch = batch_merged,
      .sparsity = sparsity_of_fold_windows,
      .kernel = [](const KernelContext& op) { return kernels::fold_windows(op.dtype(0), window_over(op, 1)); },
  });
}

}  // namespace ops

Variable pool(const Input& x, PoolType type, const Integers& kernel, const PoolOptions& options) {
  if (type == PoolType::max && is_integer(x.dtype())) {
    return ops::all_or_nothing("max_pool", x.graph(),
                               [&] { return cast(pool(ops::as_exact_reals(x), type, kernel, options), x.dtype()); });
  }
  return apply_op("pool", {x},
                  {ops::kPoolType.set(type),
                   {"kernel", kernel},
                   {"strides", options.strides},
                   {"dilations", options.dilations},
                   {"pads", options.pads},
                   {"same", options.same},
                   {"ceil", options.ceil},
                   {"count_pads", options.count_pads},
                   {"p", options.p},
                   {"channels_last", options.channels_last}});
}

Variable max_pool(const Input& x, const Integers& kernel, const PoolOptions& options) {
  return pool(x, PoolType::max, kernel, options);
}

Variable avg_pool(const Input& x, const Integers& kernel, const PoolOptions& options) {
  return pool(x, PoolType::avg, kernel, options);
}

}  // namespace dodiff
