#pragma once

#include <cstdint>

#include "base/sizes.hpp"
#include "dodiff/compiler.h"

namespace dodiff::kernels {

// Images of this size together are too large to be found in the second cache.
inline constexpr std::int64_t kFarImageBytes = std::int64_t{1} << 20;

// Asks for some memory to be brought into the second cache. It is only a hint, so the memory need not exist.
inline void prefetch_bytes(std::uintptr_t address, std::int64_t bytes) {
  for (const std::uintptr_t end = address + static_cast<std::uintptr_t>(bytes); address < end; address += kAlignment)
    DODIFF_PREFETCH_TO_L2(reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
}

// The same for `count` elements from data[first] on.
template <class T>
void prefetch_elements(const T* data, std::int64_t first, std::int64_t count) {
  prefetch_bytes(reinterpret_cast<std::uintptr_t>(data) + static_cast<std::uintptr_t>(first) * sizeof(T),
                 count * std::int64_t{sizeof(T)});
}

}  // namespace dodiff::kernels
