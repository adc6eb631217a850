#include "base/message.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "dodiff/schedules.hpp"
#include "solvers/support/checks.hpp"

namespace dodiff {

Rate::Rate(Variable variable) : variable_(std::move(variable)) {
  if (!variable_.defined()) fail("the rate is an undefined variable");
}

Variable Rate::at(const Variable& t) const {
  const Variable rate = schedule_ ? schedule_(cast(t, float64)) : variable_;
  if (rate.is_literal()) {
    check_setting("lr", rate.value().item<double>());
    return t.graph().constant(rate.value());
  }
  if (rate.graph() != t.graph()) fail("the rate {} belongs to another graph", rate);
  if (!is_floating(rate.dtype()) || provably_different(rate.shape(), Shape())) {
    fail("the rate {} must be a floating scalar", rate);
  }
  return cast(rate.shape() == Shape() ? rate : reshape(rate, Shape()), float64);
}

}  // namespace dodiff
