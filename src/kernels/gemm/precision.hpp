#pragma once

#include <utility>

#include "dodiff/dtype.hpp"

namespace dodiff::kernels {

// While it lives, the float32 products that this thread binds round their operands to this type: float32 or bfloat16.
// A kernel takes part by making its Gemm from ProductPrecision::current(). Nothing reads it while a kernel runs.
class ProductPrecision {
 public:
  explicit ProductPrecision(DType precision) : outer_(std::exchange(current_, precision)) {}
  ProductPrecision(const ProductPrecision&) = delete;
  ProductPrecision& operator=(const ProductPrecision&) = delete;
  ~ProductPrecision() { current_ = outer_; }

  static DType current() { return current_; }

 private:
  static inline thread_local DType current_ = float32;

  DType outer_;
};

}  // namespace dodiff::kernels
