#include <algorithm>
#include <limits>

#include "kernels/linalg/bands.hpp"
#include "kernels/linalg/divide_and_conquer.hpp"
#include "kernels/linalg/factorizations.hpp"
#include "kernels/linalg/spectrum.hpp"

namespace dodiff::kernels {
namespace {

// Only as much of the upper triangle changes as tridiagonalize() reads.
void symmetrize(const View& a) {
  for (std::int64_t top = 0; top < a.rows; top += kRowGroup) {
    const std::int64_t bottom = std::min(top + kRowGroup, a.rows);
    for (std::int64_t j = 0; j < top; ++j) {
      for (std::int64_t i = top; i < bottom; ++i) a(i, j) = (0.5 * a(i, j)) + (0.5 * a(j, i));
    }
    for (std::int64_t j = top; j < bottom; ++j) {
      for (std::int64_t i = j + 1; i < bottom; ++i) a(i, j) = a(j, i) = (0.5 * a(i, j)) + (0.5 * a(j, i));
    }
    // The rest must not count towards the matrix's scale.
    for (std::int64_t j = top; j < bottom; ++j) std::fill_n(a.column(j), top, 0.0);
  }
}

}  // namespace

Spectrum spectrum_of(Workspace& space, bool with_vectors) {
  const std::int64_t size = space.slot().rows();
  const View values = space.matrix(size, 1);
  const View vectors = with_vectors ? space.identity(size, size) : View();
  Workspace own = space;
  const View a = own.matrix(size, size);
  space.slot().read(0, a, true);
  symmetrize(a);
  const double scale = rescale(own, a);
  if (scale == 0) {
    for (const View& result : {values, vectors}) fill(result, std::numeric_limits<double>::quiet_NaN());
  } else if (size > 0) {
    const Reduced reduced = tridiagonalize(own, a);
    solve_symmetric_band(own, reduced.band, vectors);
    for (std::int64_t i = 0; i < size; ++i) values(i, 0) = scale * reduced.band.diagonal[i];
    if (with_vectors) apply(own, reduced.left, vectors);
  }
  return {.finite = scale != 0, .values = values, .vectors = vectors};
}

std::int64_t spectrum_memory(std::int64_t size, bool with_vectors) {
  return Workspace::memory(size, 1 + (with_vectors ? 2 * size : size)) + tridiagonal_memory(size) +
         std::max({reduction_memory(size, size), band_memory(size, with_vectors), reflections_memory(size, size)});
}

Kernel eigh(const Matrices& matrices, Vectors vectors) {
  const bool with_vectors = vectors != Vectors::none;
  return with_workspace(matrices, with_vectors ? 9 : 2, spectrum_memory(matrices.rows, with_vectors),
                        [with_vectors](Workspace space) {
                          const Spectrum spectrum = spectrum_of(space, with_vectors);
                          space.slot().write(0, spectrum.values, true);
                          if (!with_vectors) return;
                          for (std::int64_t j = 0; j < spectrum.vectors.columns; ++j)
                            make_positive(space, spectrum.vectors, j);
                          space.slot().write(1, spectrum.vectors);
                        });
}

}  // namespace dodiff::kernels
