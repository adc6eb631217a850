#pragma once

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Elementwise ops on the bits of integers.
///
/// Operands are broadcast, and must have the same element type. Either operand may be a plain number.

namespace dodiff {

/// Computes `a & b`.
DODIFF_API Variable bitwise_and(const Operand& a, const Operand& b);
/// Computes `a | b`.
DODIFF_API Variable bitwise_or(const Operand& a, const Operand& b);
/// Computes `a ^ b`.
DODIFF_API Variable bitwise_xor(const Operand& a, const Operand& b);
/// Inverts every bit.
DODIFF_API Variable bitwise_not(const Input& x);

/// Shifts the bits left. A count that is negative, or at least the type's width, shifts all bits out.
DODIFF_API Variable left_shift(const Operand& x, const Operand& count);
/// Shifts the bits right and keeps the sign. A count that is negative, or at least the type's width, shifts all bits
/// out.
DODIFF_API Variable right_shift(const Operand& x, const Operand& count);
/// Rotates the bits left, so that the highest bits re-enter as the lowest. The count is taken modulo the type's width.
DODIFF_API Variable rotate_left(const Operand& x, const Operand& count);
/// Rotates the bits right, so that the lowest bits re-enter as the highest. The count is taken modulo the type's width.
DODIFF_API Variable rotate_right(const Operand& x, const Operand& count);

/// Counts the bits that are set in each element (population count).
DODIFF_API Variable bit_count(const Input& x);
/// Returns the total number of bits that differ between `a` and `b`, as an int64 scalar.
DODIFF_API Variable bit_hamming_distance(const Input& a, const Input& b);

}  // namespace dodiff
