#include "fuzz/allowance.hpp"

#include <cstdlib>
#include <limits>
#include <new>

namespace dodiff::fuzz {
namespace {

constexpr std::size_t kUnlimited = std::numeric_limits<std::size_t>::max();
constexpr std::size_t kMegabyte = std::size_t{1} << 20U;

// libFuzzer has a thread of its own.
thread_local std::size_t bytes_left = kUnlimited;
thread_local bool exceeded = false;

void* allocate(std::size_t bytes, std::size_t largest) {
  if (bytes_left == kUnlimited) return std::malloc(bytes);
  if (bytes > bytes_left || bytes > largest) {
    exceeded = true;
    bytes_left = kMegabyte;  // for the error's message
    return nullptr;
  }
  bytes_left -= bytes;
  return std::malloc(bytes);
}

}  // namespace

Allowance::Allowance(std::size_t bytes) {
  bytes_left = bytes;
  exceeded = false;
}

Allowance::~Allowance() { bytes_left = kUnlimited; }

bool Allowance::was_exceeded() { return exceeded; }

}  // namespace dodiff::fuzz

void* operator new(std::size_t bytes) {
  void* const block = dodiff::fuzz::allocate(bytes, dodiff::fuzz::kUnlimited);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

// Tensors take their memory from this one.
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return dodiff::fuzz::allocate(bytes, dodiff::fuzz::kMegabyte);
}

void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, std::size_t /*bytes*/) noexcept { std::free(block); }
