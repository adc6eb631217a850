#pragma once

#include "dodiff/dtype.hpp"

// The values of a type that lie next to a number.
namespace dodiff {

// The least value of the type that is not below x, or infinity if there is none.
double least_at_or_above(DType dtype, double x);
// The greatest value of a floating type that is not above x, and the greatest that is below it.
double greatest_at_or_below(DType dtype, double x);
double greatest_below(DType dtype, double x);

}  // namespace dodiff
