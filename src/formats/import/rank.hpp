#pragma once

#include "base/message.hpp"
#include "dodiff/ops/shape.hpp"

namespace dodiff {

// Returns x with that many axes. Another number is an error: now if x's rank is known, and otherwise when it runs.
inline Variable with_rank(const Variable& x, int rank) {
  if (!x.shape().has_rank()) return reshape(x, reshape(shape_of(x), rank));
  if (x.rank() != rank) fail("{} must have {} axes", x, rank);
  return x;
}

}  // namespace dodiff
