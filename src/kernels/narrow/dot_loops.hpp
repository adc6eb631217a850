#pragma once

#include <cstdint>

#include "kernels/narrow/narrow_matrix.hpp"

// The dot products of one row x with the rows of a narrow matrix, which is read once and in order.
//
// Codes are loaded as vectors of 32-bit words. A lane then holds 4 or 8 neighbouring codes, and x is rearranged to
// match.
namespace dodiff::kernels {

// The rows of one call of DotLoops::dots.
inline constexpr std::int64_t kMostDotRows = 32;

// Whether the loops can read this matrix.
bool suits_dots(const NarrowMatrix& matrix);
// The floats of a prepared x, and of the scratch memory of `dots`.
std::int64_t prepared_size(const NarrowMatrix& matrix);
std::int64_t dot_scratch_size(const NarrowMatrix& matrix);

struct DotLoops {
  // Rearranges x. A loop on integers takes the results of RowLoops::round, and the others take no scales.
  void (*prepare)(const NarrowMatrix& matrix, const float* x, const float* scales, float* prepared);
  // y[i] = x . row (first + i), for `count` rows. Reals are multiplied by x itself, and need no preparation.
  void (*dots)(const NarrowMatrix& matrix, std::int64_t first, std::int64_t count, const float* prepared, float* y,
               float* scratch);
  bool on_integers;
};

// Those of the instruction set in use. They work on integers if x is rounded and the processor gains from that.
DotLoops dot_loops(const NarrowMatrix& matrix, bool is_rounded);

}  // namespace dodiff::kernels
