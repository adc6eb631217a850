#pragma once

#include <cstdint>
#include <optional>

#include "graph/graph_data.hpp"

// Recognising tensors that only count along their last two axes, as those from which masks are made do.
namespace dodiff::compiler {

// Element [..., i, j] is exactly `row * i + column * j + offset`. An axis of size 1 has the coefficient 0.
struct Positions {
  std::int64_t row = 0;
  std::int64_t column = 0;
  Dim offset = 0;

  Positions plus(const Positions& other, std::int64_t factor) const {
    return {row + factor * other.row, column + factor * other.column, offset + other.offset * factor};
  }
};
std::optional<Positions> positions_in(const Variable& x);

// The size of an axis that is counted from the end, or 1 if x has no such axis.
Dim size_or_one(const Variable& x, int axis);
// Whether the last two axes of both have the same sizes.
bool have_same_matrices(const Variable& a, const Variable& b);

// Where a slice starts on each axis of its input, if all its steps are 1.
std::optional<Dims> slice_starts(const Variable& sliced);

}  // namespace dodiff::compiler
