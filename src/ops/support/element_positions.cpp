#include "ops/support/element_positions.hpp"

#include "base/sizes.hpp"

namespace dodiff::ops {

Sizes element_positions(const Sizes& sizes, const Layout& layout) {
  Sizes positions(memory_for(product(sizes)), layout.offset);
  if (positions.empty()) return positions;
  // Each axis repeats the block of positions that the later axes have made.
  std::int64_t block = 1;
  for (std::size_t axis = sizes.size(); axis-- > 0; block *= sizes[axis]) {
    for (std::int64_t i = block; i < block * sizes[axis]; ++i)
      positions[i] = positions[i - block] + layout.strides[axis];
  }
  return positions;
}

Sizes broadcast_positions(const Sizes& from, const Sizes& to) {
  return element_positions(to, {.strides = broadcast_strides(from, row_major_strides(from), to.size())});
}

}  // namespace dodiff::ops
