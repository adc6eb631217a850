#pragma once

#include <cmath>

namespace dodiff::kernels {

// a * b, but 0 if either is 0, even against an infinity or a NaN. The zero may have either sign.
template <class T>
[[gnu::always_inline]] inline T scalar_chain(T a, T b) {
  const T product = a * b;
  if (std::isnan(product) && (a == 0 || b == 0)) [[unlikely]] {
    return 0;
  }
  return product;
}

}  // namespace dodiff::kernels
