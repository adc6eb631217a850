#include "ops/control/solver_support.hpp"

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/shape_rules.hpp"

namespace dodiff::ops {

Variable stopped_by(Variable status, std::initializer_list<StopRule> rules) {
  for (const StopRule& rule : rules) {
    status = where(logical_and(status == kStillRunning, rule.condition), code_of(rule.status), status);
  }
  return status;
}

Variable has_succeeded(const Variable& status) { return status == code_of(SolverStatus::success); }

Variable checked_status(Variable status, std::string_view subject, std::initializer_list<Complaint> complaints) {
  for (const Complaint& complaint : complaints) {
    status = ensured(status, status != code_of(complaint.status), message("{} {}", subject, complaint.text),
                     ErrorKind::numerical);
  }
  return status;
}

Variable after_check(const Variable& x, const Variable& status) {
  return ensured(x, has_succeeded(status), "the solver failed", ErrorKind::numerical);
}

Variable probe_direction(const Variable& like, std::int64_t seed, std::int64_t batch_axes) {
  const Shape shape = like.shape();
  const Integers sizes = shape.is_static() && batch_axes == 0 ? Integers(shape) : sizes_between(like, batch_axes);
  const Variable count = element_count(full(like.graph(), boolean, sizes, 0));
  // The phase of a chirp grows with the square of the position, so it holds every frequency.
  const Variable position = cast(arange(like.graph(), count) + (1 + (7 * seed)), float64);
  const Variable wave = sin(0.7548776662466927 * square(position));
  return reshape(cast(0.5 * (wave + sign(wave)), like.dtype()), sizes);
}

}  // namespace dodiff::ops
