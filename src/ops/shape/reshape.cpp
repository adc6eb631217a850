#include <algorithm>

#include "base/size_symbols.hpp"
#include "dodiff/ops/shape.hpp"
#include "ops/support/shape_rules.hpp"

// Ops that keep their elements in order.
namespace dodiff {
namespace ops {
namespace {

// The split axis becomes the first of the result that has the same number of elements before it.
std::optional<AxisMap> map_reshape(const AxisContext& op) {
  const auto count_before = [](const Shape& shape, std::int64_t axis) {
    return Shape(Dims(shape.dims().begin(), shape.dims().begin() + axis)).element_count();
  };
  const Shape& to = op.output_shape();
  if (!is_plannable(op.shape(0)) || !is_plannable(to)) throw NotYetKnown("the axis depends on the sizes");
  const Dim outer = count_before(op.shape(0), op.axis());
  for (std::int64_t axis = 0; axis < to.rank(); ++axis) {
    if (to[axis] == 0 || to[axis] == 1) continue;
    if (provably_equal(count_before(to, axis), outer)) return AxisMap{{op.axis()}, {axis}, "shape"};
  }
  return std::nullopt;
}

std::optional<Layout> same_layout(const KernelContext& /*op*/, const Layout& input) { return input; }

std::vector<Batched> batch_unchanged(const BatchContext& op) { return {apply_op(op.op().name, op.inputs())}; }

std::optional<Attributes> permute_unchanged(const InferContext& /*op*/, const Sizes& /*axes*/) { return Attributes{}; }

// Replaces a size of -1 with what is left of `count` elements. False if no size fits.
bool fill_in_size(Dims& dims, Dim count) {
  const auto open = std::ranges::find(dims, Dim(-1));
  if (open == dims.end()) return true;
  *open = 1;
  const Dim others = Shape(dims).element_count();
  if (others == 0) return false;
  *open = floor_divide(count, others);
  return true;
}

TensorTypes infer_reshape(const InferContext& op) {
  const Shape asked = op.dims("shape");
  Dims dims = asked.dims();
  if (asked.rank() > kMaxRank) fail("a tensor has at most {} axes, not {}", kMaxRank, asked.rank());
  if (std::ranges::count(dims, Dim(-1)) > 1) fail("only one size of {} may be -1", asked);
  if (std::ranges::any_of(dims, [](Dim dim) { return dim.is_static() && dim.size() < -1; })) {
    fail("the shape {} has a negative size", asked);
  }
  const Dim count = op.shape(0).has_rank() ? op.shape(0).element_count() : Dim::unknown();
  if (!fill_in_size(dims, count))
    fail("cannot reshape {} to {}: beside a 0, -1 has no one value", op.describe(0), asked);
  Shape shape = std::move(dims);
  if (provably_different(shape.element_count(), count)) fail("cannot reshape {} to {}", op.describe(0), asked);
  if (count == 0 && shape.is_static()) product(shape.sizes());  // an empty tensor's other sizes are limited too
  return {{.dtype = op.dtype(0), .shape = std::move(shape)}};
}

// Deals the input's elements out to the result's axes, from the last. An axis can take elements from several of the
// input's only if those follow each other in memory.
std::optional<Layout> reshaped_layout(const KernelContext& op, const Layout& input) {
  const Sizes from = op.sizes(0);
  const Sizes to = op.output_sizes();
  Layout result{.strides = row_major_strides(to), .offset = input.offset};
  if (is_row_major(from, input.strides)) return result;
  std::size_t next = from.size();
  std::int64_t left = 1;  // elements, `stride` apart, that no axis of the result has taken yet
  std::int64_t stride = 1;
  for (std::size_t axis = to.size(); axis-- > 0;) {
    while (left % to[axis] != 0) {
      --next;
      if (from[next] == 1) continue;
      if (left == 1) stride = input.strides[next];
      if (input.strides[next] != stride * left) return std::nullopt;
      left *= from[next];
    }
    result.strides[axis] = stride;
    stride *= to[axis];
    left /= to[axis];
  }
  return result;
}

std::vector<Batched> batch_reshape(const BatchContext& op) {
  Integers shape = op.attribute("shape");
  const std::optional<Sizes> sizes = literal(shape);
  const Shape input = op.input(0).shape();
  if (sizes && input.has_rank()) {
    // A size of -1 has no one value beside an empty batch, so it is filled in where it can be.
    const Dim count = Shape(Dims(input.dims().begin() + 1, input.dims().end())).element_count();
    Dims dims = Shape(*sizes).dims();
    if (count.is_static() && fill_in_size(dims, count)) shape = dims;
  }
  return {reshape(op.input(0), op.with_batch(shape))};
}

TensorTypes infer_expand_dims(const InferContext& op) {
  Dims dims = op.shape(0).dims();
  const std::optional<Sizes> given = known_integers(op, "axes");
  const std::size_t rank = dims.size() + (given ? given->size() : op.dims("axes").size());
  if (rank > kMaxRank) fail("a tensor has at most {} axes, not {}", kMaxRank, rank);
  if (!given) return {{.dtype = op.dtype(0), .shape = unknown_dims(rank)}};
  Sizes axes = normalize_axes(*given, static_cast<int>(rank));
  std::ranges::sort(axes);
  for (const std::int64_t axis : axes) dims.insert(dims.begin() + axis, 1);
  return {{.dtype = op.dtype(0), .shape = std::move(dims)}};
}

TensorTypes infer_squeeze(const InferContext& op) {
  const Shape& shape = op.shape(0);
  Dims dims = shape.dims();
  const std::optional<Sizes> given = known_integers(op, "axes");
  if (!given) {
    const std::size_t count = op.dims("axes").size();
    if (count > dims.size()) fail("cannot remove {} axes from {}", count, op.describe(0));
    return {{.dtype = op.dtype(0), .shape = unknown_dims(dims.size() - count)}};
  }
  Sizes axes = normalize_axes(*given, shape.rank());
  std::ranges::sort(axes, std::greater());
  for (const std::int64_t axis : axes) {
    if (provably_different(shape[axis], 1)) fail("axis {} of {} does not have size 1", axis, op.describe(0));
    dims.erase(dims.begin() + axis);
  }
  return {{.dtype = op.dtype(0), .shape = std::move(dims)}};
}

std::vector<Batched> batch_over_axes(const BatchContext& op) {
  return {apply_op(op.op().name, op.inputs(), {{"axes", axes_behind_batch(op.graph(), op.attribute("axes"))}})};
}

}  // namespace

void add_reshape_ops(OpDefs& ops) {
  ops.push_back({
      .name = "identity",
      .summary = "The input itself.",
      .onnx_name = "Identity",
      .tensorflow_name = "Identity",
      .other_tensorflow_names = {"IdentityN", "PlaceholderWithDefault", "Snapshot"},
      .samediff_names = {"SDBaseOps.identity"},
      .traits = Trait::any_dtype,
      .infer = same_as_input,
      .contents = same_contents,
      .doDiff = [](const DiffContext& op) -> Gradients { return {op.gradient()}; },
      .batch = batch_unchanged,
      .permute = permute_unchanged,
      .view = same_layout,
  });
  ops.push_back({
      .name = "stop_gradient",
      .summary = "The input itself, with no gradient flowing back through it.",
      .tensorflow_name = "StopGradient",
      .traits = Trait::any_dtype | Trait::not_differentiable,
      .infer = same_as_input,
      .contents = same_contents,
      .batch = batch_unchanged,
      .permute = permute_unchanged,
      .view = same_layout,
  });
  ops.push_back({
      .name = "reshape",
      .summary = "The same elements in another shape, of which one size may be -1 for whatever is left.",
      .onnx_name = "Reshape",
      .tensorflow_name = "Reshape",
      .other_onnx_names = {"Flatten"},
      .samediff_names = {"SDBaseOps.reshape"},
      .attributes = {{"shape", AttributeKind::integers}},
      .traits = Trait::any_dtype | Trait::linear,
      .infer = infer_reshape,
      .contents = same_contents,
      .doDiff = [](const DiffContext& op) -> Gradients { return {reshape(op.gradient(), sizes_of(op.input(0)))}; },
      .batch = batch_reshape,
      .map_axis = map_reshape,
      .view = reshaped_layout,
  });
  ops.push_back({
      .name = "expand_dims",
      .summary = "Inserts axes of size 1, counted in the result.",
      .onnx_name = "Unsqueeze",
      .tensorflow_name = "ExpandDims",
      .samediff_names = {"SDBaseOps.expandDims"},
      .attributes = {{"axes", AttributeKind::integers}},
      .traits = Trait::any_dtype,
      .infer = infer_expand_dims,
      .contents = same_contents,
      .doDiff = [](const DiffContext& op) -> Gradients { return {squeeze(op.gradient(), op.attribute("axes"))}; },
      .batch = batch_over_axes,
      .view = reshaped_layout,
  });
  ops.push_back({
      .name = "squeeze",
      .summary = "Removes the given axes, which have size 1.",
      .onnx_name = "Squeeze",
      .tensorflow_name = "Squeeze",
      .samediff_names = {"SDBaseOps.squeeze"},
      .attributes = {{"axes", AttributeKind::integers}},
      .traits = Trait::any_dtype,
      .infer = infer_squeeze,
      .contents = same_contents,
      .doDiff = [](const DiffContext& op) -> Gradients { return {expand_dims(op.gradient(), op.attribute("axes"))}; },
      .batch = batch_over_axes,
      .view = reshaped_layout,
  });
}

}  // namespace ops

Variable identity(const Input& x) { return apply_op("identity", {x}); }

Variable stop_gradient(const Input& x) { return apply_op("stop_gradient", {x}); }

Variable reshape(const Input& x, const Integers& shape) { return apply_op("reshape", {x}, {{"shape", shape}}); }

Variable flatten(const Input& x, Integer axis) {
  if (!x.shape().has_rank()) {
    const Variable sizes = shape_of(x);
    const Variable rest = apply_op("prod", {slice(sizes, axis, ops::kToEnd)}, {{"keep_dims", true}});
    return reshape(x, concatenate({slice(sizes, 0, axis), rest}));
  }
  const int rank = x.rank();
  if (axis < -rank || axis > rank) fail("flatten: axis {} is out of range for {}", axis, x);
  return ops::merge_axes(x, static_cast<int>(axis < 0 ? axis + rank : axis.get()), rank);
}

Variable expand_dims(const Input& x, const Integers& axes) { return apply_op("expand_dims", {x}, {{"axes", axes}}); }

Variable squeeze(const Input& x, const Integers& axes) { return apply_op("squeeze", {x}, {{"axes", axes}}); }

}  // namespace dodiff
