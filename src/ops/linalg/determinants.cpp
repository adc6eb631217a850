#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/linalg.hpp"
#include "dodiff/ops/math.hpp"
#include "kernels/linalg/factorizations.hpp"
#include "ops/linalg/linalg_rules.hpp"
#include "ops/support/composite.hpp"
#include "ops/support/sparsity_rules.hpp"

namespace dodiff {
namespace ops {
namespace {

// The work triples with each direction, so that no order beyond this could finish.
constexpr std::size_t kMostInputs = 16;

// The gradient of each matrix's one number, times that number's slopes.
Variable times_slopes(const Variable& gradient, const Variable& slopes) {
  return chain(expand_dims(gradient, {-2, -1}), slopes);
}

}  // namespace

void add_determinant_ops(OpDefs& all) {
  all.push_back({
      .name = "det",
      .summary = "The determinant.",
      .onnx_name = "Det",
      .tensorflow_name = "MatrixDeterminant",
      .samediff_names = {"SDMath.matrixDeterminant"},
      .traits = Trait::costly,
      .infer = [](const InferContext& op) -> TensorTypes { return {MatrixDims::square(op).with({})}; },
      .doDiff = [](const DiffContext& op) -> Gradients {
        return {times_slopes(op.gradient(), apply_op("cofactors", op.inputs()))};
      },
      .batch = batch_matrices,
      .kernel = [](const KernelContext& op) { return kernels::det(matrices_of(op)); },
  });
  all.push_back({
      .name = "cofactors",
      .summary = "The determinant's gradient, differentiated along each further input.",
      .inputs = {1, kMostInputs},
      .traits = Trait::costly,
      .infer = infer_with_directions,
      .doDiff = differentiate_with_directions,
      .batch = batch_matrices,
      .sparsity = sparsity_of_matrices,
      .kernel = [](const KernelContext& op) { return kernels::cofactors(matrices_of(op), op.input_count() - 1); },
  });
  all.push_back({
      .name = "slogdet",
      .summary = "The determinant's sign, and the logarithm of its absolute value.",
      .tensorflow_name = "LogMatrixDeterminant",
      .outputs = 2,
      .traits = Trait::costly,
      .infer = [](const InferContext& op) { return TensorTypes(2, MatrixDims::square(op).with({})); },
      .doDiff = [](const DiffContext& op) -> Gradients {
        if (!op.has_gradient(1)) return {};
        return {times_slopes(op.gradient(1), flipped(apply_op("inverse", op.inputs(), {{"check", false}})))};
      },
      .batch = batch_matrices,
      .kernel = [](const KernelContext& op) { return kernels::slogdet(matrices_of(op)); },
  });
  add_composite(all, {"logdet", "The logarithm of the determinant.", "", "", {"SDLinalg.logdet"}},
                {.takes = Takes::reals}, [](const BuildContext& op) {
                  const Slogdet parts = slogdet(op.input(0));
                  return parts.log_abs + log(stop_gradient(parts.sign));
                });
}

}  // namespace ops

Variable det(const Input& a) { return apply_op("det", {a}); }
Variable logdet(const Input& a) { return apply_op("logdet", {a}); }

Slogdet slogdet(const Input& a) {
  const Variables results = add_node(a.graph(), "slogdet", {a});
  return {.sign = results[0], .log_abs = results[1]};
}

}  // namespace dodiff
