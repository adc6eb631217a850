#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "dodiff/kernel.hpp"
#include "kernels/common/index_space.hpp"

namespace dodiff::kernels {

// Elementwise loops that are run together, a small tile at a time, so that what passes between them stays in cache.
// Values are numbered: the inputs, and then the instructions' results.
struct Program {
  static constexpr std::size_t kMostOperands = 48;  // inputs and outputs
  static constexpr std::size_t kMostInstructions = 64;

  struct Input {
    DType dtype;
    Walk walk;
  };
  struct Instruction {
    Loop loop;
    DType dtype;
    std::vector<std::size_t> operands;
  };
  // Where its walk has a stride of 0, an output is a sum: it must then be row-major, and float32 or float64.
  struct Output {
    std::size_t value;
    Walk walk;
    bool is_mean = false;
  };

  DType dtype(std::size_t value) const {
    return value < inputs.size() ? inputs[value].dtype : instructions[value - inputs.size()].dtype;
  }
  bool is_sum(const Output& output) const { return output.walk.distinct() != count; }
  // Whether the output may be written over the input.
  bool may_overwrite(std::size_t output, std::size_t input) const;

  std::int64_t count = 0;  // not 0
  std::vector<Input> inputs{};
  std::vector<Instruction> instructions{};
  std::vector<Output> outputs{};
};

// Whether a program does well to sum `count` elements down to `sums`, for which each block keeps totals of its own.
constexpr bool worth_summing(std::int64_t count, std::int64_t sums) { return count <= 4096 || count >= 64 * sums; }

}  // namespace dodiff::kernels
