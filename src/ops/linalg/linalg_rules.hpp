#pragma once

#include <functional>
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/shape.hpp"
#include "kernels/linalg/matrix_batch.hpp"
#include "ops/support/rules.hpp"

// What the ops of linear algebra share. Matrices lie in the last two axes.
namespace dodiff::ops {

inline Variable flipped(const Variable& x) { return move_axis(x, -1, -2); }
// a^T b and a b^T.
inline Variable inner_products(const Variable& a, const Variable& b) { return matmul(a, b, {.transpose_a = true}); }
inline Variable outer_products(const Variable& a, const Variable& b) { return matmul(a, b, {.transpose_b = true}); }

// The first input's shape in parts, once it is known to hold floating matrices.
struct MatrixDims {
  explicit MatrixDims(const InferContext& op);
  // Throws unless they are square.
  static MatrixDims square(const InferContext& op);

  // The lesser of the two sizes.
  Dim least() const;
  // The batch's axes and then `last`, in the input's type.
  TensorType with(const Dims& last) const;

  DType dtype;
  Dims batch;
  Dim rows = 0;
  Dim columns = 0;
};

kernels::Matrices matrices_of(const KernelContext& op);
// The same for an op with the attribute "check". Without it, a matrix for which the kernel throws gives NaN.
kernels::Matrices checked_matrices_of(const KernelContext& op);
// The batching rule of an op whose inputs all have the same leading axes.
std::vector<Batched> batch_matrices(const BatchContext& op);

// The rules of an op that gives the gradient of some number by a square matrix, its first input, differentiated along
// each further input.
TensorTypes infer_with_directions(const InferContext& op);
Gradients differentiate_with_directions(const DiffContext& op);

// x, but computing it throws `complaint`, as a numerical error, if any of the bool `condition` is true.
Variable refused_if(const Variable& x, const Variable& condition, const std::string& complaint);

// `gradient`, but zero for each matrix whose `cotangents` are all zero while one of its `values` is not finite: matrix
// products would make that NaN. All are batches of matrices. A mask on finite ones too would break second derivatives.
Variable unless_masked_out(const Variable& gradient, const Variables& cotangents, const Variables& values);
// The rule of an op of one matrix, with that applied.
std::function<Gradients(const DiffContext&)> sparing_masked(Gradients (*rule)(const DiffContext&));

// Which triangle a solve reads, and how.
enum class Triangle : std::uint8_t { lower, unit_lower, upper };
// t^-1 b, t^-T b and b t^-T, for the same leading axes. A zero on the diagonal gives infinities, not an error.
Variable left_divided(const Variable& t, Triangle triangle, const Variable& b, bool transpose = false);
Variable right_divided_by_transpose(const Variable& b, const Variable& t, Triangle triangle);

// Row i of the result is row permutation[i] of x; and the reverse. Both have the same leading axes.
Variable permuted_rows(const Variable& x, const Variable& permutation);
Variable unpermuted_rows(const Variable& x, const Variable& permutation);

}  // namespace dodiff::ops
