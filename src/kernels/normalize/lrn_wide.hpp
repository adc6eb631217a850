#pragma once

#include "kernels/normalize/lrn_panels.hpp"

// Slow loops with a wider range, for a panel of float or double whose squares may overflow.
namespace dodiff::kernels {

template <class T>
void wide_lrn(const Panel& panel);
template <class T>
void wide_lrn_bp(const Panel& panel);

}  // namespace dodiff::kernels
