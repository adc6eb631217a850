// No target builds this file: it is compiled only for Windows.
#include "platform/memory.hpp"

namespace dodiff::platform {

// Windows gives large pages only to a privileged process, and only as memory is allocated.
void ask_for_huge_pages(void* /*data*/, std::size_t /*bytes*/) {}

}  // namespace dodiff::platform
