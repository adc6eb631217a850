#pragma once

#include <cstdint>

#include "kernels/gemm/tiles.hpp"

// The vector loops that round a product's float32 operands to bfloat16. They write words of 32 bits, which are declared
// as floats. A word holds two consecutive terms of a sum where the processor multiplies pairs of bfloat16, and one
// elsewhere. If the number of terms is odd, the last pair ends with a zero.
namespace dodiff::kernels {

// The most terms that RoundingRoutines::along takes.
inline constexpr std::int64_t kMostRoundedTerms = 640;
// The most columns that RoundingRoutines::across takes, unless they are contiguous and its panels are whole vectors.
inline constexpr std::int64_t kMostScatteredColumns = 72;
// Both may write this many words past the end of a row.
inline constexpr std::int64_t kRoundingSlack = 16;

template <class T>
struct RoundingRoutines {
  // In a word.
  std::int64_t terms;
  // TileRoutines::multiply on words, in which the depth is counted too.
  void (*multiply)(const TileProduct<T>& product);
  // Rounds a [rows, depth] matrix into rows of words. It is fast where the columns of `source` are adjacent.
  void (*along)(const Matrix<const T>& source, std::int64_t rows, std::int64_t depth, T* target, std::int64_t stride);
  // Rounds a [depth, columns] matrix into panels of `width` columns, with zeros up to a whole vector. It too is fast
  // where the columns of `source` are adjacent.
  void (*across)(const Matrix<const T>& source, std::int64_t depth, std::int64_t columns, const Panels<T>& target,
                 std::int64_t width);
};

// Those of the instruction set in use.
const RoundingRoutines<float>& rounding_routines();

}  // namespace dodiff::kernels
