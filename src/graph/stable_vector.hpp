#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <iterator>
#include <memory>
#include <type_traits>
#include <utility>

namespace dodiff {

// Uninitialised memory, in huge pages if there is much of it. Free it with operator delete.
void* allocate_chunk(std::size_t bytes);

// A list whose elements never move. Each chunk of it is twice as long as the one before, so a long list is a few
// contiguous blocks, which are fast to walk through and go back to the system when they are freed.
template <class T>
class StableVector {
 public:
  template <class Element>
  class Iterator {
   public:
    using value_type = T;
    using difference_type = std::ptrdiff_t;
    using List = std::conditional_t<std::is_const_v<Element>, const StableVector, StableVector>;

    Iterator() = default;
    Iterator(List* list, std::size_t index) : list_(list), index_(index) {}
    Element& operator*() const { return (*list_)[index_]; }
    Element* operator->() const { return &**this; }
    Iterator& operator++() {
      ++index_;
      return *this;
    }
    Iterator operator++(int) { return {list_, index_++}; }
    bool operator==(const Iterator&) const = default;

   private:
    List* list_ = nullptr;
    std::size_t index_ = 0;
  };

  StableVector() = default;
  StableVector(const StableVector& other) : StableVector() {
    for (const T& element : other) push_back(element);
  }
  StableVector& operator=(const StableVector&) = delete;
  ~StableVector() {
    for (T& element : *this) std::destroy_at(&element);
    for (T* const chunk : chunks_) {
      if (chunk != nullptr) ::operator delete(chunk);
    }
  }

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T& operator[](std::size_t index) { return *address(index); }
  const T& operator[](std::size_t index) const { return *address(index); }
  T& back() { return (*this)[size_ - 1]; }
  const T& back() const { return (*this)[size_ - 1]; }
  Iterator<T> begin() { return {this, 0}; }
  Iterator<T> end() { return {this, size_}; }
  Iterator<const T> begin() const { return {this, 0}; }
  Iterator<const T> end() const { return {this, size_}; }

  template <class... Arguments>
  T& emplace_back(Arguments&&... arguments) {
    if (T*& chunk = chunks_.at(chunk_of(size_)); chunk == nullptr)
      chunk = static_cast<T*>(allocate_chunk((size_ + kFirstChunk) * sizeof(T)));
    T& element = *std::construct_at(address(size_), std::forward<Arguments>(arguments)...);
    ++size_;
    return element;
  }
  void push_back(const T& element) { emplace_back(element); }
  void push_back(T&& element) { emplace_back(std::move(element)); }
  void pop_back() { std::destroy_at(address(--size_)); }
  void truncate(std::size_t size) {
    while (size_ > size) pop_back();
  }

 private:
  static constexpr std::size_t kFirstChunk = 8;

  static std::size_t chunk_of(std::size_t index) { return std::bit_width((index / kFirstChunk) + 1) - 1; }
  T* address(std::size_t index) const {
    const std::size_t chunk = chunk_of(index);
    return chunks_[chunk] + (index + kFirstChunk - (kFirstChunk << chunk));
  }

  // Enough for any id.
  std::array<T*, 30> chunks_{};
  std::size_t size_ = 0;
};

}  // namespace dodiff
