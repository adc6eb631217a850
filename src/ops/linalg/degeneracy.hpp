#pragma once

#include <string>

#include "ops/support/rules.hpp"

// The derivatives of a factorisation divide by gaps between its values, or by the values themselves. Where such a
// divisor is 0 up to rounding, the quotient is a limit that the cotangents alone do not determine. These functions
// find out when that limit is certainly 0, and make every other case an error.
namespace dodiff::ops {

// The type of the node's results. A rule is given float32 in place of a half type.
DType precision_of(const DiffContext& op);

// Where a divisor that is made of `values`, [..., k], is 0 up to rounding to `dtype`. `size` is that of the values in
// it.
Variable is_vanishing(DType dtype, const Variable& divisor, const Variable& size, const Variable& values);

// Whether the columns of a matrix are dependent up to rounding, as [..., 1, 1], given the square r of its qr.
Variable has_dependent_column(DType dtype, const Variable& r);

// The matrices x, with zeros where `where_not` holds. It is an error unless x is negligible there beside the rest of
// its matrix. Derivatives have the same check, which is how forward mode sees it.
Variable only_outside(const Variable& x, const Variable& where_not, const std::string& complaint);

// bool, in the shape of one of the node's `vector_outputs`: where its gradient may depend on the factorised values. The
// graph shows that any other element is always zero, or depends on the matrix through the vectors alone.
Variable follows_values(const DiffContext& op, std::size_t output, const Sizes& vector_outputs);

// Whether each element of x is more than rounding, beside the greatest element of the same matrix of `scale`.
Variable is_significant(const Variable& x, const Variable& scale);

// The gradient at the orthonormal columns `basis`, with that at the `further` ones that complete it folded in.
Variable with_further_columns(const Variable& basis, const Variable& gradient, const Variable& further,
                              const Variable& further_gradient);

}  // namespace dodiff::ops
