#pragma once

#include <algorithm>
#include <cstdint>

#include "dodiff/compiler.h"
#include "dodiff/dtype.hpp"
#include "dodiff/kernel.hpp"
#include "kernels/common/combine.hpp"

namespace dodiff::kernels {

// Turns [outer, length] into [outer, parts, width]. Each run of `part_length` elements is read as rows of `width`
// elements, of which the last may be short, and those rows are combined. An item of work is `tile` columns of a part.
struct ReducePass {
  std::int64_t outer;
  std::int64_t length;
  std::int64_t width;
  std::int64_t part_length;
  std::int64_t parts;
  std::int64_t tile;
  std::int64_t tiles;

  std::int64_t items() const { return outer * parts * tiles; }
  // Where an item's results start. They end where the next item's start.
  std::int64_t target_offset(std::int64_t item) const { return item / tiles * width + item % tiles * tile; }

  // Calls `visit(source_offset, length, target_offset, columns)` for the items in [begin, end). `length` counts the
  // elements from the item's first to the end of its part.
  template <class Visit>
  DODIFF_ALWAYS_INLINE void for_each_item(std::int64_t begin, std::int64_t end, const Visit& visit) const {
    std::int64_t column = begin % tiles * tile;
    std::int64_t start = begin / tiles % parts * part_length;
    std::int64_t source = begin / tiles / parts * length;
    std::int64_t target = target_offset(begin);
    for (std::int64_t item = begin; item < end; ++item) {
      const std::int64_t columns = std::min(tile, width - column);
      visit(source + start + column, std::min(part_length, length - start) - column, target, columns);
      target += columns;
      column += columns;
      if (column < width) continue;
      column = 0;
      start += part_length;
      if (start < length) continue;
      start = 0;
      source += length;
    }
  }
};

using ReduceLoop = void (*)(const ReducePass& pass, const void* source, void* target, std::int64_t begin,
                            std::int64_t end);

ReduceLoop reduce_loop(Combine combine, DType dtype);

}  // namespace dodiff::kernels
