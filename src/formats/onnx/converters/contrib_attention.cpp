// The attention ops of the domain com.microsoft, as ONNX Runtime computes them on a CPU.
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/normalization.hpp"
#include "dodiff/ops/scatter.hpp"
#include "dodiff/ops/tiling.hpp"
#include "formats/onnx/context.hpp"
#include "formats/onnx/converters/heads.hpp"
#include "ops/nn/attention_masks.hpp"
#include "ops/support/size.hpp"

namespace dodiff::onnx {
namespace {

using ops::Size;

// Each is [batch, heads, length, features].
struct Heads {
  Variable query;
  Variable key;
  Variable value;
};

void refuse_if(bool is_asked, std::string_view feature) {
  if (is_asked) fail(ErrorKind::unsupported, "{} is not supported", feature);
}

std::int64_t head_count(const Call& call, std::string_view name) {
  const std::int64_t count = call.integer(name);
  if (count < 1 || count > std::int64_t{1} << 20) fail("attribute \"{}\" cannot be {}", name, count);
  return count;
}

// A scale of 0 stands for the usual one.
Variable attend(const Call& call, const Heads& heads, const Variable& mask) {
  Variables operands{heads.query, heads.key, heads.value};
  if (mask.defined()) operands.push_back(mask);
  Attributes attributes;
  if (call.real("scale", 0) != 0) attributes.emplace("scale", call.real("scale", 0));
  return merge_heads(ops::grouped_attention(operands, attributes));
}

// [batch or 1, length]. A single position is that of the first token.
Variable token_positions(const Variable& given, const Variable& heads) {
  const Variable steps = expand_dims(arange(heads.graph(), ops::size_along(heads, 2)), 0);
  return given.rank() < 2 ? as_scalar(cast(given, int64)) + steps : cast(given, int64);
}

// The tables are the input `first_table` and the one after it.
Variable rotate_at(const Call& call, const Variable& x, const Variable& places, std::size_t first_table,
                   std::int64_t count, bool interleaved) {
  const auto rows = [&](std::size_t input) { return gather(cast(call.input(input), x.dtype()), places); };
  if (count == 0 && !provably_equal(call.input(first_table).shape()[-1] * 2, x.shape()[-1])) {
    count = 2 * call.input(first_table).shape()[-1].size();
  }
  return rotate_heads(x, rows(first_table), rows(first_table + 1), count, interleaved);
}

Variable convert_contrib_rotary(const Call& call) {
  refuse_if(call.flag("is_packed_batching"), "attribute \"is_packed_batching\"");
  const Variable given = call.input();
  std::int64_t heads = call.integer("num_heads", 0);
  if (given.rank() == 3 && heads == 0) {
    heads = given.shape()[-1].size() / std::max<std::int64_t>(2 * call.input(2).shape()[-1].size(), 1);
  }
  const Variable x = split_heads(given, heads);
  const Variable y = rotate_at(call, x, token_positions(call.input(1), x), 2, call.integer("rotary_embedding_dim", 0),
                               call.flag("interleaved"));
  return given.rank() == 3 ? merge_heads(y) : y;
}

// A mask of integers: the number of each sample's keys, perhaps followed by the first ones, or else flags for
// [batch, keys] or [batch, queries, keys].
Variable unpadded_keys(const Variable& mask, const Variable& key) {
  if (mask.rank() == 2) return expand_dims(mask > 0, {1, 2});
  if (mask.rank() == 3) return expand_dims(mask > 0, 1);
  refuse_if(mask.rank() != 1, message("a mask such as {}", mask));
  const Size batch(key, 0);
  const auto bounds = [&](const Variable& list, const Size& first) {
    return along(cast(ops::sliced(list, 0, first, first + batch), int64), 0, 4);
  };
  // A list of 3 * batch + 2 has running totals in the place of the first keys.
  const Variable has_starts = equal(size_at(mask, 0), (batch * 2).scalar(mask.graph()));
  const Variable starts = where(has_starts, bounds(concatenate({mask, mask}), batch), 0);
  const Variable places = arange(key.graph(), ops::size_along(key, 2));
  return logical_and(places >= starts, places < bounds(mask, 0));
}

// For Attention and MultiHeadAttention, once the past has been joined to the keys.
Variable attend_with_masks(const Call& call, const Heads& heads, const Variable& mask, const Variable& given_bias,
                           const Size& past) {
  const DType dtype = heads.query.dtype();
  Variable bias = given_bias;
  if (mask.defined()) {
    const Variable padding = where(unpadded_keys(mask, heads.key), call.scalar(dtype, 0),
                                   call.scalar(dtype, call.real("mask_filter_value", -10000)));
    bias = bias.defined() ? bias + padding : padding;
  }
  if (call.flag("unidirectional")) {
    const Variable keys = arange(call.graph(), ops::size_along(heads.key, 2));
    bias = hidden_unless(call, keys <= positions(heads.query, 2) + past.scalar(call.graph()), bias, dtype);
  }
  return attend(call, heads, bias);
}

// The parts of x's last axis for the query, the key and the value.
Variables split_projections(const Variable& x, const Size& query, const Size& key) {
  return {ops::sliced(x, -1, 0, query), ops::sliced(x, -1, query, query + key),
          ops::sliced(x, -1, query + key, Size(x, -1))};
}

Values convert_projecting_attention(const Call& call) {
  const Variable projected = matmul(call.input(), call.input(1));
  return attend_to_projections(call, call.has_input(2) ? projected + call.input(2) : projected);
}

// A packed input is [batch, length, heads, 2 or 3, features]. Keys and values that are in heads have had their bias.
Heads multi_head_inputs(const Call& call) {
  const auto unpacked = [&](std::size_t input, std::int64_t part) {
    return merge_last_axes(select(call.input(input), 3, part));
  };
  Variables parts;
  if (call.input().rank() == 5) {
    parts = {unpacked(0, 0), unpacked(0, 1), unpacked(0, 2)};
  } else if (call.input(1).rank() == 5) {
    parts = {call.input(), unpacked(1, 0), unpacked(1, 1)};
  } else {
    parts = {call.input(), call.input(1), call.input(2)};
  }
  const Size width(parts[0], -1);
  const Variables biases = call.has_input(3) ? split_projections(call.input(3), width, width) : Variables();
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (!biases.empty() && parts[i].rank() == 3) parts[i] += biases[i];
    parts[i] = split_heads(parts[i], head_count(call, "num_heads"));
  }
  return {parts[0], parts[1], parts[2]};
}

Values convert_multi_head_attention(const Call& call) {
  refuse_if(call.has_input(8) || call.has_input(9), "a past that shares its buffer with the present");
  refuse_if(call.wants(3), "the output of the scores");
  Heads heads = multi_head_inputs(call);
  const bool has_past = call.has_input(6);
  if (has_past) {
    heads.key = concatenate({call.input(6), heads.key}, 2);
    heads.value = concatenate({call.input(7), heads.value}, 2);
  }
  return {attend_with_masks(call, heads, call.optional_input(4), call.optional_input(5),
                            has_past ? Size(call.input(6), 2) : Size(0)),
          heads.key, heads.value};
}

// The inputs of GroupQueryAttention after the query, the key and the value.
enum GroupQueryInput : std::uint8_t {
  kPastKeys = 3,
  kPastValues,
  kLastPositions,
  kTotalLength,
  kCosines,
  kSines,
  kTokenPositions,
  kScoreBias,
  kHeadSinks,
};

Heads group_query_inputs(const Call& call) {
  const std::int64_t count = head_count(call, "num_heads");
  const std::int64_t key_count = head_count(call, "kv_num_heads");
  if (call.has_input(1)) {
    return {split_heads(call.input(), count), split_heads(call.input(1), key_count),
            split_heads(call.input(2), key_count)};
  }
  const Variables parts =
      split_sizes(split_heads(call.input(), count + 2 * key_count), {count, key_count, key_count}, 1);
  return {parts[0], parts[1], parts[2]};
}

// How much longer the present is than the past. It has room for the total length, which may be the value of an input.
// So the model's own word is taken where it gives one, and the plan then does not depend on that value.
Size cache_growth(const Call& call, const Variable& added) {
  const Variable past = call.input(kPastKeys);
  const auto& declared = call.context().output_shapes;
  if (const auto found = call.wants(1) ? declared.find(call.node().outputs[1]) : declared.end();
      found != declared.end() && found->second.has_rank() && found->second.rank() == 4) {
    const Dim growth = found->second[2] - past.shape()[2];
    if (growth.is_static() && growth.size() >= 0) return growth.size();
  }
  const Variable total = reshape(cast(call.input(kTotalLength), int64), 1);
  return Size(apply_op("cache_growth", {total, ops::size_along(past, 2), ops::size_along(added, 2)}));
}

// The past with the new rows written at `places`, which are [batch, length].
Variable updated_cache(const Variable& past, const Variable& added, const Variable& places, const Size& growth) {
  const Size batch(past, 0);
  const Size heads(past, 1);
  const Size features(past, 3);
  const Size length = Size(past, 2) + growth;
  const Variable grown =
      growth.is(0) ? past : concatenate({past, ops::filled(past, {batch, heads, growth, features}, 0)}, 2);
  const Graph graph = past.graph();
  const Variable checked = ops::ensured(places, places < length.scalar(graph), "seqlens_k lies beyond the cache");
  const Variable first_rows = ops::reshaped(arange(graph, batch * heads), {batch, heads, 1}) * length.scalar(graph);
  const Variable rows =
      scatter(ops::reshaped(grown, {batch * heads * length, features}), first_rows + expand_dims(checked, 1), added);
  return ops::reshaped(rows, {batch, heads, length, features});
}

// A cap and a sink change the softmax, so with them the scores are computed whole. A sink is one more score in each
// head, which has no value.
Variable attend_with_cap_or_sink(const Call& call, const Heads& heads, const Variable& bias) {
  const DType dtype = heads.query.dtype();
  const double scale = call.real("scale", 0);
  Variable scores = matmul(heads.query, for_each_head(call, heads.key, heads.query), {.transpose_b = true}) *
                    (scale != 0 ? call.scalar(dtype, scale) : rsqrt(cast(size_at(heads.query, 3), dtype)));
  if (const double cap = call.real("softcap", 0); cap > 0) scores = tanh(scores / cap) * cap;
  scores += bias;
  const Size keys(scores, 3);
  if (call.has_input(kHeadSinks) || call.integer("smooth_softmax", 0) == 1) {
    const Variable sinks = call.has_input(kHeadSinks) ? along(call.input(kHeadSinks), 1, 4) : call.scalar(dtype, 0);
    scores =
        concatenate({scores, broadcast_to(sinks, integers_of(ops::axis_sizes(scores, 0, 3) | ops::SizeList{1}))}, 3);
  }
  return merge_heads(matmul(ops::sliced(softmax(scores), 3, 0, keys), for_each_head(call, heads.value, heads.query)));
}

Values convert_group_query_attention(const Call& node) {
  const Call call = with_ranks(with_ranks(node, {0, 1, 2}, 3), {kPastKeys, kPastValues}, 4);
  refuse_if(call.wants(3), "the output of the scores");
  refuse_if(call.input_count() > kHeadSinks + 1 && call.has_input(kHeadSinks + 1), "a quantised cache");
  Heads heads = group_query_inputs(call);
  // The new tokens end at each sample's last position. In a first prompt, padding may follow that.
  const Variable last = reshape(cast(call.input(kLastPositions), int64), {-1, 1});
  const Variable places =
      maximum(last + (1 - size_at(heads.query, 2)), 0) + arange(call.graph(), ops::size_along(heads.query, 2));
  if (call.flag("do_rotary")) {
    const Variable angles =
        call.has_input(kTokenPositions) ? token_positions(call.input(kTokenPositions), heads.query) : places;
    for (Variable* x : {&heads.query, &heads.key})
      *x = rotate_at(call, *x, angles, kCosines, 0, call.flag("rotary_interleaved"));
  }
  if (call.has_input(kPastKeys)) {
    const Size growth = cache_growth(call, heads.key);
    heads.key = updated_cache(call.input(kPastKeys), heads.key, places, growth);
    heads.value = updated_cache(call.input(kPastValues), heads.value, places, growth);
  }

  const Variable keys = arange(call.graph(), ops::size_along(heads.key, 2));
  const Variable own = expand_dims(places, {1, 3});
  Variable mask = keys <= own;
  if (const std::int64_t window = call.integer("local_window_size", -1); window >= 0)
    mask = logical_and(mask, keys > own - window);
  const bool is_plain =
      call.real("softcap", 0) <= 0 && !call.has_input(kHeadSinks) && call.integer("smooth_softmax", 0) != 1;
  if (call.has_input(kScoreBias) || !is_plain) {
    const Variable bias =
        call.has_input(kScoreBias) ? bias_for_all_keys(call, call.input(kScoreBias), heads.key) : Variable();
    mask = hidden_unless(call, mask, bias, heads.query.dtype());
  }
  return {is_plain ? attend(call, heads, mask) : attend_with_cap_or_sink(call, heads, mask), heads.key, heads.value};
}

}  // namespace

