// A wide matrix is read as its transpose, so everything here is at least as tall as it is wide.
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "kernels/linalg/bands.hpp"
#include "kernels/linalg/divide_and_conquer.hpp"
#include "kernels/linalg/factorizations.hpp"

namespace dodiff::kernels {
namespace {

struct Tall {
  explicit Tall(const Matrices& matrices)
      : rows(std::max(matrices.rows, matrices.columns)),
        columns(std::min(matrices.rows, matrices.columns)),
        transposed(matrices.rows < matrices.columns) {}

  View read(Workspace& space) const {
    const View a = space.matrix(rows, columns);
    space.slot().read(0, a, transposed);
    return a;
  }

  // Whether to reduce only the R of a QR factorisation, which is mostly products, to a band.
  bool starts_with_qr() const { return rows >= 2 * columns && rows * columns > 4096; }
  std::int64_t left_columns(Vectors vectors) const { return vectors == Vectors::full ? rows : columns; }

  std::int64_t rows;
  std::int64_t columns;
  bool transposed;
};

struct Factors {
  View u;
  View s;
  View v;
};

Factors factorize(Workspace& space, const Tall& tall, Vectors vectors) {
  const std::int64_t size = tall.columns;
  const bool with_vectors = vectors != Vectors::none;
  const Factors factors{.u = with_vectors ? space.identity(tall.rows, tall.left_columns(vectors)) : View(),
                        .s = space.matrix(size, 1),
                        .v = with_vectors ? space.identity(size, size) : View()};
  if (size == 0) return factors;
  Workspace own = space;
  View a = tall.read(own);
  const double scale = rescale(own, a);
  if (scale == 0) {
    for (const View& result : {factors.u, factors.s, factors.v}) fill(result, std::numeric_limits<double>::quiet_NaN());
    return factors;
  }
  Reflections q;
  if (tall.starts_with_qr()) {
    const View r = own.zeros(size, size);
    q = triangularize(own, std::exchange(a, r), r);
  }
  const Reduced reduced = bidiagonalize(own, a);
  solve_upper_band(own, reduced.band, factors.u, factors.v);
  for (std::int64_t i = 0; i < size; ++i) factors.s(i, 0) = scale * reduced.band.diagonal[i];
  if (!with_vectors) return factors;
  apply(own, reduced.right, factors.v);
  apply(own, reduced.left, factors.u.block(0, 0, a.rows, std::min(a.rows, factors.u.columns)));
  if (tall.starts_with_qr()) apply(own, q, factors.u);
  return factors;
}

std::int64_t factors_memory(const Tall& tall, Vectors vectors) {
  const std::int64_t size = tall.columns;
  const bool with_vectors = vectors != Vectors::none;
  const std::int64_t left = tall.left_columns(vectors);
  const std::int64_t results =
      Workspace::memory(size) + (with_vectors ? Workspace::memory(tall.rows, left) + Workspace::memory(size, size) : 0);
  const std::int64_t of_qr = tall.starts_with_qr() ? Workspace::memory(size, size + 1) : 0;
  return results + Workspace::memory(tall.rows, size) + of_qr + bidiagonal_memory(size) +
         std::max({reduction_memory(tall.starts_with_qr() ? size : tall.rows, size), band_memory(size, with_vectors),
                   reflections_memory(size, left)});
}

double frobenius_norm(const Workspace& space, const View& a) {
  double squares = 0;
  for (std::int64_t j = 0; j < a.columns; ++j) squares += space.loops().dot(a.column(j), a.column(j), padded(a.rows));
  return std::sqrt(squares);
}

// The inverse of an upper triangle, a column at a time. Earlier blocks of columns come in by one product.
View inverted(Workspace& space, const View& r) {
  constexpr std::int64_t kBlockWidth = 32;
  const View x = space.zeros(r.rows, r.rows);
  for (std::int64_t first = 0; first < r.rows; first += kBlockWidth) {
    const std::int64_t width = std::min(kBlockWidth, r.rows - first);
    if (first > 0)
      multiply(space.slot(), x.block(0, 0, first, first), r.block(0, first, first, width),
               x.block(0, first, first, width));
    for (std::int64_t j = first; j < first + width; ++j) {
      space.loops().add_product(x.block(0, first, padded(j), j - first), &r(first, j), x.column(j));
      space.loops().scale(x.block(0, j, padded(j), 1), -1 / r(j, j));
      x(j, j) = 1 / r(j, j);
    }
  }
  return x;
}

// Writes the pseudo-inverse by way of QR, and says so, unless a singular value may be `cutoff` times the greatest or
// less.
bool write_full_rank_pinv(Workspace space, const Tall& tall, double cutoff) {
  const std::int64_t size = tall.columns;
  const View a = tall.read(space);
  const double scale = rescale(space, a);
  if (scale == 0) return false;
  const View r = space.zeros(size, size);
  const View result = space.zeros(tall.rows, size);
  const Reflections q = triangularize(space, a, r);
  const View inverse = inverted(space, r);
  // The product of the Frobenius norms is at least the greatest singular value over the least.
  const bool is_regular = frobenius_norm(space, r) * frobenius_norm(space, inverse) * cutoff < 1;
  if (!is_regular) return false;
  for (std::int64_t j = 0; j < size; ++j) {
    for (std::int64_t i = j; i < size; ++i) result(i, j) = inverse(j, i);
  }
  apply(space, q, result);
  space.loops().scale(with_padding(result), 1 / scale);
  space.slot().write(0, result, !tall.transposed);
  return true;
}

}  // namespace

Kernel svd(const Matrices& matrices, Vectors vectors) {
  const Tall tall(matrices);
  const double cost = vectors == Vectors::none ? 4 : 20;
  return with_workspace(matrices, cost, factors_memory(tall, vectors), [tall, vectors](Workspace space) {
    auto [u, s, v] = factorize(space, tall, vectors);
    space.slot().write(vectors == Vectors::none ? 0 : 1, s, true);
    if (vectors == Vectors::none) return;
    if (tall.transposed) std::swap(u, v);
    for (std::int64_t j = 0; j < u.columns; ++j) {
      if (make_positive(space, u, j) && j < s.rows) space.loops().scale(lower_rows(v, 0, j, 1), -1);
    }
    for (std::int64_t j = s.rows; j < v.columns; ++j) make_positive(space, v, j);
    space.slot().write(0, u);
    space.slot().write(2, v, true);
  });
}

Kernel pinv(const Matrices& matrices, double cutoff) {
  const Tall tall(matrices);
  // The way through QR needs less than the factors do.
  return with_workspace(matrices, 6, factors_memory(tall, Vectors::thin), [tall, cutoff](Workspace space) {
    if (write_full_rank_pinv(space, tall, cutoff)) return;
    const auto [u, s, v] = factorize(space, tall, Vectors::thin);
    for (std::int64_t j = 0; j < s.rows; ++j)
      space.loops().scale(lower_rows(v, 0, j, 1), s(j, 0) <= cutoff * s(0, 0) ? 0 : 1 / s(j, 0));
    const View result = space.matrix(tall.rows, tall.columns);
    multiply(space.slot(), u, v, result, {.transpose_b = true});
    space.slot().write(0, result, !tall.transposed);
  });
}

}  // namespace dodiff::kernels
