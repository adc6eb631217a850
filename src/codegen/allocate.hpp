#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "codegen/liveness.hpp"
#include "codegen/program.hpp"

// Register allocation, in one linear scan. When registers run out, the value whose next use is farthest loses its own.
// Such a value is stored once, where it is computed, so a join of two paths never has to store one.
namespace dodiff::codegen {

// A register's number within its class.
using Place = std::int8_t;
// The operand is in its cell, or is a constant.
inline constexpr Place kInMemory = -1;
// A register of each class that the allocator never fills.
inline constexpr Place kScratch = -2;

// The registers of a processor.
struct RegisterFile {
  int reals;
  int integers;
  // A call keeps this many of the first integer registers, and no real one. It leaves its result in the first.
  int preserved;
};

struct Move {
  enum class Kind : std::uint8_t {
    execute,  // the instruction at `value`
    copy,     // `source` from `operands[0]` to the register `result`
    assign,   // `source` from `operands[0]` to the cell of the phi `value`
  };
  Kind kind = Kind::execute;
  Place result = kInMemory;
  // Only these may be in memory: the second operand of arithmetic, of a comparison or of a test, a constant second
  // operand of a bitwise instruction, a culprit, and the arguments of a call.
  std::array<Place, 3> operands{kInMemory, kInMemory, kInMemory};
  // Whether a commutative instruction has its operands in the other order.
  bool is_swapped = false;
  Value value = kNone;
  Value source = kNone;
};

struct Allocation {
  std::vector<Move> moves;
  // By value: whether it needs a cell. It must be stored there as soon as it is in its first register.
  std::vector<bool> is_spilled;
};

Allocation allocate(const Program& program, const Liveness& liveness, const RegisterFile& file);

}  // namespace dodiff::codegen
