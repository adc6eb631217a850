#pragma once

#include "runtime/plan.hpp"

namespace dodiff::runtime {

// Throws, naming the step, unless every operand lies inside its buffer, every buffer is written once and before it is
// read, buffers that are alive together do not overlap, and no step can fail once updates are written in place.
void verify(const Plan& plan);

}  // namespace dodiff::runtime
