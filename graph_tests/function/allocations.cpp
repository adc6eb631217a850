#include "function/allocations.hpp"

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

#include "runtime/threads.hpp"

namespace {

std::atomic<std::size_t> allocation_count = 0;
std::atomic<std::size_t> allocated_bytes = 0;
std::atomic<std::int64_t> live_bytes = 0;
std::atomic<std::size_t> refused_from = 0;
std::atomic<std::size_t> refused_until = 0;

// NOLINTBEGIN(*-no-malloc, *-owning-memory)
void* allocate_counted(std::size_t bytes, std::size_t alignment = alignof(std::max_align_t)) {
  if (const std::size_t number = allocation_count++; number >= refused_from && number < refused_until) return nullptr;
  void* block = nullptr;
  if (posix_memalign(&block, alignment, std::max<std::size_t>(bytes, 1)) != 0) return nullptr;
  allocated_bytes += bytes;
  live_bytes += static_cast<std::int64_t>(malloc_usable_size(block));
  return block;
}

void free_counted(void* block) {
  live_bytes -= static_cast<std::int64_t>(malloc_usable_size(block));
  std::free(block);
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
