#pragma once

#include <cmath>

#include "dodiff/compiler.h"

namespace dodiff::kernels {

// a * b, but 0 if either is 0, even against an infinity or a NaN. The zero may have either sign.
template <class T>
DODIFF_ALWAYS_INLINE T scalar_chain(T a, T b) {
  const T product = a * b;
  if (std::isnan(product) && (a == 0 || b == 0)) [[unlikely]] {
    return 0;
  }
  return product;
}

}  // namespace dodiff::kernels
