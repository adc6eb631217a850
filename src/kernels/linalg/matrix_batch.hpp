#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "dodiff/dtype.hpp"
#include "dodiff/kernel.hpp"
#include "kernels/gemm/gemm.hpp"
#include "kernels/linalg/view.hpp"

namespace dodiff::kernels {

// A row-major [count, rows, columns] of float32 or float64.
struct Matrices {
  DType dtype;
  std::int64_t count;
  std::int64_t rows;
  std::int64_t columns;
  // If a numerical error is to fill that matrix's results with NaN instead: how many elements it has in each output.
  std::vector<std::int64_t> unchecked_sizes{};
};

// One matrix of a batch and its results, seen as column-major float64.
class MatrixSlot {
 public:
  // With no scratch, the slot is outside any block of the call, and has all its threads.
  MatrixSlot(const Matrices& matrices, const KernelCall& call, std::int64_t index, const Gemm<double>& gemm,
             std::byte* memory, std::byte* scratch)
      : matrices_(&matrices), call_(&call), index_(index), gemm_(&gemm), memory_(memory), scratch_(scratch) {}

  std::int64_t rows() const { return matrices_->rows; }
  std::int64_t columns() const { return matrices_->columns; }
  // "the matrix", or "matrix 3 of the batch".
  std::string describe() const;

  // Every input has the first one's shape.
  void read(std::size_t input, const View& target, bool transpose = false) const;
  void read(std::size_t input, double* target) const { read(input, {target, rows(), columns(), rows()}); }
  void write(std::size_t output, const View& source, bool transpose = false) const;
  void write(std::size_t output, const double* source, std::int64_t rows, std::int64_t columns) const;
  // Its part of an output that is int64[count, size].
  std::int64_t* integers(std::size_t output, std::int64_t size) const;

  // What for_each_matrix was asked to set aside. It is aligned to 64.
  std::byte* memory() const { return memory_; }

  // As Gemm's, for sizes up to the matrix's longer side or 64. The bits do not depend on whether threads share it.
  void multiply(const GemmSizes& sizes, const Matrix<const double>& a, const Matrix<const double>& b,
                const Matrix<double>& c, bool accumulate) const;
  // Into how many parts to cut products that have these rows in Gemm's sense, and take these operations in all.
  std::int64_t product_parts(std::int64_t rows, double flops) const;

  // Calls `work(part, slot)` for each part, in parallel if this slot has the threads. The slot given to it has none.
  template <class Work>
  void in_parts(std::int64_t parts, const Work& work) const {
    const auto run = [&](std::int64_t part, std::byte* scratch) {
      work(part, MatrixSlot(*matrices_, *call_, index_, *gemm_, memory_, scratch));
    };
    if (scratch_ == nullptr) {
      call_->for_each_block(parts, run);
      return;
    }
    for (std::int64_t part = 0; part < parts; ++part) run(part, scratch_);
  }

 private:
  const Matrices* matrices_;
  const KernelCall* call_;
  std::int64_t index_;
  const Gemm<double>* gemm_;
  std::byte* memory_;
  std::byte* scratch_;
};

// Shares the matrices among the threads. Each takes about `cost` * rows * columns * min(rows, columns) operations.
// Work that asks for memory is taken to divide itself with in_parts(). So a lone matrix then has all the threads, and
// so has each in turn if they are too large to give every thread that memory.
Kernel for_each_matrix(const Matrices& matrices, double cost, std::function<void(const MatrixSlot&)> work,
                       std::size_t memory_bytes = 0);

}  // namespace dodiff::kernels
