#pragma once

#include <cstddef>
#include <cstdint>

// This program's operator new keeps count, and can be made to fail.
namespace dodiff::testing {

struct Allocations {
  std::size_t count;
  std::size_t bytes;        // ever asked for
  std::int64_t live_bytes;  // not yet given back
};
Allocations allocations();

// While it lives, `granted` allocations succeed, then `refused` fail, and the rest succeed.
class MemoryShortage {
 public:
  MemoryShortage(std::size_t granted, std::size_t refused);
  MemoryShortage(const MemoryShortage&) = delete;
  MemoryShortage& operator=(const MemoryShortage&) = delete;
  ~MemoryShortage();

  bool has_struck() const { return allocations().count > first_refused_; }

 private:
  std::size_t first_refused_;
};

}  // namespace dodiff::testing
