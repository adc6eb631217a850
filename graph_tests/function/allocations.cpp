#include "function/allocations.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <memory>
#include <new>

#include "runtime/threads.hpp"

namespace {

std::atomic<std::size_t> allocation_count = 0;
std::atomic<std::size_t> allocated_bytes = 0;
std::atomic<std::int64_t> live_bytes = 0;
std::atomic<std::size_t> refused_from = 0;
std::atomic<std::size_t> refused_until = 0;

// It lies just before each block, since no portable call tells a block's size or frees an aligned one.
struct alignas(std::max_align_t) Header {
  void* start;
  std::size_t bytes;
};

// NOLINTBEGIN(*-no-malloc, *-owning-memory)
void* allocate_counted(std::size_t bytes, std::size_t alignment = alignof(Header)) {
  if (const std::size_t number = allocation_count++; number >= refused_from && number < refused_until) return nullptr;
  std::size_t room = bytes + std::max(alignment, alignof(Header)) - alignof(Header);
  void* const start = bytes < SIZE_MAX / 2 ? std::malloc(sizeof(Header) + room) : nullptr;
  if (start == nullptr) return nullptr;
  void* block = static_cast<Header*>(start) + 1;
  std::align(alignment, bytes, block, room);
  static_cast<Header*>(block)[-1] = {.start = start, .bytes = bytes};
  allocated_bytes += bytes;
  live_bytes += static_cast<std::int64_t>(bytes);
  return block;
}

void free_counted(void* block) {
  if (block == nullptr) return;
  const Header header = static_cast<Header*>(block)[-1];
  live_bytes -= static_cast<std::int64_t>(header.bytes);
  std::free(header.start);
}
// NOLINTEND(*-no-malloc, *-owning-memory)

// LLVM's OpenMP starts its tools at the first call, under a lock that it keeps for ever if one of them throws.
std::size_t allocations_once_openmp_runs() {
  dodiff::runtime::thread_count(0);
  return allocation_count;
}

void* required(void* block) { return block != nullptr ? block : throw std::bad_alloc(); }

}  // namespace

// These replace the whole program's, and the array forms call them.
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept { return allocate_counted(bytes); }
void* operator new(std::size_t bytes) { return required(allocate_counted(bytes)); }
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return required(allocate_counted(bytes, static_cast<std::size_t>(alignment)));
}
void operator delete(void* block) noexcept { free_counted(block); }
void operator delete(void* block, std::size_t /*bytes*/) noexcept { free_counted(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { free_counted(block); }
void operator delete(void* block, std::size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  free_counted(block);
}

namespace dodiff::testing {

Allocations allocations() { return {.count = allocation_count, .bytes = allocated_bytes, .live_bytes = live_bytes}; }

MemoryShortage::MemoryShortage(std::size_t granted, std::size_t refused)
    : first_refused_(allocations_once_openmp_runs() + granted) {
  refused_from = first_refused_;
  refused_until = first_refused_ + refused;
}

MemoryShortage::~MemoryShortage() { refused_until = 0; }

}  // namespace dodiff::testing
