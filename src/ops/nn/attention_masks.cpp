#include "ops/nn/attention_masks.hpp"

#include "dodiff/ops/shape.hpp"
#include "ops/support/size.hpp"

namespace dodiff::ops {

Variable mask_for_heads(const Variable& mask, const Shape& leading) {
  if (!mask.defined() || !mask.shape().has_rank() || !leading.has_rank()) return mask;
  if (mask.rank() < 3 || mask.rank() >= leading.rank() + 2) return mask;
  const Dim size = mask.shape()[-3];
  const Dim heads = leading[-1];
  const Dim samples = leading[-2];
  if (size == 1 || provably_different(size, samples)) return mask;
  if (provably_equal(size, heads)) {
    if (!size.is_static() && size != samples) return mask;
  } else if (heads.is_static() || provably_equal(size, samples)) {
    return expand_dims(mask, -3);
  }
  fail(
      "the mask {} could be for each of {} samples or for each of {} heads; give it the shape [samples, 1, queries, "
      "keys] or [1, heads, queries, keys]",
      mask, samples, heads);
}

Shape leading_shape(const Variables& sequences) {
  try {
    Shape leading;
    for (const Variable& sequence : sequences) {
      Dims dims = sequence.shape().dims();
      if (dims.size() < 2) return Shape::unknown_rank();
      dims.erase(dims.end() - 2, dims.end());
      leading = broadcast(leading, dims);
    }
    return leading;
  } catch (const Error&) {
    return Shape::unknown_rank();
  }
}

Variable grouped_attention(Variables inputs, const Attributes& attributes) {
  for (std::size_t i = 0; i < 3; ++i) expect_rank("with grouped queries, each sequence", inputs[i], 3);
  const Size heads(inputs[0], -3);
  const Size groups(inputs[1], -3);
  if (groups.is(1) || provably_equal(inputs[0].shape()[-3], inputs[1].shape()[-3]))
    return apply_op("attention", inputs, attributes);
  if (groups.is(0) || (heads.is_known() && groups.is_known() && heads.number() % groups.number() != 0)) {
    fail("attention: the heads of the key {} cannot serve those of the query {} equally", inputs[1], inputs[0]);
  }
  // The heads become an axis of groups and one of their members, along which the key and the value are broadcast.
  const auto around_heads = [](const Variable& x, int axes, const SizeList& sizes) {
    SizeList all = axis_sizes(x);
    all.insert(all.erase(all.end() - 2 - axes, all.end() - 2), sizes.begin(), sizes.end());
    return reshaped(x, all);
  };
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Variable& x = inputs[i];
    if (x.rank() < 3) continue;
    const Size own = least(Size(x, -3), groups);
    x = i == 1 || i == 2
            ? expand_dims(x, -3)
            : around_heads(x, 1, i == 0 ? SizeList{groups, heads / groups} : SizeList{own, Size(x, -3) / own});
  }
  return around_heads(apply_op("attention", inputs, attributes), 2, {heads});
}

}  // namespace dodiff::ops
