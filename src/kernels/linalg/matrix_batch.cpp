#include "kernels/linalg/matrix_batch.hpp"

#include <algorithm>
#include <limits>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "kernels/common/blocks.hpp"

namespace dodiff::kernels {
namespace {

// From [rows, columns] to [columns, rows], in strips whose lines stay in cache.
template <class From, class To>
void transpose(const From* source, To* target, std::int64_t rows, std::int64_t columns) {
  constexpr std::int64_t kStrip = 8;
  for (std::int64_t top = 0; top < rows; top += kStrip) {
    const std::int64_t bottom = std::min(rows, top + kStrip);
    for (std::int64_t j = 0; j < columns; ++j) {
      for (std::int64_t i = top; i < bottom; ++i) target[j * rows + i] = static_cast<To>(source[i * columns + j]);
    }
  }
}

void fill_with_nan(const Matrices& matrices, const KernelCall& call, std::int64_t index) {
  for (std::size_t output = 0; const std::int64_t size : matrices.unchecked_sizes) {
    with_real(matrices.dtype, [&]<class T>(T) {
      std::fill_n(call.output<T>(output++) + (index * size), size, std::numeric_limits<T>::quiet_NaN());
    });
  }
}

}  // namespace

std::string MatrixSlot::describe() const {
  return matrices_->count == 1 ? "the matrix" : message("matrix {} of the batch", index_);
}

void MatrixSlot::read(std::size_t input, double* target) const {
  with_real(matrices_->dtype, [&]<class T>(T) {
    transpose(call_->input<T>(input) + index_ * rows() * columns(), target, rows(), columns());
  });
}

void MatrixSlot::write(std::size_t output, const double* source, std::int64_t rows, std::int64_t columns) const {
  const std::int64_t lines = columns;
  const std::int64_t length = rows;
  with_real(matrices_->dtype,
            [&]<class T>(T) { transpose(source, call_->output<T>(output) + index_ * lines * length, lines, length); });
}

std::int64_t* MatrixSlot::integers(std::size_t output, std::int64_t size) const {
  return call_->output<std::int64_t>(output) + index_ * size;
}

Kernel for_each_matrix(const Matrices& matrices, double cost, std::function<void(const MatrixSlot&)> work) {
  constexpr double kOverheadNanoseconds = 200;
  constexpr double kOperationsPerNanosecond = 4;
  const auto count = static_cast<double>(matrices.count);
  const double flops = count * cost * static_cast<double>(matrices.rows * matrices.columns) *
                       static_cast<double>(std::min(matrices.rows, matrices.columns));
  const Blocks blocks(matrices.count, count * kOverheadNanoseconds + flops / kOperationsPerNanosecond);
  const Gemm<double> gemm;
  const std::int64_t side = std::max(matrices.rows, matrices.columns);
  const auto run = [=, work = std::move(work)](const KernelCall& call) {
    blocks.for_each_item(call, [&](std::int64_t index, std::byte* scratch) {
      try {
        work({matrices, call, index, gemm, scratch});
      } catch (const Error& error) {
        if (matrices.unchecked_sizes.empty() || error.kind() != ErrorKind::numerical) throw;
        fill_with_nan(matrices, call, index);
      }
    });
  };
  return {.run = run,
          .scratch_bytes = gemm.scratch_bytes({.rows = side, .depth = side, .columns = side}),
          .parallel = blocks.parallel(),
          .flops = flops};
}

}  // namespace dodiff::kernels
