#pragma once

#include <cstddef>

namespace dodiff::platform {

// They spare a large block of memory most of its page faults and TLB misses. Only Linux grants them on request.
void ask_for_huge_pages(void* data, std::size_t bytes);

}  // namespace dodiff::platform
