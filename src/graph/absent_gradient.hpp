#pragma once

#include "dodiff/variable.hpp"

namespace dodiff {

// Whether `grad` found that nothing flows to the variable, even if the result has been scaled or clipped around 0
// since. A gradient that merely has the value zero is not meant.
bool is_absent(const Variable& gradient);

}  // namespace dodiff
