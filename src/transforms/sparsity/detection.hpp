#pragma once

#include <functional>

#include "transforms/sparsity/coloring.hpp"

namespace dodiff::sparsity {

// The number of elements of variables that have static shapes.
std::int64_t element_total(const Variables& variables);

// The pattern of the Jacobian. It adds the reverse product for a while, and finds which of the cotangents' elements
// each element of that product depends on. So the pattern is that of the derivative rules, custom ones included.
Columns detect(const Variables& ys, const Variables& xs);

}  // namespace dodiff::sparsity
