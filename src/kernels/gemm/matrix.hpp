#pragma once

#include <cstdint>

namespace dodiff::kernels {

// Where a matrix's rows or columns lie, in elements: a stride apart, or at listed offsets.
struct Spacing {
  constexpr Spacing(std::int64_t step) : stride(step) {}
  constexpr explicit Spacing(const std::int64_t* list) : offsets(list) {}

  constexpr std::int64_t operator[](std::int64_t index) const {
    return offsets != nullptr ? offsets[index] : index * stride;
  }
  constexpr bool contiguous() const { return offsets == nullptr && stride == 1; }

  std::int64_t stride = 0;
  const std::int64_t* offsets = nullptr;
};

// Element (i, j) lies at data + rows[i] + columns[j]. With lists, that describes the patches of an image.
template <class T>
struct Matrix {
  T* data;
  Spacing rows;
  Spacing columns = 1;

  // The part from element (i, j) on.
  constexpr Matrix from(std::int64_t i, std::int64_t j) const {
    Matrix part = *this;
    part.data += i * rows.stride + j * columns.stride;
    if (rows.offsets != nullptr) part.rows.offsets += i;
    if (columns.offsets != nullptr) part.columns.offsets += j;
    return part;
  }
  constexpr Matrix transposed() const { return {data, columns, rows}; }
  constexpr bool strided() const { return rows.offsets == nullptr && columns.offsets == nullptr; }
};

// [rows, depth] times [depth, columns].
struct GemmSizes {
  std::int64_t rows;
  std::int64_t depth;
  std::int64_t columns;
};

}  // namespace dodiff::kernels
