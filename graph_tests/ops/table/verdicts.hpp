#pragma once

#include <vector>

#include "base/message.hpp"
#include "dodiff/eval.hpp"
#include "support/close.hpp"

// Checks of variables that need no feeds.
namespace dodiff::testing {

// x has the type that was inferred for it, and these elements in row-major order.
inline Verdict holds(const Variable& x, const std::vector<double>& elements, double tolerance = 1e-12) {
  const Tensor value = eval(x);
  if (value.dtype() != x.dtype() || provably_different(x.shape(), value.shape()))
    return {message("it is {}, but was inferred as {}", value.type(), x.type())};
  return close(value.cast(float64).reshaped({value.element_count()}), Tensor({std::ssize(elements)}, elements),
               tolerance);
}

inline Verdict same(const Variable& a, const Variable& b, double tolerance = 1e-10) {
  return close(eval(a), eval(b), tolerance);
}

}  // namespace dodiff::testing
