#include "formats/onnx/converters/converters.hpp"

#include <algorithm>

#include "formats/import/batch.hpp"
#include "formats/import/rank.hpp"
#include "graph/graph_data.hpp"
#include "ops/support/axes.hpp"

namespace dodiff::onnx {
namespace {

bool repeats_along(const Call& call, const Variable& x, int axis) {
  const GraphData& graph = Access::graph_of(x);
  if (const NodeData* node = graph.producer(x.id()); node != nullptr && node->is(builtin::broadcast_to)) {
    const Shape& source = graph.type(node->inputs[0]).shape;
    const int from_end = axis - x.rank();
    if (source.has_rank() && (from_end < -source.rank() || source[from_end] == 1)) return true;
  }
  const Tensor is_same = call.known(all(equal(x, slice(x, 0, 1, axis))));
  return is_same.defined() && is_same.item<bool>();
}

}  // namespace

const Converter* converter_for(std::string_view op) {
  static const auto kByOp = [] {
    std::map<std::string_view, Converter> all;
    for (const auto family :
         {attention_converters, branch_converters, contrib_attention_converters, contrib_layer_converters,
          elementwise_converters, image_converters, indexing_converters, layer_converters, loop_converters,
          quantization_converters, quantized_contrib_converters, random_converters, recurrent_converters,
          reduction_converters, sequence_converters, shape_converters, signal_converters, window_converters}) {
      for (const Converter& converter : family()) all.emplace(converter.op(), converter);
    }
    return all;
  }();
  const auto found = kByOp.find(op);
  return found == kByOp.end() ? user_converter_for(op) : &found->second;
}

Variable for_each_sample(const Call& call, const Variable& x, int axis, const Variable& like, int like_axis) {
  if (!x.shape().has_rank() || !like.shape().has_rank()) return x;
  const Dim size = x.shape()[axis];
  if (!size.is_static() || !call.batch().stands_for(size.size(), like.shape()[like_axis])) return x;
  if (size != 1 && !repeats_along(call, x, axis)) {
    fail(ErrorKind::unsupported, "cannot lift the batch size of {}: {} differs from sample to sample", size, x);
  }
  const Variable sizes =
      concatenate({ops::sizes_between(x, 0, axis), ops::size_along(like, like_axis), ops::sizes_between(x, axis + 1)});
  return broadcast_to(size == 1 ? x : slice(x, 0, 1, axis), sizes);
}

Variable for_each_sample(const Call& call, Variable x, const Variable& like, std::int64_t skipped) {
  if (!x.shape().has_rank() || !like.shape().has_rank() || x.rank() != like.rank()) return x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis != normalize_axis(skipped, x.rank())) x = for_each_sample(call, x, axis, like, axis);
  }
  return x;
}

Call with_ranks(const Call& call, std::initializer_list<std::size_t> inputs, int rank) {
  Values values = call.values();
  for (const std::size_t input : inputs) {
    if (call.has_input(input) && !call.input(input).shape().has_rank())
      values[input].tensor = with_rank(call.input(input), rank);
  }
  return call.with_inputs(std::move(values));
}

Variable along(const Variable& vector, std::int64_t axis, int rank) {
  if (vector.rank() == 0) return vector;
  Sizes added = iota(rank - normalize_axis(axis, rank));
  added.erase(added.begin());
  return added.empty() ? vector : expand_dims(vector, added);
}

Variable positions(const Variable& x, std::int64_t axis) {
  return along(arange(x.graph(), ops::size_along(x, axis)), axis, x.rank());
}

Variable spatial_sizes(const Variable& x) { return slice(shape_of(x), 2, kMaxRank); }

Variable split_last_axis(const Variable& x, std::int64_t parts) {
  if (parts < 1) fail("cannot cut the last axis of {} into {} parts", x, parts);
  const Variable each = floor_divide(ops::size_along(x, -1), parts);
  return reshape(x, concatenate({slice(shape_of(x), 0, -1), ops::as_variable(x.graph(), parts), each}));
}

Variable merge_last_axes(const Variable& x) { return flatten(x, -2); }

Call widened(const Call& call) {
  const auto is_real = [](const Value& value) { return value.tensor.defined() && is_floating(value.tensor.dtype()); };
  const auto is_double = [&](const Value& value) { return is_real(value) && value.tensor.dtype() == float64; };
  Values inputs = call.values();
  const bool needs_doubles = std::ranges::any_of(inputs, is_double) || call.dtype("stash_type", float32) == float64;
  for (Value& input : inputs) {
    if (is_real(input)) input = cast(input.tensor, needs_doubles ? float64 : float32);
  }
  return call.with_inputs(std::move(inputs));
}

}  // namespace dodiff::onnx
