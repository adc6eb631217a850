#include "ops/linalg/linalg_rules.hpp"

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/reductions.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/size.hpp"

namespace dodiff::ops {
namespace {

Attributes along_rows(const Variable& x) { return {{"axis", x.rank() - 2}, {"batch_axes", x.rank() - 2}}; }

}  // namespace

MatrixDims::MatrixDims(const InferContext& op) : dtype(op.dtype(0)) {
  require_floating(op, 0);
  batch = op.shape(0).dims();
  if (batch.size() < 2) fail("{} must be a matrix, or a batch of them", op.describe(0));
  rows = op.shape(0)[-2];
  columns = op.shape(0)[-1];
  batch.erase(batch.end() - 2, batch.end());
}

MatrixDims MatrixDims::square(const InferContext& op) {
  MatrixDims dims(op);
  if (provably_different(dims.rows, dims.columns)) fail("{} must be square", op.describe(0));
  return dims;
}

Dim MatrixDims::least() const {
  const Dim excess = rows - columns;
  if (!excess.is_static()) return Dim::unknown();
  return excess.size() > 0 ? columns : rows;
}

TensorType MatrixDims::with(const Dims& last) const {
  Dims dims = batch;
  dims.insert(dims.end(), last.begin(), last.end());
  return {dtype, dims};
}

kernels::Matrices matrices_of(const KernelContext& op) {
  const MatrixDims dims(op);
  return {.dtype = dims.dtype,
          .count = product(Shape(dims.batch).sizes()),
          .rows = dims.rows.size(),
          .columns = dims.columns.size()};
}

kernels::Matrices checked_matrices_of(const KernelContext& op) {
  kernels::Matrices matrices = matrices_of(op);
  for (std::size_t output = 0; output < op.output_count() && !op.attribute<bool>("check"); ++output)
    matrices.unchecked_sizes.push_back(product(op.output_sizes(output)) / matrices.count);
  return matrices;
}

std::vector<Batched> batch_matrices(const BatchContext& op) {
  Variables inputs;
  for (std::size_t i = 0; i < op.inputs().size(); ++i) inputs.push_back(op.batched_input(i));
  const Variables results = add_node(op.graph(), op.op().name, inputs, op.attributes());
  return {results.begin(), results.end()};
}

TensorTypes infer_with_directions(const InferContext& op) {
  MatrixDims::square(op);
  for (std::size_t input = 1; input < op.input_count(); ++input) {
    require_same_dtype(op, 0, input);
    require_shape(op, input, op.shape(0));
  }
  return {op.type(0)};
}

// A derivative is symmetric in its directions, of which the gradient is one more.
Gradients differentiate_with_directions(const DiffContext& op) {
  Gradients gradients(op.inputs().size());
  for (std::size_t input = 0; input < gradients.size(); ++input) {
    if (!op.wants(input)) continue;
    Variables inputs = op.inputs();
    (input == 0 ? inputs.emplace_back() : inputs[input]) = op.gradient();
    gradients[input] = apply_op(op.op().name, inputs, op.attributes());
  }
  return gradients;
}

Variable refused_if(const Variable& x, const Variable& condition, const std::string& complaint) {
  return ensured(x, logical_not(condition), complaint, ErrorKind::numerical);
}

Variable unless_masked_out(const Variable& gradient, const Variables& cotangents, const Variables& values) {
  const auto throughout = [](const Variables& matrices, Variable (*holds)(const Input&)) {
    Variable result;
    for (const Variable& x : matrices) {
      const Variable own = all(holds(x), {-2, -1}, true);
      result = result.defined() ? logical_and(result, own) : own;
    }
    return result;
  };
  const Variable is_unused = throughout(cotangents, [](const Input& x) { return equal(x, 0); });
  return where(logical_and(is_unused, logical_not(throughout(values, is_finite))), 0, gradient);
}

std::function<Gradients(const DiffContext&)> sparing_masked(Gradients (*rule)(const DiffContext&)) {
  return [rule](const DiffContext& op) -> Gradients {
    const Variable& a = op.input(0);
    const auto as_matrices = [&](const Variable& x) { return x.rank() < a.rank() ? expand_dims(x, -1) : x; };
    Variables cotangents;
    for (std::size_t i = 0; i < op.op().outputs.most; ++i) {
      if (op.has_gradient(i)) cotangents.push_back(as_matrices(op.gradient(i)));
    }
    return {unless_masked_out(rule(op).front(), cotangents, {a, as_matrices(op.output())})};
  };
}

Variable left_divided(const Variable& t, Triangle triangle, const Variable& b, bool transpose) {
  return apply_op("substitute", {t, b},
                  {{"lower", triangle != Triangle::upper},
                   {"transpose", transpose},
                   {"unit_diagonal", triangle == Triangle::unit_lower}});
}

Variable right_divided_by_transpose(const Variable& b, const Variable& t, Triangle triangle) {
  return flipped(left_divided(t, triangle, flipped(b)));
}

Variable permuted_rows(const Variable& x, const Variable& permutation) {
  return apply_op("gather", {x, permutation}, along_rows(x));
}

Variable unpermuted_rows(const Variable& x, const Variable& permutation) {
  return apply_op("scatter_add", {zeros_like(x), permutation, x}, along_rows(x));
}

}  // namespace dodiff::ops
