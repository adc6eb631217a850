// Both reductions put off the changes to the rest of the matrix for a panel of steps, and then make them with one
// product. Until then the true matrix is a + L R^T, where each step adds two columns to L and to R. So a step only
// reads the rest of the matrix, and does that once.
#include "kernels/linalg/bands.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "kernels/common/blocks.hpp"

namespace dodiff::kernels {
namespace {

constexpr std::int64_t kPanelSteps = 16;
constexpr std::int64_t kMostParts = 16;

// One number for each column of L or R.
using PanelRow = std::array<double, 2 * kPanelSteps>;

std::int64_t panel_columns(std::int64_t columns) { return 2 * std::min(columns, kPanelSteps); }

// Into how many parts a pass over these columns is cut. Each has its own sums, so that depends on the sizes alone.
std::int64_t pass_parts(std::int64_t columns, std::int64_t elements) {
  constexpr double kElementsPerNanosecond = 8;
  constexpr std::int64_t kLeastColumns = 16;
  const std::int64_t worthwhile = Blocks::worthwhile(static_cast<double>(elements) / kElementsPerNanosecond);
  return std::max<std::int64_t>(std::min({worthwhile, kMostParts, columns / kLeastColumns}), 1);
}

// Calls `pass(part, sums)` for each part, with zeros from row `top` on, and leaves the total of those sums in `total`.
// `others` has a column for every part but the first.
template <class Pass>
void sum_over_parts(const Workspace& space, std::int64_t parts, const View& others, std::int64_t top, double* total,
                    const Pass& pass) {
  const auto run = [&](std::int64_t part) {
    double* sums = part == 0 ? total : others.column(part - 1);
    std::fill(sums + top, sums + padded(others.rows), 0.0);
    pass(part, sums);
  };
  if (parts == 1) {
    run(0);
    return;
  }
  space.slot().in_parts(parts, [&](std::int64_t part, const MatrixSlot& /*slot*/) { run(part); });
  std::array<double, kMostParts> ones{};
  ones.fill(1);
  space.loops().add_product(lower_rows(others, top, 0, parts - 1), ones.data(), total + top);
}

// Where a part starts, if the columns [top, size) of a lower triangle are cut into equal areas of whole groups.
std::int64_t triangle_cut(std::int64_t top, std::int64_t size, std::int64_t part, std::int64_t parts) {
  if (part == 0 || part == parts) return part == 0 ? top : size;
  const double fraction = 1 - std::sqrt(1 - (static_cast<double>(part) / static_cast<double>(parts)));
  return top + group_start(static_cast<std::int64_t>(fraction * static_cast<double>(size - top)) + (kRowGroup / 2));
}

std::int64_t triangle_parts(std::int64_t size) { return pass_parts(size, size * size / 2); }

// a += L R^T in the lower triangle from row and column `top` on, where R is L with the columns of each pair swapped.
void update_triangle(Workspace space, const View& a, const View& left, std::int64_t top) {
  constexpr std::int64_t kStripWidth = 48;
  const std::int64_t size = a.rows;
  const View right = space.matrix(size, left.columns);
  const std::int64_t parts = triangle_parts(size - top);
  space.slot().in_parts(parts, [&](std::int64_t part, const MatrixSlot& slot) {
    const std::int64_t end = triangle_cut(top, size, part + 1, parts);
    for (std::int64_t j = triangle_cut(top, size, part, parts); j < end; j += kStripWidth) {
      const std::int64_t width = std::min(kStripWidth, end - j);
      for (std::int64_t i = 0; i < left.columns; ++i) std::copy_n(&left(j, i ^ 1), width, &right(j, i));
      multiply(slot, left.block(j, 0, size - j, left.columns), right.block(j, 0, width, left.columns),
               a.block(j, j, size - j, width), {.transpose_b = true, .accumulate = true});
    }
  });
}

// The first `count` elements of a row.
const double* row_of(const View& panel, std::int64_t row, std::int64_t count, PanelRow& storage) {
  for (std::int64_t i = 0; i < count; ++i) storage[i] = panel(row, i);
  return storage.data();
}

const double* with_pairs_swapped(PanelRow& row, std::int64_t count) {
  for (std::int64_t i = 0; i < count; i += 2) std::swap(row[i], row[i + 1]);
  return row.data();
}

}  // namespace

// A step's columns of L are its reflection's v, and the w for which the reflected matrix is a + v w^T + w v^T.
Reduced tridiagonalize(Workspace& space, const View& a) {
  const WorkspaceLoops& loops = space.loops();
  const std::int64_t size = a.rows;
  const Band band{space.array(size), space.array(size), size};
  double* scales = space.array(size);
  Workspace own = space;
  const View left = own.matrix(size, panel_columns(size));
  const View others = own.matrix(size, triangle_parts(size) - 1);
  PanelRow row{};
  for (std::int64_t k = 0;; ++k) {
    const std::int64_t done = 2 * (k % kPanelSteps);
    if (done == 0 && k > 0) update_triangle(own, a, left, k);
    double* v = a.column(k);
    row_of(left, k, done, row);
    loops.add_product(lower_rows(left, group_start(k), 0, done), with_pairs_swapped(row, done), v + group_start(k));
    band.diagonal[k] = v[k];
    if (k + 1 == size) break;
    const Reflection reflection = make_reflection(own, a, k, k + 1);
    band.beside[k] = reflection.length;
    scales[k] = reflection.scale;

    const std::int64_t top = group_start(k + 1);
    const View earlier = lower_rows(left, top, 0, done);
    double* w = left.column(done + 1);
    std::copy_n(v + top, earlier.rows, &left(top, done));
    if (reflection.scale == 0) {
      std::fill_n(w + top, earlier.rows, 0.0);
      continue;
    }
    const std::int64_t parts = triangle_parts(size - top);
    sum_over_parts(own, parts, others, top, w, [&](std::int64_t part, double* sums) {
      loops.add_symmetric_product(with_padding(a), std::max(triangle_cut(top, size, part, parts), (k + 1) / 4 * 4),
                                  triangle_cut(top, size, part + 1, parts), v, sums);
    });
    loops.dots(earlier, v + top, row.data());
    loops.add_product(earlier, with_pairs_swapped(row, done), w + top);
    const double along_v = -0.5 * reflection.scale * loops.dot(v + top, w + top, earlier.rows);
    loops.add_product(lower_rows(a, top, k, 1), &along_v, w + top);
    loops.scale(lower_rows(left, top, done + 1, 1), -reflection.scale);
    std::fill(w + top, w + k + 1, 0.0);
  }
  const Reflections basis{a.block(0, 0, size, size - 1), scales};
  return {.band = band, .left = basis, .right = basis};
}

// A step adds u y^T for its left reflection u, and x v^T for its right one v. That v is the finished row r, except for
// its first element and a factor. So the pass that computes r can also multiply by it, and a v follows from a r.
Reduced bidiagonalize(Workspace& space, const View& a) {
  const WorkspaceLoops& loops = space.loops();
  const std::int64_t size = a.columns;
  const Band band{space.array(size), space.array(size), size};
  double* left_scales = space.array(size);
  double* right_scales = space.array(size);
  const View rights = space.zeros(size, size - 1);
  Workspace own = space;
  const View left = own.matrix(a.rows, panel_columns(size));
  const View right = own.matrix(size, panel_columns(size));
  const View others = own.matrix(a.rows, pass_parts(size, padded(a.rows) * size) - 1);
  PanelRow row{};
  for (std::int64_t k = 0;; ++k) {
    const std::int64_t done = 2 * (k % kPanelSteps);
    if (done == 0 && k > 0) {
      multiply(own.slot(), left.block(k, 0, a.rows - k, left.columns), right.block(k, 0, size - k, left.columns),
               a.block(k, k, a.rows - k, size - k), {.transpose_b = true, .accumulate = true});
    }
    const std::int64_t top = group_start(k);
    const View lefts = lower_rows(left, top, 0, done);
    double* u = &a(top, k);
    loops.add_product(lefts, row_of(right, k, done, row), u);
    const Reflection of_column = make_reflection(own, a, k, k);
    band.diagonal[k] = of_column.length;
    left_scales[k] = of_column.scale;
    if (k + 1 == size) break;
    std::copy_n(u, lefts.rows, &left(top, done));

    // The panel's shares of y and r, and then the matrix's.
    const View earlier = lower_rows(right, top, 0, done);
    double* y = right.column(done);
    double* r = rights.column(k);
    double* x = left.column(done + 1);
    std::fill_n(y + top, earlier.rows, 0.0);
    loops.dots(lefts, u, row.data());
    loops.add_product(earlier, row.data(), y + top);
    loops.add_product(earlier, row_of(left, k, done, row), r + top);
    const std::int64_t width = size - k - 1;
    const std::int64_t parts = pass_parts(width, lefts.rows * width);
    sum_over_parts(own, parts, others, top, x, [&](std::int64_t part, double* sums) {
      const std::int64_t begin = k + 1 + (width * part / parts);
      const std::int64_t end = k + 1 + (width * (part + 1) / parts);
      loops.reflect_and_multiply(lower_rows(a, top, begin, end - begin),
                                 {.u = u, .scale = of_column.scale, .row = k - top, .y = y + begin, .r = r + begin},
                                 sums + top);
    });
    std::fill(y + top, y + k + 1, 0.0);

    const Reflection of_row = make_reflection(own, rights, k, k + 1);
    band.beside[k] = of_row.length;
    right_scales[k] = of_row.scale;
    std::copy_n(r + top, earlier.rows, &right(top, done + 1));
    const double first_change = -of_row.length;
    loops.add_product(lower_rows(a, top, k + 1, 1), &first_change, x + top);
    loops.scale(lower_rows(left, top, done + 1, 1), -of_row.scale * of_row.factor);
    loops.dots(lower_rows(right, top, 0, done + 1), r + top, row.data());
    for (std::int64_t i = 0; i <= done; ++i) row[i] *= -of_row.scale;
    loops.add_product(lower_rows(left, top, 0, done + 1), row.data(), x + top);
    std::fill(x + top, x + k + 1, 0.0);
  }
  return {.band = band, .left = {a, left_scales}, .right = {rights, right_scales}};
}

std::int64_t tridiagonal_memory(std::int64_t size) { return Workspace::memory(size, 3); }

std::int64_t bidiagonal_memory(std::int64_t columns) { return Workspace::memory(columns, columns + 4); }

std::int64_t reduction_memory(std::int64_t rows, std::int64_t columns) {
  return Workspace::memory(rows, panel_columns(columns) + pass_parts(columns, padded(rows) * columns)) +
         Workspace::memory(columns, panel_columns(columns));
}

}  // namespace dodiff::kernels
