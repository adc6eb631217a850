#include "graph/stable_vector.hpp"

#include "platform/memory.hpp"

namespace dodiff {

void* allocate_chunk(std::size_t bytes) {
  void* const chunk = ::operator new(bytes);
  platform::ask_for_huge_pages(chunk, bytes);
  return chunk;
}

}  // namespace dodiff
