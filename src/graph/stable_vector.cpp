#include "graph/stable_vector.hpp"

#include "base/huge_pages.hpp"

namespace dodiff {

void* allocate_chunk(std::size_t bytes) {
  void* const chunk = ::operator new(bytes);
  ask_for_huge_pages(chunk, bytes);
  return chunk;
}

}  // namespace dodiff
