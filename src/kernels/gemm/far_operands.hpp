#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/common/fused_epilogue.hpp"
#include "kernels/common/lookahead.hpp"
#include "kernels/gemm/matrix.hpp"

// Operands that a product has to fetch from the last cache or from memory.
namespace dodiff::kernels {

// Whether a matrix is too large to be found in the second cache.
template <class T>
bool is_far(std::int64_t rows, std::int64_t columns) {
  return rows * columns * std::int64_t{sizeof(T)} >= std::int64_t{512} << 10;
}

// Has this thread's next tiles fetch a matrix.
template <class T>
void expect(const Matrix<T>& matrix, std::int64_t rows, std::int64_t columns) {
  constexpr std::int64_t kSize = sizeof(T);
  if (!matrix.strided()) return;
  Lookahead& lookahead = Lookahead::of_this_thread();
  if (matrix.columns.contiguous()) {
    lookahead.add(matrix.data, columns * kSize, rows, matrix.rows.stride * kSize);
  } else if (matrix.rows.contiguous()) {
    lookahead.add(matrix.data, rows * kSize, columns, matrix.columns.stride * kSize);
  }
}

// Passes on the tiles of one product, and has the epilogue's own operands fetched while each tile is multiplied.
class EpilogueFetcher final : public Epilogue {
 public:
  // `whole` is the product's place in the kernel's result, and `first` the size of its first tile. `finisher` takes
  // tiles as the product gives them.
  EpilogueFetcher(const FusedEpilogue& fused, const Epilogue& finisher, const Tile& whole, const Tile& first)
      : fused_(fused), finisher_(finisher), whole_(whole) {
    fused.expect({whole.row, first.rows, whole.column, first.columns});
  }

  // A product goes down the rows, and then to the next columns.
  void run(const Tile& done) const override {
    finisher_.run(done);
    const bool is_last = done.row + done.rows == whole_.rows;
    const std::int64_t row = is_last ? 0 : done.row + done.rows;
    const std::int64_t column = is_last ? done.column + done.columns : done.column;
    if (column == whole_.columns) return;
    fused_.expect({whole_.row + row, std::min(done.rows, whole_.rows - row), whole_.column + column,
                   std::min(done.columns, whole_.columns - column)});
  }

 private:
  const FusedEpilogue& fused_;
  const Epilogue& finisher_;
  Tile whole_;
};

}  // namespace dodiff::kernels
