#pragma once

#include <string>

#include "dodiff/sparse.hpp"
#include "transforms/helpers.hpp"

namespace dodiff::testing {

// One line for each row, with x for an entry and a dot for a zero. Spaces separate the lines.
inline std::string picture(const SparsityPattern& pattern) {
  std::string text;
  for (std::int64_t row = 0; row < pattern.rows; ++row) {
    if (row > 0) text += ' ';
    for (std::int64_t column = 0; column < pattern.columns; ++column) text += pattern.contains(row, column) ? 'x' : '.';
  }
  return text;
}

inline Variable as_vector(const Variables& variables) {
  Variables parts;
  for (const Variable& variable : variables) parts.push_back(reshape(variable, -1));
  return concatenate(parts);
}

// The dense matrix that sparse_jacobian must equal.
inline Variable dense_jacobian(const Variables& ys, const Variables& xs) {
  const Variable y = as_vector(ys);
  Variables blocks;
  for (const Variable& x : xs) {
    blocks.push_back(reshape(jacobian(y, x, JacobianMode::reverse), {y.shape()[0], x.shape().element_count()}));
  }
  return concatenate(blocks, 1);
}

inline Verdict equals_dense(const SparseDerivative& sparse, const Variable& dense, const Feeds& feeds = {}) {
  const Tensors values = eval({to_dense(sparse), dense}, feeds);
  return close(values[0], values[1], 1e-10);
}

// The sparse Jacobian of the ys, and the sparse Hessian of the sum of their sines, equal the dense ones.
inline Verdict matches_dense(const Variables& ys, const Variables& xs, const Feeds& feeds = {}) {
  if (Verdict first = equals_dense(sparse_jacobian(ys, xs), dense_jacobian(ys, xs), feeds); !first) {
    return {"Jacobian: " + first.reason};
  }
  const Variable total = sum(sin(as_vector(ys)));
  return equals_dense(sparse_hessian(total, xs), dense_jacobian(grad(total, xs), xs), feeds);
}

}  // namespace dodiff::testing
