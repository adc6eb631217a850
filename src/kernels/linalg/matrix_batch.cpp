#include "kernels/linalg/matrix_batch.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "kernels/common/blocks.hpp"

namespace dodiff::kernels {
namespace {

template <class T>
struct Lines {
  T* data;
  std::int64_t stride;
};

// Copies `count` lines of `length` elements. A transpose goes in strips whose lines stay in cache.
template <class From, class To>
void copy_lines(Lines<const From> source, Lines<To> target, std::int64_t count, std::int64_t length, bool transpose) {
  constexpr std::int64_t kStrip = 8;
  if (!transpose) {
    for (std::int64_t i = 0; i < count; ++i) {
      for (std::int64_t j = 0; j < length; ++j)
        target.data[i * target.stride + j] = static_cast<To>(source.data[i * source.stride + j]);
    }
    return;
  }
  for (std::int64_t top = 0; top < count; top += kStrip) {
    const std::int64_t bottom = std::min(count, top + kStrip);
    for (std::int64_t j = 0; j < length; ++j) {
      for (std::int64_t i = top; i < bottom; ++i)
        target.data[j * target.stride + i] = static_cast<To>(source.data[i * source.stride + j]);
    }
  }
}

// The same, on the slot's threads if there is much to copy. The longer side is cut.
template <class From, class To>
void copy_in_parts(const MatrixSlot& slot, Lines<const From> source, Lines<To> target, std::int64_t count,
                   std::int64_t length, bool transpose) {
  constexpr double kElementsPerNanosecond = 8;
  const std::int64_t parts = Blocks::worthwhile(static_cast<double>(count * length) / kElementsPerNanosecond);
  if (parts == 1) {
    copy_lines(source, target, count, length, transpose);
    return;
  }
  slot.in_parts(parts, [&](std::int64_t part, const MatrixSlot& /*slot*/) {
    const std::int64_t side = std::max(count, length);
    const std::int64_t first = side * part / parts;
    const std::int64_t size = (side * (part + 1) / parts) - first;
    const bool cuts_lines = count >= length;
    copy_lines<From, To>({source.data + (first * (cuts_lines ? source.stride : 1)), source.stride},
                         {target.data + (first * (cuts_lines != transpose ? target.stride : 1)), target.stride},
                         cuts_lines ? size : count, cuts_lines ? length : size, transpose);
  });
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

void MatrixSlot::read(std::size_t input, const View& target, bool transpose) const {
  with_real(matrices_->dtype, [&]<class T>(T) {
    copy_in_parts<T, double>(*this, {call_->input<T>(input) + index_ * rows() * columns(), columns()},
                             {target.data, target.stride}, rows(), columns(), !transpose);
  });
}

void MatrixSlot::write(std::size_t output, const View& source, bool transpose) const {
  with_real(matrices_->dtype, [&]<class T>(T) {
    T* target = call_->output<T>(output) + index_ * source.rows * source.columns;
    copy_in_parts<double, T>(*this, {source.data, source.stride}, {target, transpose ? source.rows : source.columns},
                             source.columns, source.rows, !transpose);
  });
}

void MatrixSlot::write(std::size_t output, const double* source, std::int64_t rows, std::int64_t columns) const {
  with_real(matrices_->dtype, [&]<class T>(T) {
    const std::int64_t count = columns;
    const std::int64_t length = rows;
    copy_lines<double, T>({source, rows}, {call_->output<T>(output) + index_ * rows * columns, columns}, count, length,
                          true);
  });
}

std::int64_t* MatrixSlot::integers(std::size_t output, std::int64_t size) const {
  return call_->output<std::int64_t>(output) + index_ * size;
}

std::int64_t MatrixSlot::product_parts(std::int64_t rows, double flops) const {
  // Each part packs the right operand anew, which few rows repay only if that brings in a second thread.
  constexpr std::int64_t kUsualRows = 96;
  constexpr std::int64_t kLeastRows = 16;
  constexpr double kOperationsPerNanosecond = 128;
  if (scratch_ != nullptr || rows < 2 * kLeastRows) return 1;
  const std::uint64_t most = std::bit_floor(static_cast<std::uint64_t>(std::max<std::int64_t>(rows / kUsualRows, 2)));
  return std::min(static_cast<std::int64_t>(most), Blocks::worthwhile(flops / kOperationsPerNanosecond));
}

void MatrixSlot::multiply(const GemmSizes& sizes, const Matrix<const double>& a, const Matrix<const double>& b,
                          const Matrix<double>& c, bool accumulate) const {
  if (scratch_ != nullptr) {
    gemm_->multiply(sizes, a, b, c, scratch_, accumulate);
    return;
  }
  const std::int64_t parts =
      product_parts(sizes.rows, 2 * static_cast<double>(sizes.rows * sizes.depth * sizes.columns));
  call_->for_each_block(parts, [&](std::int64_t part, std::byte* scratch) {
    const std::int64_t first = sizes.rows * part / parts;
    const std::int64_t end = sizes.rows * (part + 1) / parts;
    gemm_->multiply({end - first, sizes.depth, sizes.columns}, a.from(first, 0), b, c.from(first, 0), scratch,
                    accumulate);
  });
}

Kernel for_each_matrix(const Matrices& matrices, double cost, std::function<void(const MatrixSlot&)> work,
                       std::size_t memory_bytes) {
  constexpr double kOverheadNanoseconds = 200;
  constexpr double kOperationsPerNanosecond = 4;
  constexpr double kLeastSharedOperations = 2e6;
  constexpr std::size_t kMostBytesAThread = std::size_t{16} << 20;
  const auto count = static_cast<double>(matrices.count);
  const double flops = count * cost * static_cast<double>(matrices.rows * matrices.columns) *
                       static_cast<double>(std::min(matrices.rows, matrices.columns));
  const bool in_turn =
      memory_bytes > kMostBytesAThread || (memory_bytes > 0 && matrices.count == 1 && flops >= kLeastSharedOperations);
  const Blocks blocks(matrices.count, count * kOverheadNanoseconds + flops / kOperationsPerNanosecond);
  const Gemm<double> gemm;
  const std::int64_t side = std::max({matrices.rows, matrices.columns, std::int64_t{64}});
  const std::size_t gemm_bytes = gemm.scratch_bytes({.rows = side, .depth = side, .columns = side});
  const auto run = [=, work = std::move(work)](const KernelCall& call) {
    const auto visit = [&](std::int64_t index, std::byte* scratch) {
      try {
        work({matrices, call, index, gemm, in_turn ? call.workspace : scratch + gemm_bytes, scratch});
      } catch (const Error& error) {
        if (matrices.unchecked_sizes.empty() || error.kind() != ErrorKind::numerical) throw;
        fill_with_nan(matrices, call, index);
      }
    };
    if (!in_turn) {
      blocks.for_each_item(call, visit);
      return;
    }
    for (std::int64_t index = 0; index < matrices.count; ++index) visit(index, nullptr);
  };
  return {.run = run,
          .workspace_bytes = in_turn ? memory_bytes : 0,
          .scratch_bytes = gemm_bytes + (in_turn ? 0 : memory_bytes),
          .parallel = in_turn || blocks.parallel(),
          .flops = flops};
}

}  // namespace dodiff::kernels
