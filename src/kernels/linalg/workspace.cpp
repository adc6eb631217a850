#include "kernels/linalg/workspace.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/message.hpp"

namespace dodiff::kernels {

double* Workspace::take(std::int64_t count) {
  if (count > left_) fail(ErrorKind::out_of_memory, "the workspace for {} is too small", slot_->describe());
  left_ -= count;
  return std::exchange(next_, next_ + count);
}

View Workspace::matrix(std::int64_t rows, std::int64_t columns) {
  // Columns that lie a large power of two apart would compete for a few of the caches' sets.
  constexpr std::int64_t kCrowdingRows = 128;
  const std::int64_t height = padded(rows);
  const std::int64_t stride = height % kCrowdingRows == 0 ? height + kRowGroup : height;
  const View a{take(stride * columns), rows, columns, stride};
  for (std::int64_t j = 0; rows < height && j < columns; ++j) std::fill_n(&a(height - kRowGroup, j), kRowGroup, 0.0);
  return a;
}

View Workspace::zeros(std::int64_t rows, std::int64_t columns) {
  const View a = matrix(rows, columns);
  std::fill_n(a.data, a.stride * columns, 0.0);
  return a;
}

View Workspace::identity(std::int64_t rows, std::int64_t columns) {
  const View a = zeros(rows, columns);
  for (std::int64_t i = 0; i < std::min(rows, columns); ++i) a(i, i) = 1;
  return a;
}

Kernel with_workspace(const Matrices& matrices, double cost, std::int64_t memory, std::function<void(Workspace)> work) {
  const WorkspaceLoops loops{column_loops(), orthogonal_loops(), secular_loops()};
  return for_each_matrix(
      matrices, cost, [loops, memory, work = std::move(work)](const MatrixSlot& slot) { work({slot, loops, memory}); },
      memory_for(memory, sizeof(double)));
}

// Gemm is row-major, so it is given c^T = b^T a^T.
void multiply(const MatrixSlot& slot, const View& a, const View& b, const View& c, const ProductOptions& options) {
  const auto operand = [](const View& x, bool transpose) {
    const Matrix<const double> turned{x.data, x.stride};
    return transpose ? turned.transposed() : turned;
  };
  slot.multiply({.rows = c.columns, .depth = options.transpose_a ? a.rows : a.columns, .columns = c.rows},
                operand(b, options.transpose_b), operand(a, options.transpose_a), {c.data, c.stride},
                options.accumulate);
}

void fill(const View& a, double value) {
  for (std::int64_t j = 0; j < a.columns; ++j) std::fill_n(a.column(j), a.rows, value);
}

double scale_for(double largest) {
  // The scale and its reciprocal are both normal.
  constexpr int kMostExponent = std::numeric_limits<double>::max_exponent - 2;
  if (largest == 0 || !std::isfinite(largest)) return 1;
  return std::ldexp(1.0, std::clamp(std::ilogb(largest), -kMostExponent, kMostExponent));
}

double rescale(const Workspace& space, const View& a) {
  const double largest = space.loops().largest(with_padding(a));
  if (std::isnan(largest)) return 0;
  const double scale = scale_for(largest);
  if (scale != 1) space.loops().scale(with_padding(a), 1 / scale);
  return scale;
}

bool make_positive(const Workspace& space, const View& vectors, std::int64_t column) {
  constexpr double kNearly = 1 - 1e-9;
  const View vector = lower_rows(vectors, 0, column, 1);
  const double largest = kNearly * space.loops().largest(vector);
  const double* element = vector.data;
  while (std::abs(*element) < largest) ++element;
  const bool negative = *element < 0;
  if (negative) space.loops().scale(vector, -1);
  return negative;
}

}  // namespace dodiff::kernels
