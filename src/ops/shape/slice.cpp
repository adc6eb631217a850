#include <algorithm>

#include "base/dim_expression.hpp"
#include "base/size_symbols.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/inference.hpp"
#include "kernels/common/copy.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/half_precision.hpp"
#include "ops/support/shape_rules.hpp"
#include "ops/support/sparsity_rules.hpp"
#include "ops/support/unrolling.hpp"

// Taking a box out of a tensor, and putting one into zeros.
namespace dodiff {
namespace ops {
namespace {

// An axis can be split if all of it is kept, in its order.
std::optional<AxisMap> map_slice(const AxisContext& op) {
  const auto is_backwards = [](std::int64_t step) { return step < 0; };
  const Dim size = op.shape(0)[op.axis()];
  if (!is_plannable(size)) throw NotYetKnown("whether the axis is kept depends on its size");
  if (size != op.output_shape()[op.axis()] || std::ranges::any_of(op.attribute<Sizes>("steps"), is_backwards)) {
    return std::nullopt;
  }
  // A bound that is the whole size would not fit a part.
  const auto is_the_size = [&](Dim bound) { return is_symbolic(bound) && (bound == size || bound + size == 0); };
  if (std::ranges::any_of(op.dims("starts"), is_the_size) || std::ranges::any_of(op.dims("stops"), is_the_size)) {
    return std::nullopt;
  }
  return op.same_axis();
}

std::optional<AxisMap> map_slice_bp(const AxisContext& op) {
  std::optional<AxisMap> map = map_slice(op);
  if (map) map->shape_attribute = "shape";
  return map;
}

// Longer than any axis. Bounds and steps are clamped to it, so that their arithmetic cannot overflow.
constexpr std::int64_t kFar = std::int64_t{1} << 58;

constexpr std::int64_t kFarInExports = 1'000'000'000;

Dim clamped(Dim dim) { return dim.is_static() ? Dim(std::clamp(dim.size(), -kFar, kFar)) : dim; }

// Whether the size is at least 0, whatever its names stand for.
bool never_negative(Dim dim) {
  if (dim.is_static()) return dim.size() >= 0;
  return !dim.is_unknown() && std::ranges::all_of(terms_of(dim), [](const DimTerm& term) {
    return term.coefficient > 0 && std::ranges::all_of(term.atoms, [](Dim atom) {
             return std::ranges::all_of(atom_of(atom).operands, never_negative);
           });
  });
}

// A plan on symbolic sizes assumes that a bound lies within its axis.
Dim assumed_position(Dim bound, Dim size) {
  if (!is_plannable(bound) || !is_plannable(size) || SizeAssumptions::current() == nullptr) return Dim::unknown();
  const bool is_from_end = eventual_sign(bound) == -1;
  const Dim position = is_from_end ? size + bound : bound;
  const auto assume = [](Dim dim, std::int64_t least) {
    return assume_at_least(dim, least) || (dim.is_static() && dim.size() >= least);
  };
  return assume(position, 0) && assume(size - position, is_from_end ? 1 : 0) ? position : Dim::unknown();
}

// A bound as a position in [0, size], or unknown if that depends on what the names stand for.
Dim bound_position(Dim bound, Dim size) {
  if (bound == 0 || bound == -kFar) return 0;
  if (bound == kFar) return size;
  // Exporters write "to the end" as the largest int32.
  if (bound.is_static() && bound.size() >= kFarInExports && assume_at_least(bound - size, 0)) return size;
  if (never_negative(bound)) {
    if (never_negative(size - bound)) return bound;
    return never_negative(bound - size) ? size : assumed_position(bound, size);
  }
  if (!never_negative(-1 - bound)) return assumed_position(bound, size);
  if (never_negative(size + bound)) return size + bound;
  return never_negative(0 - size - bound) ? Dim(0) : assumed_position(bound, size);
}

// The elements that a slice takes along one axis.
struct Range {
  Dim first;
  Dim count;
  Dim step;
};

Range slice_range(Dim size, Dim start, Dim stop, Dim step) {
  if (step == 0) fail("a step cannot be 0");
  if (!step.is_static()) return {.first = Dim::unknown(), .count = Dim::unknown(), .step = step};
  if (step.size() < 0) {
    // Going backwards is going forwards along the mirrored axis.
    const Range mirrored = slice_range(size, -1 - start, -1 - stop, 0 - step);
    return {.first = size - 1 - mirrored.first, .count = mirrored.count, .step = step};
  }
  // Mirroring may leave a clamped bound one short of kFar.
  const auto place = [size](Dim bound) { return bound_position(bound == kFar - 1 ? Dim(kFar) : clamped(bound), size); };
  const Dim first = place(start);
  const Dim distance = place(stop) - first;
  Dim count = Dim::unknown();
  if (!never_negative(distance) && never_negative(0 - distance)) {
    count = 0;
  } else if (never_negative(distance) || assume_at_least(distance, 0)) {
    count = floor_divide(distance + step - 1, step);
  }
  return {.first = first, .count = count, .step = step};
}

// One for each axis of `shape`.
std::vector<Range> ranges_of(const InferContext& op, const Shape& shape) {
  std::vector<Range> ranges;
  ranges.reserve(shape.dims().size());
  const auto is_counted = [&](std::string_view name) { return length_of(op.attribute(name)).has_value(); };
  const bool counted = is_counted("starts") && is_counted("stops") && is_counted("axes") && is_counted("steps");
  const std::optional<Sizes> given = counted ? known_integers(op, "axes") : std::nullopt;
  for (const Dim size : shape.dims()) ranges.push_back({.first = 0, .count = given ? size : Dim::unknown(), .step = 1});
  if (!given) return ranges;

  const Dims starts = op.dims("starts");
  const Dims stops = op.dims("stops");
  const Dims steps = op.dims("steps");
  const Sizes axes = normalize_axes(given->empty() ? iota(std::ssize(starts)) : *given, shape.rank());
  if (stops.size() != starts.size() || axes.size() != starts.size() ||
      (!steps.empty() && steps.size() != axes.size())) {
    fail("starts {}, stops {}, axes {} and steps {} must be equally long", Shape(starts), Shape(stops), *given,
         Shape(steps));
  }
  for (std::size_t index = 0; index < axes.size(); ++index) {
    ranges[static_cast<std::size_t>(axes[index])] = slice_range(
        shape[axes[index]], clamped(starts[index]), clamped(stops[index]), steps.empty() ? 1 : clamped(steps[index]));
  }
  return ranges;
}

Shape sliced_shape(const InferContext& op, const Shape& shape) {
  Dims dims;
  dims.reserve(shape.dims().size());
  for (const Range& range : ranges_of(op, shape)) dims.push_back(range.count);
  return dims;
}

Layout sliced_layout(const InferContext& op, const Shape& shape, Layout layout) {
  const std::vector<Range> ranges = ranges_of(op, shape);
  if (std::ranges::count(ranges, Dim(0), &Range::count) > 0) return layout;
  for (std::size_t axis = 0; axis < ranges.size(); ++axis) {
    layout.offset += ranges[axis].first.size() * layout.strides[axis];
    if (ranges[axis].count != 1) layout.strides[axis] *= ranges[axis].step.size();
  }
  return layout;
}

std::optional<Dims> sliced_contents(const InferContext& op) {
  std::optional<Dims> all = contents_of(op, 0);
  if (!all || op.shape(0).rank() == 0) return all;
  const Range range = ranges_of(op, op.shape(0)).front();
  if (!range.first.is_static() || !range.count.is_static()) return std::nullopt;
  Dims contents;
  for (std::int64_t index = 0; index < range.count.size(); ++index) {
    contents.push_back(all->at(static_cast<std::size_t>(range.first.size() + (index * range.step.size()))));
  }
  return contents;
}

// For slice and slice_bp alike.
std::vector<Batched> batch_slice(const BatchContext& op) {
  Integers axes = op.attribute("axes");
  const std::optional<std::int64_t> count = length_of(op.attribute("starts"));
  if (!count || !length_of(axes)) return {};
  if (length_of(axes) == 0) axes = iota(*count);
  Attributes attributes = with(op.attributes(), {{"axes", axes_behind_batch(op.graph(), axes)}});
  if (const auto shape = attributes.find("shape"); shape != attributes.end()) {
    shape->second = op.with_batch(shape->second);
  }
  return {apply_op(op.op().name, op.inputs(), attributes)};
}

std::optional<Attributes> permute_slice(const InferContext& op, const Sizes& order) {
  Sizes axes = op.attribute<Sizes>("axes");
  if (axes.empty()) axes = iota(std::ssize(op.dims("starts")));
  axes = permuted(inverse_permutation(order), normalize_axes(axes, static_cast<int>(order.size())));
  Attributes attributes = with(op.attributes(), {{"axes", axes}});
  if (const auto shape = attributes.find("shape"); shape != attributes.end()) {
    shape->second = Integers(permuted(op.dims("shape"), order));
  }
  return attributes;
}

Registers unroll_slice_bp(const UnrollContext& op) {
  const TensorType& output = op.output_type();
  const Sizes sizes = output.shape.sizes();
  const Layout box = sliced_layout(op, output.shape, {.strides = row_major_strides(sizes)});
  Registers result(static_cast<std::size_t>(product(sizes)), op.builder().absent(output.dtype));
  auto element = op.input(0).begin();
  for (const std::int64_t position : element_positions(op.shape(0).sizes(), box)) result[position] = *element++;
  return result;
}

Kernel slice_bp_kernel(const KernelContext& op) {
  const TensorType& output = op.output_type();
  const Layout box = sliced_layout(op, output.shape, {.strides = row_major_strides(op.output_sizes())});
  const std::size_t element_bytes = size_of(output.dtype);
  const std::size_t zeros = op.shape(0) == output.shape ? 0 : byte_count(output);
  kernels::StridedCopy copy(element_bytes, op.sizes(0), op.strides(0), box.strides);
  const bool parallel = copy.parallel() || kernels::zeroing_blocks(zeros).parallel();
  const std::size_t offset = static_cast<std::size_t>(box.offset) * element_bytes;
  return {.run =
              [copy = std::move(copy), zeros, offset](const KernelCall& call) {
                kernels::fill_zeros(call, call.outputs[0], zeros);
                copy.run(call, call.inputs[0], call.output<std::byte>() + offset);
              },
          .parallel = parallel};
}

// Unlike what Trait::moves_elements implies, this costs nothing for the zeros.
void sparsity_of_slice_bp(const SparsityContext& op) {
  const Layout box = sliced_layout(op, op.output_type().shape, {.strides = row_major_strides(op.output_sizes())});
  std::int64_t element = 0;
  for (const std::int64_t position : element_positions(op.sizes(0), box)) op.add(position, op.of(0, element++));
}

TensorTypes infer_pad(const InferContext& op) {
  const Shape& input = op.shape(0);
  if (!length_of(op.attribute("pads"))) return {{.dtype = op.dtype(0), .shape = unknown_dims(input.dims().size())}};
  const Dims pads = op.dims("pads");
  Dims dims = input.has_rank() ? input.dims() : unknown_dims(pads.size() / 2);
  if (pads.size() != 2 * dims.size()) fail("{} needs two pads for each axis, not {}", op.describe(0), Shape(pads));
  for (std::size_t index = 0; index < pads.size(); ++index) {
    if (pads[index].is_static() && pads[index].size() < 0) fail("the pads {} must not be negative", Shape(pads));
    dims[index % dims.size()] = dims[index % dims.size()] + pads[index];
  }
  return {{.dtype = op.dtype(0), .shape = std::move(dims)}};
}

Variables decompose_pad(const BuildContext& op) {
  const Variable& x = op.input(0);
  const auto place = [&](const Attribute& starts, const Attribute& stops, const Attribute& shape) -> Variables {
    return {apply_op("slice_bp", {x}, {{"shape", shape}, {"starts", starts}, {"stops", stops}})};
  };
  const std::optional<Sizes> pads = literal(op.attribute("pads"));
  if (pads && x.shape().is_static()) {
    Sizes stops = x.shape().sizes();
    Sizes shape = stops;
    for (std::size_t axis = 0; axis < stops.size(); ++axis) {
      stops[axis] += (*pads)[axis];
      shape[axis] = stops[axis] + (*pads)[stops.size() + axis];
    }
    return place(Sizes(pads->begin(), pads->begin() + x.rank()), stops, shape);
  }
  const Variable all = as_variable(op.graph(), op.attribute("pads"));
  const Variable sizes = shape_of(x);
  const Integers rank = x.shape().has_rank() ? Integers(x.rank()) : Integers(shape_of(sizes));
  const Variable starts = slice(all, 0, rank);
  const Variable stops = apply_op("add", {starts, sizes});
  return place(starts, stops, apply_op("add", {stops, slice(all, rank, kToEnd)}));
}

}  // namespace

void add_slice_ops(OpDefs& ops) {
  std::vector<AttributeDef> bounds{
      {"starts", AttributeKind::integers}, {"stops", AttributeKind::integers}, {"axes", Sizes{}}, {"steps", Sizes{}}};
  ops.push_back({
      .name = "slice",
      .summary = "NumPy's start:stop:step on each of `axes`, by default the first ones.",
      .onnx_name = "Slice",
      .tensorflow_name = "StridedSlice",
      .other_tensorflow_names = {"Slice"},
      .samediff_names = {"SDBaseOps.slice", "SDBaseOps.stridedSlice"},
      .attributes = bounds,
      .traits = Trait::any_dtype,
      .infer = [](const InferContext& op) -> TensorTypes {
        return {{.dtype = op.dtype(0), .shape = sliced_shape(op, op.shape(0))}};
      },
      .contents = sliced_contents,
      .doDiff = [](const DiffContext& op) -> Gradients {
        return {apply_op("slice_bp", {op.gradient()}, with(op.attributes(), {{"shape", sizes_of(op.input(0))}}))};
      },
      .batch = batch_slice,
      .permute = permute_slice,
      .map_axis = map_slice,
      .view = [](const KernelContext& op, const Layout& input) -> std::optional<Layout> {
        return sliced_layout(op, op.shape(0), input);
      },
  });
  bounds.emplace_back("shape", AttributeKind::integers);
  ops.push_back({
      .name = "slice_bp",
      .summary = "Zeros of the given shape, with the input written where the slice lies.",
      .tensorflow_name = "StridedSliceGrad",
      .attributes = bounds,
      .traits = Trait::any_dtype | Trait::strided | Trait::infallible | Trait::linear | Trait::moves_elements,
      .infer = [](const InferContext& op) -> TensorTypes {
        Shape shape = shape_attribute(op, "shape");
        require_shape(op, 0, sliced_shape(op, shape));
        return {{.dtype = op.dtype(0), .shape = std::move(shape)}};
      },
      .doDiff = [](const DiffContext& op) -> Gradients {
        return {slice(unrounded(op.gradient()), op.attribute("starts"), op.attribute("stops"), op.attribute("axes"),
                      op.attribute("steps"))};
      },
      .batch = batch_slice,
      .permute = permute_slice,
      .map_axis = map_slice_bp,
      .sparsity = sparsity_of_slice_bp,
      .unroll = unroll_slice_bp,
      .kernel = slice_bp_kernel,
  });
  ops.push_back({
      .name = "pad",
      .summary = "Adds zeros: `pads` has the counts before each axis, and then those after.",
      .onnx_name = "Pad",
      .tensorflow_name = "Pad",
      .samediff_names = {"SDNN.pad"},
      .attributes = {{"pads", AttributeKind::integers}},
      .traits = Trait::any_dtype,
      .infer = infer_pad,
      .decompose = decompose_pad,
  });
}

}  // namespace ops

Variable slice(const Input& x, const Integers& starts, const Integers& stops, const Integers& axes,
               const Integers& steps) {
  return apply_op("slice", {x}, {{"starts", starts}, {"stops", stops}, {"axes", axes}, {"steps", steps}});
}

Variable select(const Input& x, Integer axis, Integer index) {
  const Shape shape = x.shape();
  if (shape.has_rank() && axis >= -shape.rank() && axis < shape.rank() && shape[axis].is_static() &&
      (index < -shape[axis].size() || index >= shape[axis].size())) {
    fail(ErrorKind::out_of_range, "select: index {} is out of range for axis {} of {}", index, axis, x);
  }
  return squeeze(slice(x, index, index == -1 || index == ops::kToEnd ? ops::kToEnd : index + 1, axis), axis);
}

Variable flip(const Input& x, const Integers& axes) {
  const auto each = [&](std::int64_t value) -> Integers {
    const std::optional<std::int64_t> count = ops::length_of(axes);
    if (count) return Sizes(static_cast<std::size_t>(*count), value);
    return broadcast_to(x.graph().constant(Tensor::scalar(value)), shape_of(ops::as_variable(x.graph(), axes)));
  };
  return slice(x, each(-1), each(ops::kToStart), axes, each(-1));
}

Variable pad(const Input& x, const Integers& pads) { return apply_op("pad", {x}, {{"pads", pads}}); }

Variables split(const Input& x, Integer count, Integer axis) {
  try {
    ops::require_axis(x.shape(), axis);
  } catch (const Error&) {
    rethrow_within(message("split of {}", x));
  }
  if (count < 1 || count > ops::kMostResults) fail("split: cannot cut {} into {} parts", x, count);
  const Dim size = x.shape().has_rank() ? x.shape()[axis] : Dim::unknown();
  if (size.is_static() && size.size() % count != 0) {
    fail("split: cannot cut axis {} of {} into {} equal parts", axis, x, count);
  }
  Variables parts;
  if (size.is_static()) {
    const std::int64_t each = size.size() / count;
    for (std::int64_t part = 0; part < count; ++part) parts.push_back(slice(x, part * each, (part + 1) * each, axis));
    return parts;
  }
  // The parts go along a new axis, so that the reshape fails when the graph runs unless they are equal.
  const Variable sizes = shape_of(x);
  const Variable each = ops::apply_operands("floor_divide", {ops::size_along(x, axis), count.get()});
  const Variable after = slice(sizes, axis == -1 ? ops::kToEnd : axis + 1, ops::kToEnd);
  const Variable all =
      reshape(x, concatenate({slice(sizes, 0, axis), ops::as_variable(x.graph(), count), each, after}));
  for (std::int64_t part = 0; part < count; ++part)
    parts.push_back(select(all, axis < 0 ? axis - 1 : axis.get(), part));
  return parts;
}

}  // namespace dodiff
