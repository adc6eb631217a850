#pragma once

#include "dodiff/graph.hpp"

// Elementwise ops on the bits of integers. Operands are broadcast and have one type; either may be a plain number.
namespace dodiff {

Variable bitwise_and(const Operand& a, const Operand& b);
Variable bitwise_or(const Operand& a, const Operand& b);
Variable bitwise_xor(const Operand& a, const Operand& b);
Variable bitwise_not(const Input& x);

/// A count that is negative, or the type's width or more, shifts every bit out. A right shift keeps the sign.
Variable left_shift(const Operand& x, const Operand& count);
Variable right_shift(const Operand& x, const Operand& count);
/// Bits that leave at one end enter at the other. The count is taken modulo the type's width.
Variable rotate_left(const Operand& x, const Operand& count);
Variable rotate_right(const Operand& x, const Operand& count);

/// How many bits of each element are set.
Variable bit_count(const Input& x);
/// How many bits differ in all, as an int64 scalar.
Variable bit_hamming_distance(const Input& a, const Input& b);

}  // namespace dodiff
