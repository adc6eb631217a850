#pragma once

#include <cstdint>

#include "kernels/gemm/matrix.hpp"

// The vector loops beneath every matrix product and convolution.
namespace dodiff::kernels {

class Lookahead;

// A right operand cut into panels of TileRoutines::panel_columns columns. Each row of a panel is contiguous, and may
// be read up to a whole vector.
template <class T>
struct Panels {
  T* data;
  std::int64_t row_stride;
  std::int64_t panel_stride;
};

// c = a b, or c += a b, where a(i, k) is a[a_rows[i] + a_depths[k]] and c(i, j) is c[c_rows[i] + j]. No size is 0.
template <class T>
struct TileProduct {
  GemmSizes sizes;
  const T* a;
  const std::int64_t* a_rows;
  const std::int64_t* a_depths;
  Panels<const T> b;
  T* c;
  const std::int64_t* c_rows;
  bool accumulate;
  Lookahead* lookahead = nullptr;
};

// In a packed left operand, element (i, k) lies at (i - i % kStripRows) * depth + k * kStripRows + i % kStripRows.
inline constexpr std::int64_t kStripRows = 6;

template <class T>
struct TileRoutines {
  std::int64_t lanes;
  std::int64_t panel_columns;

  // Covers c with register tiles, a row of tiles at a time: a's rows stay in the first cache while b streams by.
  void (*multiply)(const TileProduct<T>& product);
  // Copies a matrix into panels, with zeros up to a whole vector. Its columns are a stride apart.
  void (*pack)(const Matrix<const T>& source, std::int64_t rows, std::int64_t columns, const Panels<T>& target);
  // Copies a left operand whose columns are contiguous, and `stride` apart, into strips of kStripRows rows.
  void (*pack_left)(const T* source, std::int64_t stride, std::int64_t rows, std::int64_t depth, T* target);
  // c = a b, or c += a b, for few columns, where a's rows and b's columns are contiguous. All spacings are strides.
  void (*dots)(const GemmSizes& sizes, const Matrix<const T>& a, const Matrix<const T>& b, const Matrix<T>& c,
               bool accumulate);
  // target[i] = the sum, in order, of parts[part * part_stride + i].
  void (*add_parts)(const T* parts, std::int64_t part_count, std::int64_t part_stride, T* target, std::int64_t count);
  // `multiply` where each element of a and b is a pair of bfloat16 terms. It is null but for float on AVX-512, and runs
  // only on a processor with AVX512-BF16.
  void (*multiply_pairs)(const TileProduct<T>& product);
};

// Those of the instruction set in use.
const TileRoutines<float>& tile_routines(float /*type*/);
const TileRoutines<double>& tile_routines(double /*type*/);

}  // namespace dodiff::kernels
