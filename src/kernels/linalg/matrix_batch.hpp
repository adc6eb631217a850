#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "dodiff/dtype.hpp"
#include "dodiff/kernel.hpp"
#include "kernels/gemm/gemm.hpp"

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
  MatrixSlot(const Matrices& matrices, const KernelCall& call, std::int64_t index, const Gemm<double>& gemm,
             std::byte* scratch)
      : matrices_(&matrices), call_(&call), index_(index), gemm_(&gemm), scratch_(scratch) {}

  std::int64_t rows() const { return matrices_->rows; }
  std::int64_t columns() const { return matrices_->columns; }
  // "the matrix", or "matrix 3 of the batch".
  std::string describe() const;

  // Every input has the first one's shape.
  void read(std::size_t input, double* target) const;
  void write(std::size_t output, const double* source, std::int64_t rows, std::int64_t columns) const;
  // Its part of an output that is int64[count, size].
  std::int64_t* integers(std::size_t output, std::int64_t size) const;

  // As Gemm's, for sizes up to the matrix's longer side.
  void multiply(const GemmSizes& sizes, const Matrix<const double>& a, const Matrix<const double>& b,
                const Matrix<double>& c, bool accumulate) const {
    gemm_->multiply(sizes, a, b, c, scratch_, accumulate);
  }

 private:
  const Matrices* matrices_;
  const KernelCall* call_;
  std::int64_t index_;
  const Gemm<double>* gemm_;
  std::byte* scratch_;
};

// Shares the matrices among the threads. Each takes about `cost` * rows * columns * min(rows, columns) operations.
Kernel for_each_matrix(const Matrices& matrices, double cost, std::function<void(const MatrixSlot&)> work);

}  // namespace dodiff::kernels
