#include <algorithm>

#include "base/size_symbols.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/graph_data.hpp"
#include "ops/support/shape_rules.hpp"

// Transposing, broadcasting, and undoing a broadcast.
namespace dodiff {
namespace ops {
namespace {

std::optional<AxisMap> map_transpose(const AxisContext& op) {
  const int rank = op.shape(0).rank();
  const auto& axes = op.attribute<Sizes>("axes");
  return AxisMap{{op.axis()},
                 {axes.empty() ? rank - 1 - op.axis() : inverse_permutation(normalize_axes(axes, rank))[op.axis()]}};
}

std::optional<AxisMap> map_broadcast(const AxisContext& op) {
  AxisMap map = op.broadcasting();
  map.shape_attribute = "shape";
  return map;
}

Sizes permutation(const Sizes& axes, int rank) {
  if (axes.empty()) {
    Sizes reversed = iota(rank);
    std::ranges::reverse(reversed);
    return reversed;
  }
  if (std::ssize(axes) != rank) fail("the axes {} are not a permutation of {} axes", axes, rank);
  return normalize_axes(axes, rank);
}

TensorTypes infer_transpose(const InferContext& op) {
  const Shape& shape = op.shape(0);
  const std::optional<std::int64_t> length = length_of(op.attribute("axes"));
  if (!shape.has_rank() && length > 0) {
    return {{.dtype = op.dtype(0), .shape = unknown_dims(op.dims("axes").size())}};
  }
  const std::optional<Sizes> axes = length ? known_integers(op, "axes") : std::nullopt;
  if (!axes) return {{.dtype = op.dtype(0), .shape = unknown_dims(shape.dims().size())}};
  return {{.dtype = op.dtype(0), .shape = permuted(shape.dims(), permutation(*axes, shape.rank()))}};
}

Integers inverse_axes(const Graph& graph, const Integers& axes) {
  if (const std::optional<Sizes> known = literal(axes)) {
    return inverse_permutation(normalize_axes(*known, static_cast<int>(known->size())));
  }
  // For each place, the sum picks out the one position of `axes` that names it.
  const Variable given = as_variable(graph, axes);
  const Variable rank = shape_of(given);
  const Variable places = arange(graph, rank);
  const Variable named = apply_op("equal", {expand_dims(apply_op("mod", {given, rank}), 1), places});
  return apply_op("sum", {apply_operands("where", {named, expand_dims(places, 1), 0})}, {{"axes", 0}});
}

std::vector<Batched> batch_transpose(const BatchContext& op) {
  const Variable& x = op.input(0);
  Integers axes = op.attribute("axes");
  const std::optional<std::int64_t> length = length_of(axes);
  if (!length || (length == 0 && !x.shape().has_rank())) return {};
  if (length == 0) axes = permutation({}, x.rank() - 1);
  return {transpose(x, joined(op.graph(), 0, axes_behind_batch(op.graph(), axes)))};
}

// Whether `small` may broadcast to `large`, and no further.
bool may_broadcast(const Shape& small, const Shape& large) {
  if (!small.has_rank() || !large.has_rank()) return true;
  if (small.rank() > large.rank()) return false;
  for (int axis = -small.rank(); axis < 0; ++axis) {
    if (provably_different(small[axis], 1) && provably_different(small[axis], large[axis])) return false;
  }
  return true;
}

TensorTypes infer_broadcast_to(const InferContext& op) {
  const Shape& input = op.shape(0);
  const Shape shape = shape_attribute(op, "shape");
  if (!may_broadcast(input, shape)) fail("cannot broadcast {} to {}", op.describe(0), shape);
  Dims dims = shape.dims();
  for (int axis = input.has_rank() ? -input.rank() : 0; axis < 0; ++axis) {
    if (shape[axis].is_unknown() && provably_different(input[axis], 1)) dims.end()[axis] = input[axis];
  }
  return {{.dtype = op.dtype(0), .shape = std::move(dims)}};
}

std::vector<Batched> batch_broadcast_to(const BatchContext& op) {
  const Attribute& shape = op.attribute("shape");
  const std::optional<std::int64_t> rank = length_of(shape);
  if (!rank || !op.input(0).shape().has_rank()) return {};
  return {broadcast_to(aligned_input(op, 0, static_cast<int>(*rank)), op.with_batch(shape))};
}

TensorTypes infer_sum_to(const InferContext& op) {
  require_numeric(op, 0);
  Shape shape = shape_attribute(op, "shape");
  if (!may_broadcast(shape, op.shape(0))) fail("cannot sum {} down to {}", op.describe(0), shape);
  return {{.dtype = op.dtype(0), .shape = std::move(shape)}};
}

std::vector<Batched> batch_sum_to(const BatchContext& op) {
  const Variable& x = op.input(0);
  const Attribute& shape = op.attribute("shape");
  const std::optional<std::int64_t> rank = length_of(shape);
  if (!rank || !x.shape().has_rank()) return {};
  const std::int64_t dropped = x.rank() - 1 - *rank;
  if (dropped < 0) return {};
  if (dropped == 0) return {sum_to(x, op.with_batch(shape))};
  const Integers aligned = joined(op.graph(), Sizes(static_cast<std::size_t>(dropped), 1), shape);
  return {squeeze(sum_to(x, op.with_batch(aligned)), behind_batch(iota(dropped)))};
}

Variables decompose_sum_to(const BuildContext& op) {
  const Variable& x = op.input(0);
  const Dims from = x.shape().dims();
  const Attribute& shape = op.attribute("shape");
  const Dims to = shape.kind() == AttributeKind::variable
                      ? Access::data(shape.as<Variable>()).facts.contents.value_or(unknown_dims(1))
                      : Shape(shape.as<Sizes>()).dims();
  if (!is_plannable(Shape(from)) || !is_plannable(Shape(to))) throw NotYetKnown("the axes to sum depend on the sizes");
  if (from == to) return {identity(x)};
  const std::size_t dropped = from.size() - to.size();
  Sizes axes;
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] != 1 && (axis < dropped || to[axis - dropped] == 1)) axes.push_back(static_cast<std::int64_t>(axis));
  }
  if (axes.empty()) return {reshape(x, to)};
  const Variable total = apply_op("sum", {x}, {{"axes", axes}, {"keep_dims", dropped == 0}});
  return {total.shape() == Shape(to) ? total : reshape(total, to)};
}

}  // namespace

