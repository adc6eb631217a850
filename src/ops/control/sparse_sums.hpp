#pragma once

#include "ops/control/loops.hpp"

namespace dodiff::ops {

// The gradient of a lookup is zeros with a few rows added. Where the body adds such a tensor to another, this adds the
// rows to the other one directly, also from inside branches and inner loops. That reorders sums, so it is meant for the
// loops that gradients add.
Scan with_sparse_sums(const Scan& loop);

}  // namespace dodiff::ops
