#include <cmath>

#include "dodiff/ops/linalg.hpp"
#include "kernels/linalg/symmetric_function.hpp"
#include "ops/linalg/linalg_rules.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/sparsity_rules.hpp"

// Functions of a symmetric matrix.
namespace dodiff {
namespace ops {
namespace {

using Kind = kernels::ScalarFunction::Kind;

constexpr Choice<Kind, 3> kFunction{"function", {"exp", "log", "power"}};

kernels::ScalarFunction function_of(const OpContext& op) {
  const auto exponent = op.attribute<double>("exponent");
  if (!std::isfinite(exponent)) fail("\"exponent\" is {}, but must be finite", exponent);
  return {.kind = kFunction.of(op), .exponent = exponent};
}

Variable apply_function(const Variable& a, Kind kind, double exponent = 1) {
  return apply_op("symmetric_function", {a}, {kFunction.set(kind), {"exponent", exponent}});
}

}  // namespace

void add_symmetric_function_ops(OpDefs& all) {
  all.push_back({
      .name = "symmetric_function",
      .summary =
          "The exponential, logarithm or power of a matrix's symmetric part, differentiated along each further input. "
          "Without `check`, an eigenvalue outside the function's domain gives NaN.",
      .inputs = {1, kernels::kMostPoints},
      .attributes = {{"function", AttributeKind::text}, {"exponent", 1.0}, {"check", true}},
      .traits = Trait::costly,
      .infer =
          [](const InferContext& op) {
            function_of(op);
            return infer_with_directions(op);
          },
      .doDiff = differentiate_with_directions,
      .batch = batch_matrices,
      .sparsity = sparsity_of_matrices,
      .kernel =
          [](const KernelContext& op) {
            return kernels::symmetric_function(checked_matrices_of(op), function_of(op), op.input_count() - 1);
          },
  });
}

}  // namespace ops

Variable symmetric_sqrt(const Input& a) { return ops::apply_function(a, ops::Kind::power, 0.5); }
Variable symmetric_rsqrt(const Input& a) { return ops::apply_function(a, ops::Kind::power, -0.5); }
Variable symmetric_power(const Input& a, Real exponent) { return ops::apply_function(a, ops::Kind::power, exponent); }
Variable symmetric_exp(const Input& a) { return ops::apply_function(a, ops::Kind::exp); }
Variable symmetric_log(const Input& a) { return ops::apply_function(a, ops::Kind::log); }

}  // namespace dodiff
