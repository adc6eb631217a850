#pragma once

#include <cstdint>

#include "dodiff/sparsity_rule.hpp"
#include "ops/support/element_positions.hpp"

// Sparsity rules that several ops share. Patterns are found on derivative graphs, so the ops that need a rule are those
// that a gradient rule applies to the incoming gradient.
namespace dodiff::ops {

// Makes the result depend on all of an input along the `mixed` axes, and on the same position along the others.
void depends_except_along(const SparsityContext& op, std::size_t input, const Sizes& mixed);

// For an op whose result is its first input.
void sparsity_of_first_input(const SparsityContext& op);
// For an elementwise op that is zero where one of its inputs is.
void sparsity_of_product(const SparsityContext& op);
void sparsity_of_where(const SparsityContext& op);
// For an op that treats each matrix of a batch by itself.
void sparsity_of_matrices(const SparsityContext& op);
// For an op that treats each position of the first axis by itself.
void sparsity_of_samples(const SparsityContext& op);
// For an op whose result at a position of "axis" depends on the earlier positions, or with "reverse" on the later ones.
void sparsity_of_running(const SparsityContext& op, bool exclusive);

}  // namespace dodiff::ops
