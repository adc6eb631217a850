// The op that joins the two runs of linalg_status.cpp.
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/shape.hpp"
#include "ops/linalg/linalg_rules.hpp"

namespace dodiff::ops {

void add_status_ops(OpDefs& all) {
  all.push_back({
      .name = "with_derivative_of",
      .summary = "The first input, with the derivatives of the second. A plan computes the second only for those.",
      .inputs = 2,
      .traits = Trait::elementwise | Trait::any_dtype,
      .infer = [](const InferContext& op) -> TensorTypes {
        require_floating(op, 0);
        require_same_dtype(op, 0, 1);
        require_shape(op, 1, op.shape(0));
        return {op.type(0)};
      },
      .doDiff = [](const DiffContext& op) -> Gradients { return {{}, op.gradient()}; },
      .batch = batch_matrices,
      .decompose = [](const BuildContext& op) -> Variables { return {identity(op.input(0))}; },
  });
}

}  // namespace dodiff::ops
