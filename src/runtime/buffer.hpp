#pragma once

#include <cstddef>
#include <cstdint>

#include "dodiff/tensor.hpp"

namespace dodiff::runtime {

// Uninitialised bytes, aligned to a cache line, that only ever grow.
class Buffer {
 public:
  // Growing loses the contents.
  void reserve(std::size_t bytes) {
    if (bytes <= size_) return;
    *this = {};
    memory_ = Tensor::empty(uint8, {static_cast<std::int64_t>(bytes)});
    data_ = static_cast<std::byte*>(memory_.bytes());
    size_ = bytes;
  }
  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }

 private:
  Tensor memory_;
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace dodiff::runtime
