#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <limits>
#include <span>
#include <utility>
#include <vector>

namespace dodiff {

using Id = std::uint32_t;
using Ids = std::vector<Id>;
inline constexpr Id kNoId = std::numeric_limits<Id>::max();

// The variables that a node reads. It holds up to three without allocating, which is enough for nearly every node.
class NodeInputs {
 public:
  NodeInputs() = default;
  NodeInputs(const NodeInputs& other) : size_(other.size_), local_(other.local_) {
    if (size_ > kLocal) allocate(size_, other);
  }
  NodeInputs(NodeInputs&& other) noexcept : size_(std::exchange(other.size_, 0)), local_(other.local_) {}
  NodeInputs& operator=(NodeInputs other) noexcept {
    std::swap(size_, other.size_);
    std::swap(local_, other.local_);
    return *this;
  }
  ~NodeInputs() {
    if (size_ > kLocal) delete[] allocated();
  }

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Id* begin() { return size_ > kLocal ? allocated() : local_.data(); }
  const Id* begin() const { return size_ > kLocal ? allocated() : local_.data(); }
  Id* end() { return begin() + size_; }
  const Id* end() const { return begin() + size_; }
  auto rbegin() const { return std::reverse_iterator(end()); }
  auto rend() const { return std::reverse_iterator(begin()); }
  Id& operator[](std::size_t index) { return begin()[index]; }
  const Id& operator[](std::size_t index) const { return begin()[index]; }
  Id front() const { return *begin(); }
  Id back() const { return end()[-1]; }
  operator Ids() const { return {begin(), end()}; }

  void push_back(Id input);

 private:
  static constexpr std::uint32_t kLocal = 3;

  // A longer list keeps its address in `local_`, and has room up to the next power of two.
  Id* allocated() const {
    Id* ids = nullptr;
    std::memcpy(static_cast<void*>(&ids), local_.data(), sizeof(ids));
    return ids;
  }
  void allocate(std::uint32_t size, std::span<const Id> contents);

  std::uint32_t size_ = 0;
  std::array<Id, kLocal> local_{};
};

}  // namespace dodiff
