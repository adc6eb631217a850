#pragma once

#include <cstdint>

#include "dodiff/dtype.hpp"
#include "dodiff/kernel.hpp"

namespace dodiff::kernels {

// Triangles [count, size, size] and right-hand sides [count, size, columns], of float32 or float64.
struct Substitution {
  DType dtype;
  std::int64_t count;
  std::int64_t size;
  std::int64_t columns;
  bool lower;
  bool transpose;
  bool unit_diagonal;
};

Kernel substitute(const Substitution& problem);

}  // namespace dodiff::kernels