Values attend_to_projections(const Call& call, const Variable& projected) {
  refuse_if(call.flag("past_present_share_buffer"), "attribute \"past_present_share_buffer\"");
  refuse_if(call.flag("do_rotary"), "attribute \"do_rotary\"");
  const std::int64_t count = head_count(call, "num_heads");
  const Sizes widths = call.integers("qkv_hidden_sizes");
  const Variables parts = widths.empty() ? split(projected, 3, -1) : split_sizes(projected, widths, -1);
  if (parts.size() != 3) fail("attribute \"qkv_hidden_sizes\" must have 3 sizes, not {}", parts.size());
  Heads heads{split_heads(parts[0], count), split_heads(parts[1], count), split_heads(parts[2], count)};
  const Variable past = call.optional_input(4);
  Variable present;
  if (past.defined() || call.wants(1)) {
    present = stack({heads.key, heads.value});
    if (past.defined()) present = concatenate({past, present}, 3);
    heads.key = select(present, 0, 0);
    heads.value = select(present, 0, 1);
  }
  return {attend_with_masks(call, heads, call.optional_input(3), call.optional_input(5),
                            past.defined() ? Size(past, 3) : Size(0)),
          present};
}

Converters contrib_attention_converters() {
  return {{"com.microsoft.Attention", convert_projecting_attention},
          {"com.microsoft.GroupQueryAttention", convert_group_query_attention},
          {"com.microsoft.MultiHeadAttention", convert_multi_head_attention},
          {"com.microsoft.RotaryEmbedding", widely<convert_contrib_rotary>}};
}

}  // namespace dodiff::onnx
