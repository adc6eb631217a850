#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "dodiff/solvers.hpp"

// What the solvers and their ops share.
namespace dodiff::ops {

// A status in a graph is an int64: this while the solver runs, and then the code of a SolverStatus.
inline constexpr std::int64_t kStillRunning = -1;
constexpr std::int64_t code_of(SolverStatus status) { return static_cast<std::int64_t>(status); }

struct StopRule {
  Variable condition;
  SolverStatus status;
};
// Where `status` is still running, the status of the first rule whose condition holds.
Variable stopped_by(Variable status, std::initializer_list<StopRule> rules);
Variable has_succeeded(const Variable& status);

struct Complaint {
  SolverStatus status;
  std::string_view text;
};
// `status`, but computing it throws if an element has one of these values. The message is `subject` and the text.
Variable checked_status(Variable status, std::string_view subject, std::initializer_list<Complaint> complaints);
// x, but only after a status from checked_status has been computed.
Variable after_check(const Variable& x, const Variable& status);

// Irregular but fixed numbers with magnitudes from 0.5 to 1, which broadcast against `like`. They are the same at each
// position of its first `batch_axes` axes.
Variable probe_direction(const Variable& like, std::int64_t seed, std::int64_t batch_axes = 0);

}  // namespace dodiff::ops
