#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "dodiff/kernel.hpp"

// Kernels that run other kernels. A loop's body reads an int64 index and then its operands, and writes its carries
// first. None of them allocates.
namespace dodiff::kernels {

// Input 0 is a bool. `taken` reads the inputs after it, and `otherwise` those from `first_other_input` on.
Kernel branch_kernel(Kernel taken, Kernel otherwise, std::size_t first_other_input);

// A stacked output that holds a carry's values, which then need no other home.
struct CarryHistory {
  std::size_t output = 0;
  // Whether it has the value that each step reads, or the one that it gives.
  bool before_step = false;
};

struct ScanCarry {
  std::size_t bytes = 0;
  std::optional<CarryHistory> history{};
};

struct ScanLayout {
  std::int64_t length = 0;
  bool reverse = false;
  std::vector<ScanCarry> carries{};
  // The bytes of one position of each sequence.
  std::vector<std::size_t> slice_bytes{};
  std::size_t invariants = 0;
  // The stacked outputs that the body writes after its carries.
  struct Stack {
    std::size_t output;
    std::size_t bytes;
  };
  std::vector<Stack> stacks{};
};

// The inputs are the carries, the sequences and the invariants, and the outputs start with the carries.
Kernel scan_kernel(ScanLayout layout, Kernel body);

struct WhileLayout {
  std::vector<std::size_t> carry_bytes{};
  std::size_t body_invariants = 0;
  std::size_t condition_invariants = 0;
};

// The inputs are the carries, the body's invariants and the condition's. The outputs are the carries and the number
// of trips.
Kernel while_kernel(WhileLayout layout, Kernel condition, Kernel body);

}  // namespace dodiff::kernels
