#include "ops/nn/attention_masks.hpp"

#include "dodiff/ops/shape.hpp"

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

}  // namespace dodiff::ops
