#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "kernels/gemm/matmul_operand.hpp"
#include "kernels/gemm/matrix.hpp"

// The operands of a matmul of any rank, as a batch of plain matrix products.
namespace dodiff::kernels {

// An operand as a batch of matrices.
struct MatmulMatrices {
  Sizes batch_sizes;
  Sizes batch_strides;
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  std::int64_t row_stride = 1;
  std::int64_t column_stride = 1;

  template <class T>
  Matrix<const T> at(const T* data) const {
    return {data, row_stride, column_stride};
  }
};

inline MatmulMatrices as_matrices(const MatmulOperand& operand, bool vector_is_row) {
  const bool is_vector = operand.sizes.size() == 1;
  MatmulMatrices matrices{.batch_sizes = operand.sizes, .batch_strides = operand.strides};
  const auto take_last = [&](std::int64_t& size, std::int64_t& stride) {
    size = matrices.batch_sizes.back();
    // An axis of one element counts as contiguous.
    stride = size == 1 ? 1 : matrices.batch_strides.back();
    matrices.batch_sizes.pop_back();
    matrices.batch_strides.pop_back();
  };
  take_last(matrices.columns, matrices.column_stride);
  if (!is_vector) take_last(matrices.rows, matrices.row_stride);
  if (is_vector ? !vector_is_row : operand.transposed) {
    std::swap(matrices.rows, matrices.columns);
    std::swap(matrices.row_stride, matrices.column_stride);
  }
  return matrices;
}

// A batch of products, whose results follow one another.
struct MatmulBatch {
  struct BatchAxis {
    std::int64_t size;
    std::int64_t a_stride;
    std::int64_t b_stride;
  };

  MatmulBatch(const MatmulOperand& left, const MatmulOperand& right)
      : a(as_matrices(left, true)), b(as_matrices(right, false)), sizes{a.rows, a.columns, b.columns} {
    if (right.sizes.size() == 1) vector_length = a.rows;
    const std::size_t rank = std::max(a.batch_sizes.size(), b.batch_sizes.size());
    for (std::size_t back = 1; back <= rank; ++back) {
      BatchAxis axis{1, 0, 0};
      const auto read = [&](const MatmulMatrices& operand, std::int64_t& stride) {
        const std::size_t axes = operand.batch_sizes.size();
        if (back > axes || operand.batch_sizes[axes - back] == 1) return;
        axis.size = operand.batch_sizes[axes - back];
        stride = operand.batch_strides[axes - back];
      };
      read(a, axis.a_stride);
      read(b, axis.b_stride);
      add_batch_axis(axis);
    }
  }

  void add_batch_axis(const BatchAxis& axis) {
    if (axis.size == 1) return;
    if (batch.empty() && axis.b_stride == 0 && (sizes.rows == 1 || axis.a_stride == sizes.rows * a.row_stride)) {
      if (sizes.rows == 1) a.row_stride = axis.a_stride;
      sizes.rows *= axis.size;
      return;
    }
    batch.push_back(axis);
    count *= axis.size;
    shares_b = shares_b && axis.b_stride == 0;
  }

  // Where the operands of one product start.
  std::array<std::int64_t, 2> offsets(std::int64_t entry) const {
    std::array<std::int64_t, 2> result{};
    for (const BatchAxis& axis : batch) {
      result[0] += entry % axis.size * axis.a_stride;
      result[1] += entry % axis.size * axis.b_stride;
      entry /= axis.size;
    }
    return result;
  }

  // Whether an operand is used so few times that rounding it would cost more than it saves.
  bool is_thin() const {
    constexpr std::int64_t kFewestUses = 8;
    return std::min(sizes.rows, sizes.columns) < kFewestUses;
  }

  double flops() const {
    return 2 * static_cast<double>(count * sizes.rows * sizes.columns) * static_cast<double>(sizes.depth);
  }

  MatmulMatrices a;
  MatmulMatrices b;
  GemmSizes sizes;
  // The innermost first.
  std::vector<BatchAxis> batch;
  std::int64_t count = 1;
  bool shares_b = true;
  // See Finisher.
  std::int64_t vector_length = 0;
};

}  // namespace dodiff::kernels
