#pragma once

#include <cstdint>

#include "kernels/narrow/narrow_matrix.hpp"

namespace dodiff::kernels {

// Prefetches a part of a matrix row by row, which is the order that memory delivers fastest, for a loop that reads
// several rows at once.
class ReadAhead {
 public:
  // It starts `rows` rows into the part.
  ReadAhead(const NarrowMatrix& matrix, const Tile& part, std::int64_t rows)
      : start_(matrix.at(part.row, part.column)),
        stride_(matrix.row_bytes),
        width_(part.columns == matrix.columns ? stride_ : ceil_divide(part.columns * bits_of(matrix.encoding), 8)),
        offset_(rows * stride_),
        row_end_(offset_ + width_) {}

  void fetch_line() {
    prefetch(start_, offset_);
    offset_ += std::int64_t{kAlignment};
    if (offset_ < row_end_) return;
    row_end_ += stride_;
    offset_ = row_end_ - width_;
  }

 private:
  const std::uint8_t* start_;
  std::int64_t stride_;
  std::int64_t width_;
  std::int64_t offset_;
  std::int64_t row_end_;
};

}  // namespace dodiff::kernels
