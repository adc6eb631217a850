#pragma once

#include "base/overwrite.hpp"
#include "kernels/index/gather.hpp"

namespace dodiff::kernels {

// scatter, which first saves its indices and the elements that they pick.
UndoableKernel undoable_scatter(const Indexing& indexing, ScatterMode mode);

}  // namespace dodiff::kernels
