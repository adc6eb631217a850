#pragma once

#include <algorithm>
#include <cstdint>

#include "dodiff/kernel.hpp"

namespace dodiff::kernels {

// KernelCall::finish for the elements [begin, end) of a result whose last axis has `columns`.
inline void finish_elements(const KernelCall& call, std::int64_t columns, std::int64_t begin, std::int64_t end) {
  while (call.epilogue != nullptr && begin < end) {
    Tile tile{.row = begin / columns, .rows = 1, .column = begin % columns};
    tile.columns = std::min(columns - tile.column, end - begin);
    if (tile.columns == columns) tile.rows = (end - begin) / columns;
    call.finish(tile);
    begin += tile.rows * tile.columns;
  }
}

}  // namespace dodiff::kernels
