#include "graph/node_inputs.hpp"

#include <algorithm>
#include <bit>

namespace dodiff {

void NodeInputs::allocate(std::uint32_t size, std::span<const Id> contents) {
  Id* const ids = new Id[std::bit_ceil(std::size_t{size})];
  std::ranges::copy(contents, ids);
  std::memcpy(local_.data(), static_cast<const void*>(&ids), sizeof(ids));
}

void NodeInputs::push_back(Id input) {
  if (size_ == kLocal) {
    allocate(size_ + 1, local_);
  } else if (size_ > kLocal && std::has_single_bit(size_)) {
    const Id* const full = allocated();
    allocate(size_ + 1, {full, size_});
    delete[] full;
  }
  ++size_;
  (*this)[size_ - 1] = input;
}

}  // namespace dodiff
