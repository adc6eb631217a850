#include "formats/onnx/converters/converters.hpp"

#include "base/elements.hpp"

namespace dodiff::onnx {

const Converter* converter_for(std::string_view op) {
  static const auto kByOp = [] {
    std::map<std::string_view, Converter> all;
    for (const auto family :
         {attention_converters, control_flow_converters, elementwise_converters, image_converters, indexing_converters,
          layer_converters, quantization_converters, random_converters, recurrent_converters, reduction_converters,
          sequence_converters, shape_converters, signal_converters, window_converters}) {
      for (const Converter& converter : family()) all.emplace(converter.op(), converter);
    }
    return all;
  }();
  const auto found = kByOp.find(op);
  return found == kByOp.end() ? nullptr : &found->second;
}

Variable as_scalar(const Variable& x) { return x.shape() == Shape() ? x : reshape(x, Sizes{}); }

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

Variable widened(const Variable& x) { return is_half(x.dtype()) ? cast(x, float32) : x; }

}  // namespace dodiff::onnx
