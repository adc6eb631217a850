#pragma once

#include <cstddef>
#include <cstdint>

#include "dodiff/kernel.hpp"

namespace dodiff::kernels {

// Where a matrix's rows or columns lie, in elements: a stride apart, or at listed offsets.
struct Spacing {
  constexpr Spacing(std::int64_t step) : stride(step) {}
  constexpr explicit Spacing(const std::int64_t* list) : offsets(list) {}

  std::int64_t stride = 0;
  const std::int64_t* offsets = nullptr;
};

// Element (i, j) lies at data + rows[i] + columns[j]. With lists, that describes the patches of an image.
template <class T>
struct Matrix {
  T* data;
  Spacing rows;
  Spacing columns = 1;
};

// [rows, depth] times [depth, columns].
struct GemmSizes {
  std::int64_t rows;
  std::int64_t depth;
  std::int64_t columns;
};

template <class T>
struct TileRoutines;

// Matrix products of float or double on the calling thread. Make one when binding: it picks the instruction set.
template <class T>
class Gemm {
 public:
  Gemm();

  // Enough for any product that is nowhere larger. It is a multiple of 64.
  std::size_t scratch_bytes(const GemmSizes& sizes) const;

  // c = a b, or c += a b. b's spacings are strides, c's columns are contiguous, and `scratch` is aligned to 64.
  void multiply(const GemmSizes& sizes, const Matrix<const T>& a, const Matrix<const T>& b, const Matrix<T>& c,
                std::byte* scratch, bool accumulate = false) const;

 private:
  const TileRoutines<T>* routines_;
};

}  // namespace dodiff::kernels
