#include "dodiff/ops/indexing.hpp"

#include "base/sizes.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/matrices.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/scatter.hpp"
#include "dodiff/ops/segments.hpp"
#include "dodiff/ops/shape.hpp"
#include "dodiff/ops/sorting.hpp"
#include "formats/tensorflow/call.hpp"

namespace dodiff::tensorflow {
namespace {

Variable gather_along(const Call& call, const Attribute& axis) {
  Variable x = call.input(0);
  Variable indices = call.input(1);
  std::int64_t shared = call.node.integer("batch_dims", 0);
  if (shared < 0) shared += indices.rank();
  // TensorFlow does not look at the indices of slices that are empty.
  if (x.shape().is_static() && axis.kind() == AttributeKind::integer) {
    Sizes slice_sizes = x.shape().sizes();
    slice_sizes[static_cast<std::size_t>(normalize_axis(axis.as<std::int64_t>(), x.rank()))] = 1;
    if (product(slice_sizes) == 0) {
      x = reshape(x, slice_sizes);
      indices = zeros_like(indices);
    }
  }
  return apply_op("gather", {x, indices}, {{"axis", axis}, {"batch_axes", shared}});
}

// An index out of range, negative ones included, switches nothing on.
Variable convert_one_hot(const Call& call) {
  const Variable classes = arange(call.graph, call.as_integers(call.scalar(1)));
  const Variable hot = equal(expand_dims(cast(call.input(0), int64), -1), classes);
  const Variable result = where(hot, call.scalar(2), call.scalar(3));
  const std::int64_t axis = call.node.integer("axis", -1);
  return axis == -1 ? result : move_axis(result, -1, axis);
}

// Places in x, as GatherNd and ScatterNd take them.
struct IndexRows {
  Variable indices;
  // For each slice, whether it lies inside x; or no variable, if one that does not is an error.
  Variable is_inside{};
};

IndexRows index_rows(const Call& call, const Variable& x, const Variable& given) {
  if (call.node.text("bad_indices_policy", "") != "IGNORE") return {.indices = given};
  const Variable indices = cast(given, int64);
  const Variable depth = slice(shape_of(indices), -1, kMaxRank);
  const Variable fits = logical_and(indices >= 0, indices < slice(shape_of(x), 0, depth));
  const Variable ones = broadcast_to(call.constant(int64, 1), shape_of(shape_of(x)) - depth);
  const Variable is_inside = all(fits, -1);
  return {.indices = where(fits, indices, 0),
          .is_inside = reshape(is_inside, concatenate({shape_of(is_inside), ones}))};
}

Variable zero_outside(const IndexRows& rows, const Variable& slices) {
  return rows.is_inside.defined() ? where(rows.is_inside, slices, zeros_like(slices)) : slices;
}

Variable convert_gather_nd(const Call& call) {
  const IndexRows rows = index_rows(call, call.input(0), call.input(1));
  return zero_outside(rows, gather_nd(call.input(0), rows.indices));
}

Variable convert_scatter_nd(const Call& call) {
  const DType dtype = call.input(1).dtype();
  const Variable updates = cast(call.input(1), dtype == boolean ? int64 : dtype);
  const Variable zeros = full(call.graph, updates.dtype(), call.integers(2), 0);
  if (call.input(0).shape() == Shape{0}) return cast(zeros, dtype);
  const IndexRows rows = index_rows(call, zeros, call.input(0));
  return cast(scatter_nd(zeros, rows.indices, zero_outside(rows, updates), ScatterMode::add), dtype);
}

Variable convert_segment_sum(const Call& call) {
  const Variable count = maximum(max(cast(call.input(1), int64)), -1) + 1;
  return segment_sum(call.input(0), call.input(1), call.as_integers(count));
}

// Slices with a negative id are dropped, by way of one more segment in front.
Variable convert_unsorted_segment_sum(const Call& call) {
  const Variable ids = maximum(cast(call.input(1), int64), -1) + 1;
  const Integers count = call.as_integers(cast(call.scalar(2), int64) + 1);
  return slice(segment_sum(call.input(0), ids, count), 1, count);
}

Variables convert_top_k(const Call& call) {
  const Picked picked = top_k(call.input(0), call.as_integers(call.scalar(1)));
  return {picked.values, cast(picked.indices, call.node.dtype("index_type", int32))};
}

Variable convert_band_part(const Call& call) {
  return band_part(call.input(0), call.as_integers(call.scalar(1)), call.as_integers(call.scalar(2)));
}

}  // namespace

Converters indexing_converters() {
  return {
      {"Gather", +[](const Call& call) { return gather_along(call, 0); }},
      {"GatherNd", convert_gather_nd},
      {"GatherV2", +[](const Call& call) { return gather_along(call, call.integer(2)); }},
      {"InvertPermutation",
       +[](const Call& call) { return cast(invert_permutation(call.input()), call.input().dtype()); }},
      {"MatrixBandPart", convert_band_part},
      {"OneHot", convert_one_hot},
      {"ScatterNd", convert_scatter_nd},
      {"SegmentSum", convert_segment_sum},
      {"TopKV2", convert_top_k},
      {"UnsortedSegmentSum", convert_unsorted_segment_sum},
      {"Where", +[](const Call& call) { return nonzero(call.input()); }},
  };
}

}  // namespace dodiff::tensorflow