void add_rearrange_ops(OpDefs& ops) {
  ops.push_back({
      .name = "transpose",
      .summary = "The result's axis i is the input's axis axes[i]; by default the axes are reversed.",
      .onnx_name = "Transpose",
      .tensorflow_name = "Transpose",
      .samediff_names = {"SDBaseOps.transpose", "SDBaseOps.permute"},
      .attributes = {{"axes", Sizes{}}},
      .traits = Trait::any_dtype | Trait::linear,
      .infer = infer_transpose,
      .doDiff = [](const DiffContext& op) -> Gradients {
        return {transpose(op.gradient(), inverse_axes(op.graph(), op.attribute("axes")))};
      },
      .batch = batch_transpose,
      .map_axis = map_transpose,
      .view = [](const KernelContext& op, const Layout& input) -> std::optional<Layout> {
        const Sizes axes = permutation(op.attribute<Sizes>("axes"), op.shape(0).rank());
        return Layout{.strides = permuted(input.strides, axes), .offset = input.offset};
      },
  });
  ops.push_back({
      .name = "broadcast_to",
      .summary = "Repeats the input along new leading axes and along axes of size 1.",
      .onnx_name = "Expand",
      .tensorflow_name = "BroadcastTo",
      .attributes = {{"shape", AttributeKind::integers}},
      .traits = Trait::any_dtype,
      .infer = infer_broadcast_to,
      .doDiff = [](const DiffContext& op) -> Gradients { return {op.gradient()}; },
      .batch = batch_broadcast_to,
      .map_axis = map_broadcast,
      .view = [](const KernelContext& op, const Layout& input) -> std::optional<Layout> {
        return Layout{.strides = broadcast_strides(op.sizes(0), input.strides, op.output_type().shape.dims().size()),
                      .offset = input.offset};
      },
  });
  ops.push_back({
      .name = "sum_to",
      .summary = "Undoes broadcasting: sums the input down to `shape`.",
      .attributes = {{"shape", AttributeKind::integers}},
      .infer = infer_sum_to,
      .doDiff = [](const DiffContext& op) -> Gradients { return {broadcast_to(op.gradient(), sizes_of(op.input(0)))}; },
      .batch = batch_sum_to,
      .decompose = decompose_sum_to,
  });
}

}  // namespace ops

Variable transpose(const Input& x, const Integers& axes) { return apply_op("transpose", {x}, {{"axes", axes}}); }

Variable move_axis(const Input& x, Integer from, Integer to) {
  const int rank = x.rank();
  if (std::min(from, to) < -rank || std::max(from, to) >= rank) {
    fail("move_axis: cannot move axis {} of {} to {}", from, x, to);
  }
  Sizes axes = iota(rank);
  axes.erase(axes.begin() + normalize_axis(from, rank));
  axes.insert(axes.begin() + normalize_axis(to, rank), normalize_axis(from, rank));
  return transpose(x, std::move(axes));
}

Variable broadcast_to(const Input& x, const Integers& shape) {
  return apply_op("broadcast_to", {x}, {{"shape", shape}});
}

Variable sum_to(const Input& x, const Integers& shape) { return apply_op("sum_to", {x}, {{"shape", shape}}); }

}  // namespace dodiff
