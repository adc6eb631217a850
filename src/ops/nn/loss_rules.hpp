#pragma once

#include "dodiff/ops/losses.hpp"
#include "dodiff/ops/reductions.hpp"
#include "ops/support/arguments.hpp"

// What the losses share.
namespace dodiff::ops {

inline constexpr Choice<Reduction, 3> kReduction{"reduction", {"mean", "sum", "none"}};

inline Variable reduce_terms(const OpContext& op, const Variable& terms) {
  const Reduction reduction = kReduction.of(op);
  if (reduction == Reduction::none) return terms;
  return reduction == Reduction::mean ? mean(terms) : sum(terms);
}

Variable add_nll_loss(const Variable& scores, const Variable& labels, const CrossEntropyOptions& options,
                      bool from_logits);

// Throws if each of the two would be broadcast beyond its own shape, which is nearly always a mistake.
inline void expect_paired(const Shape& a, const Shape& b, const std::string& described) {
  const Shape both = broadcast(a, b);
  if (provably_different(both, a) && provably_different(both, b)) {
    fail("{} would both be broadcast, to {}; give them one shape", described, both);
  }
}

}  // namespace dodiff::ops
