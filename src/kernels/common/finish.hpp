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

// Passes the tiles that one block finishes to the call's epilogue, joining small ones that lie one below the other.
class Finisher final : public Epilogue {
 public:
  // With `vector_length`, tiles are of one column, and the result has them in rows of that length.
  explicit Finisher(const KernelCall& call, std::int64_t vector_length = 0)
      : call_(call), vector_length_(vector_length) {}

  // This, for a product that starts at that row and column of the result; or nothing if there is no epilogue.
  const Epilogue* at(std::int64_t row, std::int64_t column) {
    row_ = row;
    column_ = column;
    return call_.epilogue != nullptr ? this : nullptr;
  }

  void run(const Tile& part) const override {
    constexpr std::int64_t kLeastElements = 4096;
    const Tile tile{row_ + part.row, part.rows, column_ + part.column, part.columns};
    if (tile.row == pending_.row + pending_.rows && tile.column == pending_.column &&
        tile.columns == pending_.columns) {
      pending_.rows += tile.rows;
    } else {
      flush();
      pending_ = tile;
    }
    if (pending_.rows * pending_.columns >= kLeastElements) flush();
  }

  // Ends the block.
  void flush() const {
    if (pending_.rows == 0) return;
    if (vector_length_ == 0) {
      call_.finish(pending_);
    } else {
      finish_elements(call_, vector_length_, pending_.row, pending_.row + pending_.rows);
    }
    pending_ = {};
  }

 private:
  const KernelCall& call_;
  std::int64_t vector_length_;
  std::int64_t row_ = 0;
  std::int64_t column_ = 0;
  mutable Tile pending_{};
};

}  // namespace dodiff::kernels
