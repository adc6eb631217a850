#pragma once

#include <cstddef>
#include <cstdint>

#include "dodiff/kernel.hpp"

namespace dodiff {

// Runs every block on the calling thread: for kernels that run inside a block of another.
class SerialWorkers final : public Workers {
 public:
  explicit SerialWorkers(std::byte* scratch) : scratch_(scratch) {}
  void run(std::int64_t blocks, Task task, const void* closure) override {
    for (std::int64_t block = 0; block < blocks; ++block) task(closure, block, scratch_);
  }

 private:
  std::byte* scratch_;
};

}  // namespace dodiff
