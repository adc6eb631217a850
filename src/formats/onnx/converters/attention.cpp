#include <limits>

#include "dodiff/ops/attention.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/normalization.hpp"
#include "dodiff/ops/tiling.hpp"
#include "formats/onnx/converters/heads.hpp"
#include "ops/nn/attention_masks.hpp"

namespace dodiff::onnx {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

// Optional inputs of Attention.
constexpr std::size_t kMask = 3;
constexpr std::size_t kPastKey = 4;
constexpr std::size_t kPastValue = 5;
constexpr std::size_t kKeyCounts = 6;

Variable in_heads(const Call& call, const Variable& x, std::string_view heads) {
  return x.rank() == 3 ? split_heads(x, call.integer(heads)) : x;
}

// Back to the form of the first input.
Variable in_input_layout(const Call& call, const Variable& y) { return call.input().rank() == 3 ? merge_heads(y) : y; }

Variable after_past(const Call& call, std::size_t input, std::size_t past) {
  const Variable present = in_heads(call, call.input(input), "kv_num_heads");
  return call.has_input(past) ? concatenate({call.input(past), present}, 2) : present;
}

// What is added to the scores, or no variable.
Variable score_bias(const Call& call, const Variable& query, const Variable& key, bool causal) {
  const Variable keys = arange(call.graph(), ops::size_along(key, 2));
  Variable bias = call.optional_input(kMask);
  const auto hide_unless = [&](const Variable& visible) { bias = hidden_unless(call, visible, bias, query.dtype()); };
  if (bias.defined()) {
    bias = bias.dtype() == boolean ? hidden_unless(call, bias, {}, query.dtype()) : cast(bias, query.dtype());
    // From opset 24, a mask may end before the keys do.
    if (call.opset() >= 24) bias = bias_for_all_keys(call, bias, key);
  }
  if (causal) {
    // The queries follow the keys of the past, or else are the last of each sample's keys that are not padding.
    Variable last = positions(query, 2);
    if (call.has_input(kPastKey)) {
      last += size_at(call.input(kPastKey), 2);
    } else if (call.has_input(kKeyCounts)) {
      last += along(call.input(kKeyCounts), 0, 4) - size_at(query, 2);
    }
    hide_unless(keys <= last);
  }
  if (call.has_input(kKeyCounts)) hide_unless(keys < along(call.input(kKeyCounts), 0, 4));
  return bias;
}

// With the scores at the stage that the node asks for.
Variables attend_in_steps(const Call& call, const Variable& query, const Variable& key, const Variable& value) {
  const Variable scale = call.has("scale") ? call.scalar(query.dtype(), call.real("scale", 1))
                                           : rsqrt(cast(size_at(query, 3), query.dtype()));
  const Variable bias = score_bias(call, query, key, call.flag("is_causal"));
  const double cap = call.real("softcap", 0);
  Variables stages{matmul(query, key, {.transpose_b = true}) * scale};
  // The cap comes first, since it would make a hidden score finite.
  stages.push_back(cap > 0 ? tanh(stages.back() / cap) * cap : stages.back());
  stages.push_back(bias.defined() ? stages.back() + bias : stages.back());
  stages.push_back(softmax(stages.back()));
  const std::int64_t stage = call.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3) fail("attribute \"qk_matmul_output_mode\" must be from 0 to 3, not {}", stage);
  return {matmul(stages.back(), value), stages[static_cast<std::size_t>(stage)]};
}

Values convert_attention(const Call& call) {
  const DType dtype = call.input().dtype();
  const Variable present_key = after_past(call, 1, kPastKey);
  const Variable present_value = after_past(call, 2, kPastValue);
  Variable query = widened(in_heads(call, call.input(), "q_num_heads"));
  if (call.dtype("softmax_precision", float32) == float64) query = cast(query, float64);
  const Variable key = cast(present_key, query.dtype());
  const Variable value = cast(present_value, query.dtype());
  if (call.wants(3) || call.real("softcap", 0) > 0) {
    const Variables results =
        attend_in_steps(call, query, for_each_head(call, key, query), for_each_head(call, value, query));
    return {cast(in_input_layout(call, results[0]), dtype), present_key, present_value, cast(results[1], dtype)};
  }
  // A cache moves the diagonal by a count of its own, so then it goes into the mask.
  const bool causal = call.flag("is_causal");
  const bool has_cache = call.has_input(kPastKey) || call.has_input(kKeyCounts);
  Variables operands{query, key, value};
  const Variable mask = call.optional_input(kMask);
  const bool takes_flags = mask.defined() && mask.dtype() == boolean && !has_cache && call.opset() < 24;
  if (const Variable bias = takes_flags ? mask : score_bias(call, query, key, causal && has_cache); bias.defined())
    operands.push_back(bias);
  Attributes attributes{{"causal", causal && !has_cache}};
  if (call.has("scale")) attributes.emplace("scale", call.real("scale", 1));
  return {cast(in_input_layout(call, ops::grouped_attention(operands, attributes)), dtype), present_key, present_value};
}

Variable convert_rotary_embedding(const Call& call) {
  const auto table = [&](std::size_t input) {
    return call.has_input(3) ? gather(call.input(input), call.input(3)) : call.input(input);
  };
  return in_input_layout(call, rotate_heads(in_heads(call, call.input(), "num_heads"), table(1), table(2),
                                            call.integer("rotary_embedding_dim", 0), call.flag("interleaved")));
}

}  // namespace

Variable split_heads(const Variable& x, std::int64_t heads) {
  return x.rank() == 3 ? transpose(split_last_axis(x, heads), {0, 2, 1, 3}) : x;
}

Variable merge_heads(const Variable& x) { return merge_last_axes(transpose(x, {0, 2, 1, 3})); }

Variable rotate_heads(const Variable& x, const Variable& cosines, const Variable& sines, std::int64_t count,
                      bool interleaved) {
  const bool is_partial = count > 0 && x.shape()[-1] != count;
  const Variable turned = is_partial ? slice(x, 0, count, -1) : x;
  const Variable pairs = floor_divide(ops::size_along(turned, -1), 2);
  const auto table = [&](const Variable& rows) { return expand_dims(slice(rows, 0, pairs, -1), 1); };
  const Variable y = rotary_embedding(turned, table(cosines), table(sines), {.interleaved = interleaved});
  return is_partial ? concatenate({y, slice(x, count, ops::kToEnd, -1)}, -1) : y;
}

Variable for_each_head(const Call& call, const Variable& x, const Variable& query) {
  if (x.shape()[1] == 1 || provably_equal(x.shape()[1], query.shape()[1])) return x;
  return repeat(x, call.as_integers(floor_divide(ops::size_along(query, 1), ops::size_along(x, 1))), 1);
}

Variable hidden_unless(const Call& call, const Variable& visible, const Variable& bias, DType dtype) {
  return where(visible, bias.defined() ? bias : call.scalar(dtype, 0), kHidden);
}

Variable bias_for_all_keys(const Call& call, const Variable& bias, const Variable& key) {
  if (provably_equal(bias.shape()[-1], key.shape()[2])) return bias;
  const Variable missing = ops::size_along(key, 2) - ops::size_along(bias, -1);
  const Sizes none(static_cast<std::size_t>((2 * bias.rank()) - 1), 0);
  return pad_constant(bias, concatenate({call.constant(none), missing}), kHidden);
}

Converters attention_converters() {
  return {{"Attention", convert_attention}, {"RotaryEmbedding", widely<convert_rotary_embedding>}};
}

}  // namespace dodiff::onnx
