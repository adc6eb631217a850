#include "platform/memory.hpp"

#include <sys/mman.h>

#include <memory>

namespace dodiff::platform {

void ask_for_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t kHugePage = std::size_t{2} << 20U;
  if (std::align(kHugePage, kHugePage, data, bytes) != nullptr)
    madvise(data, bytes - (bytes % kHugePage), MADV_HUGEPAGE);
#endif
}

}  // namespace dodiff::platform
