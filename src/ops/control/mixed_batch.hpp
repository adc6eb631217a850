#pragma once

#include <array>

#include "dodiff/op.hpp"

// A branch under vmap, when the samples take different sides. Each side runs for the whole batch, and the samples that
// do not take it borrow the operands of one that does. So it sees no value that it was meant to be kept from, and
// neither fails, nor loops for ever, nor puts a NaN into a gradient.
//
// Borrowing a large table, and then choosing between two versions of it, would touch all of it. So where a table is
// only read and written at indices, a sample borrows the rows that are read, and its writes change nothing.
namespace dodiff::ops {

struct MixedSide {
  // For each sample, whether it takes this side.
  Variable takes;
  // The side for the whole batch. What it captures is already borrowed, except for the tables.
  Closure mapped;
};

// Returns `x` for the samples that take a side, and for the others the value of one that does. No derivative flows to
// that one, so a sparsity pattern does not couple the samples.
Variable borrowed(const Variable& takes, const Variable& x);

// Adds both sides, and returns each sample's own results. `tables` are the large operands that have the batch axis.
Variables add_mixed_sides(const std::array<MixedSide, 2>& sides, const Variables& tables);

}  // namespace dodiff::ops
