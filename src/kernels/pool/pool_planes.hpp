#pragma once

#include <optional>

#include "kernels/pool/pooling.hpp"

namespace dodiff::kernels {

// Max and average pooling of channels-first images whose windows tile them and are two wide. A row's even and odd
// elements are then its two taps, so nothing has to be transposed. Any other pooling gets no kernel.
std::optional<Kernel> pool_in_planes(const Pooling& pooling, bool backward);

}  // namespace dodiff::kernels
