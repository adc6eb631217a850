#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/overwrite.hpp"
#include "dodiff/kernel.hpp"

// Kernels that run other kernels. A loop's body reads an int64 index and then its operands, and writes its carries
// first. None of them allocates.
namespace dodiff::kernels {

// One side of a branch.
struct BranchSide {
  Kernel kernel{};
  // Where its inputs start among the branch's.
  std::size_t first_input = 0;
  // Outputs and inputs of its own that it cannot have in the same memory, though the branch may be given them so. It
  // then writes that output elsewhere first.
  Overwrites clashes{};
};

// Input 0 is a bool that says whether `taken` runs.
Kernel branch_kernel(BranchSide taken, BranchSide otherwise, const std::vector<std::size_t>& output_bytes);

// A stacked output that holds a carry's values, which then need no other home.
struct CarryHistory {
  std::size_t output = 0;
  std::size_t stride = 0;
  // Whether it has the value that each step reads, or the one that it gives.
  bool before_step = false;
};

struct ScanCarry {
  std::size_t bytes = 0;
  std::optional<CarryHistory> history{};
  // Whether the body writes it over its old value. Its first value may then lie in its output too.
  bool in_place = false;
};

// A stride is the bytes from one position to the next.
struct ScanLayout {
  std::int64_t length = 0;
  bool reverse = false;
  std::vector<ScanCarry> carries{};
  std::vector<std::size_t> slice_strides{};
  std::size_t invariants = 0;
  // The stacked outputs that the body writes after its carries.
  struct Stack {
    std::size_t output;
    std::size_t stride;
  };
  std::vector<Stack> stacks{};
};

// The inputs are the carries, the sequences and the invariants, and the outputs start with the carries.
Kernel scan_kernel(ScanLayout layout, Kernel body);

// A scan's rows, cut into parts that have nothing to do with each other.
struct ScanParts {
  std::int64_t rows = 0;
  std::int64_t count = 0;
  // The bytes of one row, or 0 for an input that all share.
  std::vector<std::size_t> input_row_bytes{};
  std::vector<std::size_t> output_row_bytes{};
  // The bodies for rows / count rows, and for one more if some part has them.
  Kernel shorter{};
  Kernel longer{};
};

// scan_kernel, where each part is a block that goes through every step.
Kernel split_scan_kernel(const ScanLayout& layout, const ScanParts& parts);

struct WhileLayout {
  std::vector<std::size_t> carry_bytes{};
  std::size_t body_invariants = 0;
  std::size_t condition_invariants = 0;
  // For each carry, as in ScanCarry.
  std::vector<bool> in_place{};
};

// The inputs are the carries, the body's invariants and the condition's. The outputs are the carries and the number
// of trips.
Kernel while_kernel(WhileLayout layout, Kernel condition, Kernel body);

}  // namespace dodiff::kernels
