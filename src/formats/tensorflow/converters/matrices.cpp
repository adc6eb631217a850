// Diagonals and linear algebra.
#include "dodiff/ops/matrices.hpp"

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/linalg.hpp"
#include "dodiff/ops/shape.hpp"
#include "formats/tensorflow/call.hpp"

namespace dodiff::tensorflow {
namespace {

Variable adjoint_if_asked(const Call& call) {
  return call.node.flag("adjoint") ? move_axis(call.input(), -1, -2) : call.input();
}

// TensorFlow reads only the lower triangle.
Variable convert_cholesky(const Call& call) {
  const Variable& a = call.input();
  return cholesky(tril(a) + move_axis(tril(a, -1), -1, -2));
}

Variable convert_triangular_solve(const Call& call) {
  return triangular_solve(call.input(0), call.input(1),
                          {.lower = call.node.flag("lower", true), .transpose = call.node.flag("adjoint")});
}

}  // namespace

Converters matrix_converters() {
  return {
      {"Cholesky", convert_cholesky},
      {"Cross", "cross"},
      {"Diag", "diag"},
      {"DiagPart", "diag_part"},
      {"LogMatrixDeterminant", "slogdet"},
      {"MatrixDeterminant", "det"},
      {"MatrixDiag", "diag_embed"},
      {"MatrixDiagPart", "diagonal"},
      {"MatrixInverse", +[](const Call& call) { return inverse(adjoint_if_asked(call)); }},
      {"MatrixSetDiag", "set_diagonal"},
      {"MatrixSolve", +[](const Call& call) { return solve(adjoint_if_asked(call), call.input(1)); }},
      {"MatrixTriangularSolve", convert_triangular_solve},
  };
}

}  // namespace dodiff::tensorflow
