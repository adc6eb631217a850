#pragma once

#include "base/sizes.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "formats/onnx/call.hpp"
#include "ops/support/half_precision.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/shape_rules.hpp"

// The families of converters, and what they share.
namespace dodiff::onnx {

Converters attention_converters();
Converters branch_converters();
Converters contrib_attention_converters();
Converters contrib_layer_converters();
Converters elementwise_converters();
Converters image_converters();
Converters indexing_converters();
Converters layer_converters();
Converters loop_converters();
Converters quantization_converters();
Converters quantized_contrib_converters();
Converters random_converters();
Converters recurrent_converters();
Converters reduction_converters();
Converters sequence_converters();
Converters shape_converters();
Converters signal_converters();
Converters window_converters();
// Null unless a user has registered an op under that ONNX name.
const Converter* user_converter_for(std::string_view op);

// Conv, on other operands than the node's own.
Variable convolve(const Call& call, const Variable& x, const Variable& weights);

// Pad in the mode "constant" with zeros, where a negative pad crops. `pads` is an int64 vector.
Variable pad_or_crop(const Call& call, const Variable& x, const Variable& pads);

// x, with the lifted batch of `like` along an axis where the file has fixed its size, as in a class token or a first
// state. Throws unless x is the same for each sample.
Variable for_each_sample(const Call& call, const Variable& x, int axis, const Variable& like, int like_axis);
// The same along each axis of `like` but one.
Variable for_each_sample(const Call& call, Variable x, const Variable& like, std::int64_t skipped);

using ops::as_scalar;

// The node with a rank for each of these inputs that lacks one, where the op allows only that rank. Derivative rules
// need it.
Call with_ranks(const Call& call, std::initializer_list<std::size_t> inputs, int rank);

// A vector, with axes of size 1 after it so that it lies along `axis` of a tensor of this rank. A scalar stays one.
Variable along(const Variable& vector, std::int64_t axis, int rank);
// 0, 1, ... along one of x's axes, shaped to broadcast against x.
Variable positions(const Variable& x, std::int64_t axis);
// x's sizes from the third on, as an int64 vector.
Variable spatial_sizes(const Variable& x);
// [..., a * b] to [..., a, b], and the last two axes back to one.
Variable split_last_axis(const Variable& x, std::int64_t parts);
Variable merge_last_axes(const Variable& x);

using ops::widened;
// The node with all its floating inputs in the widest of their types, float32 and its `stash_type`. ONNX lets the types
// of statistics, scales and grids differ from the input's, and narrowing them would lose or overflow them.
Call widened(const Call& call);

// Converts the widened node, and rounds its result once, to the first input's type.
template <Variable (*kConvert)(const Call&)>
Variable widely(const Call& call) {
  return cast(kConvert(widened(call)), call.input().dtype());
}

}  // namespace dodiff::onnx
