#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/common/accumulate.hpp"
#include "kernels/common/copy.hpp"
#include "kernels/elementwise/program.hpp"

namespace dodiff::kernels {

// A program with its registers and its tile's size chosen. It sees the index space as a matrix whose columns are the
// innermost axis.
class ProgramRunner {
 public:
  // The inputs and then the outputs. In place of a sum stand its running totals, as double.
  using Pointers = std::array<void*, Program::kMostOperands>;

  // `columns` may be 0, for as many as possible.
  ProgramRunner(const Program& program, std::int64_t columns);

  std::int64_t columns() const { return sizes_[0]; }
  // A range of rows is best a multiple of this.
  std::int64_t row_multiple() const { return transposes_ ? tile_rows_ : 1; }
  void run(const Pointers& pointers, const Tile& part) const;
  // Adds the matrices that `run` will read and write to this thread's Lookahead, except for the first input.
  void expect(const Pointers& pointers, const Tile& part) const;

 private:
  // A slot is an operand in memory or, past those, a register.
  using Slot = std::uint16_t;
  struct Memory {
    std::int64_t element_bytes;
    const std::int64_t* strides;  // innermost first
  };
  struct Step {
    Loop loop{};
    StridedCopy::MatrixCopy copy = nullptr;
    Accumulate accumulate = nullptr;
    bool first_tile_only = false;
    // Its range of `slots_`, which starts with the result's.
    std::uint16_t first_slot = 0;
    std::uint16_t slot_count = 0;
  };
  class Builder;
  struct Frame;

  // Finds each operand's element at this row and column, and returns how many rows from there on are a stride apart.
  std::int64_t find_corners(const Pointers& pointers, std::int64_t row, std::int64_t column, Pointers& corners) const;
  void run_matrix(Frame& frame, const Pointers& corners, std::int64_t rows, std::int64_t columns) const;
  void run_step(const Step& step, const Frame& frame, std::int64_t rows, std::int64_t columns) const;
  Memory memory(std::size_t slot) const {
    const std::int64_t* const numbers = &memory_[slot * (1 + sizes_.size())];
    return {.element_bytes = numbers[0], .strides = numbers + 1};
  }

  Sizes sizes_;  // innermost first, and at least two
  // A runner is made for each new size of a plan, so it takes few blocks of memory.
  std::size_t operands_ = 0;
  Sizes memory_;
  std::vector<Step> steps_;
  std::vector<Slot> slots_;
  std::size_t registers_ = 0;
  std::size_t register_bytes_ = 0;
  std::int64_t tile_elements_ = 0;
  std::int64_t tile_rows_ = 0;
  std::int64_t tile_columns_ = 0;
  bool transposes_ = false;
};

}  // namespace dodiff::kernels
