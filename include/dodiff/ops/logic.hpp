#pragma once

#include "dodiff/graph.hpp"

// Comparisons, masks and casts. Operands are broadcast as in NumPy, and may be plain numbers.
namespace dodiff {

/// Each gives bool. Against NaN, only not_equal is true.
Variable equal(const Operand& a, const Operand& b);
Variable not_equal(const Operand& a, const Operand& b);
Variable less(const Operand& a, const Operand& b);
Variable less_equal(const Operand& a, const Operand& b);
Variable greater(const Operand& a, const Operand& b);
Variable greater_equal(const Operand& a, const Operand& b);

inline Variable operator==(const Operand& a, const Operand& b) { return equal(a, b); }
inline Variable operator!=(const Operand& a, const Operand& b) { return not_equal(a, b); }
inline Variable operator<(const Operand& a, const Operand& b) { return less(a, b); }
inline Variable operator<=(const Operand& a, const Operand& b) { return less_equal(a, b); }
inline Variable operator>(const Operand& a, const Operand& b) { return greater(a, b); }
inline Variable operator>=(const Operand& a, const Operand& b) { return greater_equal(a, b); }

/// Each takes and gives bool.
Variable logical_and(const Operand& a, const Operand& b);
Variable logical_or(const Operand& a, const Operand& b);
Variable logical_xor(const Operand& a, const Operand& b);
Variable logical_not(const Input& x);

/// Each takes a floating type and gives bool.
Variable is_nan(const Input& x);
Variable is_inf(const Input& x);
Variable is_finite(const Input& x);

/// `a` where the bool `condition` holds, else `b`. At least one of the two is a variable, which gives the type.
Variable where(const Input& condition, const Operand& a, const Operand& b);

/// Reals round to the nearest real, and towards zero to an integer, saturating, with NaN giving 0. Integers wrap
/// around. Whatever is not zero is true. If x has that type already, it is returned.
Variable cast(const Input& x, DType dtype);

}  // namespace dodiff
