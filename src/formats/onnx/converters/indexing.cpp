// Ops that read, write and find elements by index.
#include "dodiff/ops/indexing.hpp"

#include "dodiff/ops/scatter.hpp"
#include "dodiff/ops/sorting.hpp"
#include "dodiff/ops/tiling.hpp"
#include "formats/import/batch.hpp"
#include "formats/onnx/converters/converters.hpp"

namespace dodiff::onnx {
namespace {

// The axes, other than `axis`, on which the indices may cover only the start of the data. dodiff would broadcast.
Sizes partly_covered_axes(const Variable& data, const Variable& indices, std::int64_t axis) {
  if (data.rank() != indices.rank()) fail("{} and {} must have the same rank", data, indices);
  Sizes axes = iota(data.rank());
  std::erase_if(axes, [&](std::int64_t other) {
    return other == normalize_axis(axis, data.rank()) || provably_equal(data.shape()[other], indices.shape()[other]);
  });
  return axes;
}

Variable convert_gather_elements(const Call& call) {
  Variable data = call.input();
  const std::int64_t axis = call.integer("axis", 0);
  const Variable indices = for_each_sample(call, call.input(1), data, axis);
  for (const std::int64_t other : partly_covered_axes(data, indices, axis)) {
    data = slice(data, 0, ops::size_along(indices, other), other);
  }
  return gather_elements(data, indices, axis);
}

ScatterMode reduction_of(const Call& call) {
  return static_cast<ScatterMode>(call.choice("reduction", {"none", "add", "mul", "min", "max"}));
}

Variable scatter_along(const Variable& data, const Variable& indices, const Variable& updates, std::int64_t axis,
                       ScatterMode mode) {
  if (partly_covered_axes(data, indices, axis).empty()) return scatter_elements(data, indices, updates, axis, mode);
  Variables coordinates;
  for (int other = 0; other < data.rank(); ++other) {
    coordinates.push_back(other == normalize_axis(axis, data.rank())
                              ? cast(indices, int64)
                              : broadcast_to(positions(indices, other), ops::sizes_of(indices)));
  }
  return scatter_nd(data, stack(coordinates, -1), updates, mode);
}

Variable convert_scatter_elements(const Call& call) {
  const std::int64_t axis = call.integer("axis", 0);
  const auto operand = [&](std::size_t input) { return for_each_sample(call, call.input(input), call.input(), axis); };
  return scatter_along(call.input(), operand(1), operand(2), axis, reduction_of(call));
}

Variable convert_scatter_nd(const Call& call) {
  const Shape data = call.input().shape();
  const Shape indices = call.input(1).shape();
  for (int axis = 0; data.has_rank() && indices.is_static() && axis < data.rank() && axis < indices[-1].size();
       ++axis) {
    if (call.batch().holds_batch(data[axis]))
      fail(ErrorKind::unsupported, "cannot lift the batch size: {} lists the samples", call.input(1));
  }
  return scatter_nd(call.input(), call.input(1), call.input(2), reduction_of(call));
}

Variable convert_tensor_scatter(const Call& call) {
  const Variable cache = call.input();
  const Variable update = call.input(1);
  const std::int64_t axis = call.integer("axis", -2);
  Variable places = positions(update, axis);
  if (call.has_input(2)) places += along(call.input(2), 0, update.rank());
  if (call.choice("mode", {"linear", "circular"}) == 1) places = mod(places, size_at(cache, axis));
  return scatter_elements(cache, broadcast_to(places, ops::sizes_of(update)), update, axis);
}

Variable convert_compress(const Call& call) {
  const Variable x = call.has("axis") ? call.input() : flatten(call.input(), 0);
  return gather(x, squeeze(nonzero(call.input(1)), 1), call.integer("axis", 0));
}

// An index that is out of range gives no hot element.
Variable convert_one_hot(const Call& call) {
  const std::int64_t axis = call.integer("axis", -1);
  const Variable depth = as_scalar(cast(call.input(1), int64));
  Variable indices = expand_dims(cast(call.input(), int64), axis);
  if (call.opset() >= 11) indices = where(indices < 0, indices + depth, indices);
  const Variable classes = along(arange(call.graph(), call.as_integers(depth)), axis, indices.rank());
  return where(equal(indices, classes), select(call.input(2), 0, 1), select(call.input(2), 0, 0));
}

// For each slice along `axis`, how many others come before it in lexicographic order.
Variable slice_ranks(const Variable& x, std::int64_t axis) {
  const Variable rows = flatten(move_axis(x, axis, 0), 1);
  const Variable a = expand_dims(rows, 1);
  const Variable b = expand_dims(rows, 0);
  const Variable first_difference = argmax(cast(not_equal(a, b), int32), -1, true);
  return sum(cast(gather_elements(b < a, first_difference, -1), int64), {1, 2});
}

Values convert_unique(const Call& call) {
  const Variable x = call.has("axis") ? call.input() : flatten(call.input(), 0);
  const std::int64_t axis = call.integer("axis", 0);
  Unique found = unique(x.rank() == 1 ? x : slice_ranks(x, axis));
  if (!call.flag("sorted", true)) {
    const Variable order = argsort(found.indices);
    found.indices = gather(found.indices, order);
    found.inverse = gather(argsort(order), found.inverse);
    found.counts = gather(found.counts, order);
  }
  return {gather(x, found.indices, axis), found.indices, found.inverse, found.counts};
}

Values convert_top_k(const Call& call) {
  const Picked top = top_k(call.input(), call.integers_or_input("k", 1),
                           {.axis = call.integer("axis", -1), .smallest = !call.flag("largest", true)});
  return {top.values, top.indices};
}

}  // namespace

Converters indexing_converters() {
  return {
      {"Compress", convert_compress},
      {"Gather", [](const Call& call) { return gather(call.input(), call.input(1), call.integer("axis", 0)); }},
      {"GatherElements", convert_gather_elements},
      {"GatherND",
       [](const Call& call) { return gather_nd(call.input(), call.input(1), call.integer("batch_dims", 0)); }},
      {"NonZero", [](const Call& call) { return transpose(nonzero(call.input())); }},
      {"OneHot", convert_one_hot},
      {"ReverseSequence",
       [](const Call& call) {
         return reverse_sequence(call.input(), call.input(1), call.integer("time_axis", 0),
                                 call.integer("batch_axis", 1));
       }},
      {"Scatter", convert_scatter_elements},
      {"ScatterElements", convert_scatter_elements},
      {"ScatterND", convert_scatter_nd},
      {"TensorScatter", convert_tensor_scatter},
      {"TopK", convert_top_k},
      {"Unique", convert_unique},
  };
}

}  // namespace dodiff::onnx
