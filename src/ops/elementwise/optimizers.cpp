#include "base/settings.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/math.hpp"
#include "kernels/elementwise/adam.hpp"
#include "ops/support/rules.hpp"

namespace dodiff::ops {
namespace {

kernels::AdamSettings adam_settings(const OpContext& op) {
  const kernels::AdamSettings settings{.beta1 = op.attribute<double>("beta1"),
                                       .beta2 = op.attribute<double>("beta2"),
                                       .epsilon = op.attribute<double>("epsilon")};
  check_setting("epsilon", settings.epsilon);
  check_fraction("beta1", settings.beta1);
  check_fraction("beta2", settings.beta2);
  return settings;
}

TensorTypes infer_adam(const InferContext& op) {
  adam_settings(op);
  require_floating(op, 0);
  for (std::size_t input = 1; input < op.input_count(); ++input) {
    require_same_dtype(op, 0, input);
    require_shape(op, input, input < 4 ? op.shape(0) : Shape());
  }
  return {op.type(0), op.type(0), op.type(0)};
}

Variables decompose_adam(const BuildContext& op) {
  const auto [beta1, beta2, epsilon] = adam_settings(op);
  const Variable& gradient = op.input(3);
  const Variable first = (beta1 * op.input(1)) + ((1 - beta1) * gradient);
  const Variable second = (beta2 * op.input(2)) + ((1 - beta2) * gradient * gradient);
  return {op.input(0) - (op.input(4) * (first / ((sqrt(second) * op.input(5)) + epsilon))), first, second};
}

}  // namespace

void add_optimizer_ops(OpDefs& all) {
  all.push_back({
      .name = "adam_update",
      .summary = "Given a parameter, its moments m and v, its gradient, and the scalars step and correction: the "
                 "parameter less step * m / (sqrt(v) * correction + epsilon), and the new m and v that this uses.",
      .inputs = 6,
      .outputs = 3,
      .attributes = {{"beta1", 0.9}, {"beta2", 0.999}, {"epsilon", 1e-8}},
      .traits = Trait::in_place | Trait::infallible,
      .infer = infer_adam,
      .decompose = decompose_adam,
      .kernel =
          [](const KernelContext& op) {
            return kernels::adam_kernel(op.dtype(0), product(op.sizes(0)), adam_settings(op));
          },
  });
}

}  // namespace dodiff::ops
