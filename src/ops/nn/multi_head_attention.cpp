#include <array>
#include <limits>

#include "base/size_symbols.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/attention.hpp"
#include "dodiff/ops/dense.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builder.hpp"
#include "ops/nn/attention_masks.hpp"
#include "ops/support/composite.hpp"
#include "ops/support/size.hpp"

namespace dodiff {
namespace ops {
namespace {

// The three sequences come first among the inputs, and then the four matrices.
enum Role : std::uint8_t { kQueryRole, kKeyRole, kValueRole, kOutputRole };
constexpr std::size_t kFirstMatrix = 3;
constexpr std::array<const char*, 6> kOptionalHeadInputs{"query_bias",  "key_bias", "value_bias",
                                                         "output_bias", "mask",     "key_mask"};

Variable projected(const BuildContext& op, const OptionalInputs& given, Role role, const Variable& x) {
  return linear(x, op.input(kFirstMatrix + role), given.of(op, kOptionalHeadInputs.at(role)));
}

// [..., heads, time, features].
Variable heads_of(const BuildContext& op, const OptionalInputs& given, Role role, std::int64_t heads) {
  expect_rank("the sequence", op.input(role), 2);
  const Variable x = projected(op, given, role, op.input(role));
  const Size features(x, -1);
  if (can_check(features.is_known()) && features.number() % heads != 0) {
    fail("cannot cut the columns of {} into {} heads", op.input(kFirstMatrix + role), heads);
  }
  return move_axis(reshaped(x, axis_sizes(x, 0, -1) | SizeList{heads, features / heads}), -2, -3);
}

Variable joined_masks(const Variable& mask, const Variable& key_mask) {
  if (!key_mask.defined()) return mask;
  if (key_mask.dtype() != boolean) fail("the key mask {} must be bool", key_mask);
  expect_rank("the key mask", key_mask, 1);
  Variable seen = expand_dims(key_mask, {-3, -2});
  if (!mask.defined()) return seen;
  return mask.dtype() == boolean ? logical_and(mask, seen)
                                 : where(seen, mask, -std::numeric_limits<double>::infinity());
}

Variable decompose_heads(const BuildContext& op) {
  const OptionalInputs given(op, op.inputs().size(), kOptionalHeadInputs);
  const auto heads = op.attribute<std::int64_t>("heads");
  const auto asked = op.attribute<std::int64_t>("key_heads");
  const std::int64_t key_heads = asked == 0 ? heads : asked;
  if (heads < 1) fail("there must be at least 1 head, not {}", heads);
  if (key_heads < 1 || heads % key_heads != 0) fail("{} key heads cannot serve {} heads equally", key_heads, heads);

  Variables inputs{heads_of(op, given, kQueryRole, heads), heads_of(op, given, kKeyRole, key_heads),
                   heads_of(op, given, kValueRole, key_heads)};
  if (const Variable mask = joined_masks(given.of(op, "mask"), given.of(op, "key_mask")); mask.defined())
    inputs.push_back(mask);
  const Attributes attributes{
      {"causal", op.attribute("causal")}, {"scale", op.attribute("scale")}, kAlignment.set(kAlignment.of(op))};
  const Variable each = move_axis(grouped_attention(inputs, attributes), -3, -2);
  return projected(op, given, kOutputRole, reshaped(each, axis_sizes(each, 0, -2) | SizeList{heads * Size(each, -1)}));
}

}  // namespace

void add_multi_head_attention_ops(OpDefs& all) {
  add_composite(all,
                {"multi_head_attention",
                 "Attention in several heads, from (query, key, value, their three matrices and the output's) and any "
                 "of query_bias, key_bias, value_bias, output_bias, mask and key_mask that `given` names.",
                 "",
                 "",
                 {"SDNN.multiHeadDotProductAttention"}},
                {.inputs = {7, 7 + kOptionalHeadInputs.size()},
                 .attributes = {{"given", ""},
                                {"heads", 1},
                                {"key_heads", 0},
                                {"causal", false},
                                {"scale", std::vector<double>()},
                                kAlignment.declared(CausalAlignment::first_key)},
                 .takes = Takes::reals},
                decompose_heads);
}

}  // namespace ops

Variable multi_head_attention(const Input& query, const Input& key, const Input& value, const MultiHeadWeights& weights,
                              const MultiHeadOptions& options) {
  if (!weights.query.defined() || !weights.key.defined() || !weights.value.defined() || !weights.output.defined()) {
    fail("multi_head_attention: the weights need all four matrices: query, key, value and output");
  }
  Attributes attributes{{"heads", options.heads}, {"key_heads", options.key_heads}, {"causal", options.causal}};
  if (options.scale) attributes.emplace("scale", *options.scale);
  if (options.causal) attributes.insert(ops::kAlignment.set(options.alignment));
  Shape leading = ops::leading_shape({query, key, value});
  if (leading.has_rank()) {
    Dims dims = leading.dims();
    dims.emplace_back(options.heads);
    leading = dims;
  }
  Transaction transaction(Access::data(query.graph()));
  const Variables results = ops::add_with_optional(
      "multi_head_attention", {query, key, value, weights.query, weights.key, weights.value, weights.output},
      ops::kOptionalHeadInputs,
      {weights.query_bias, weights.key_bias, weights.value_bias, weights.output_bias,
       ops::mask_for_heads(options.mask, leading), options.key_mask},
      attributes);
  transaction.commit();
  return results.front();
}

}  // namespace dodiff
