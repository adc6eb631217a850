#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <vector>

#include "dodiff/dtype.hpp"

// Register programs: scalar code in static single assignment form, with structured loops and branches.
namespace dodiff::codegen {

// The result of an instruction, by its position.
using Value = std::uint32_t;
using Values = std::vector<Value>;
inline constexpr Value kNone = std::numeric_limits<Value>::max();

// Pointers and integers of every size are i64. A condition is a mask: a value of any type whose bits are all equal.
enum class Type : std::uint8_t { f32, f64, i64 };

enum class Opcode : std::uint8_t {
  constant,  // `immediate` has its bits
  frame,     // the address of the program's own memory

  // The address is `a` (the frame if there is none), plus `c` elements of type `stored`, plus `immediate` bytes.
  load,
  broadcast,  // loads one element into every lane
  store,      // of `b`

  add,
  subtract,
  multiply,
  divide,        // an integer divisor is neither 0 nor -1
  chain,         // a * b, but 0 in place of NaN if either is 0. With lanes, every such zero is positive.
  chain_divide,  // a / b, with the same rule where a is 0 or b is infinite
  minimum,       // a < b ? a : b, for reals
  maximum,       // a > b ? a : b, for reals
  bit_and,
  bit_or,
  bit_xor,
  bit_and_not,  // ~a & b
  // A comparison gives a mask of its operands' type.
  less,
  less_equal,
  equal,
  not_equal,
  below,  // less, for unsigned integers

  copy,
  sqrt,
  floor,
  ceil,
  round,
  convert,      // a's number, as the op `cast` converts it
  reinterpret,  // a's mask, between i64 and a real type
  wrap,         // the integer that `stored` keeps of a
  select,       // a ? b : c
  // The index a, counted from the front of an axis whose size is the constant b. If it is out of range, this ends the
  // program as `check` does.
  position,

  function,     // calls `immediate`, a Function, with a and b
  sine_cosine,  // the sine of a. The next instruction may be `cosine`.
  cosine,
  host,  // calls Program::hosts[immediate]

  // These test the comparison `test` of a and b. For reals it is `less` or `less_equal`.
  check,  // ends the program unless the test holds, by calling hosts[immediate] with `c` in Frame::culprit
  exit,   // leaves the innermost loop unless the test holds. A loop has one, outside any branch.
  begin_if,

  // Each of the next four follows `immediate` assignments, which give values to as many phis at once. The phis follow
  // `begin_loop` and `end_if`. No assignment reads another phi of its own loop.
  begin_loop,
  end_loop,
  begin_else,
  end_if,
  assign,
  phi,
};

template <class T>
using Function = T (*)(T, T) noexcept;

struct Instruction {
  Opcode op = Opcode::constant;
  Type type = Type::i64;
  DType stored = int64;
  Opcode test = Opcode::equal;
  Value a = kNone;
  Value b = kNone;
  Value c = kNone;
  std::int64_t immediate = 0;

  bool operator==(const Instruction&) const = default;
};

// The start of a program's own memory.
struct Frame {
  std::int64_t culprit;
  double cosine;
  // What a backend needs while the program runs.
  void* context;
};

// A call from a program to C++. It gets the frame, and may throw.
using Host = std::function<void(std::byte* frame)>;

struct Program {
  std::vector<Instruction> instructions{};
  std::vector<Host> hosts{};
  std::size_t frame_bytes = sizeof(Frame);
  // With more than one, every real value is a vector of this many elements of `lane_type`. Such a program has no
  // function, no conversion, and no branch on a real.
  std::int64_t lanes = 1;
  Type lane_type = Type::f64;

  // The size of a value in memory.
  std::size_t cell_bytes() const {
    return lanes == 1 ? 8 : static_cast<std::size_t>(lanes) * (lane_type == Type::f32 ? 4 : 8);
  }
};

constexpr Type type_for(DType dtype) { return dtype == float32 ? Type::f32 : dtype == float64 ? Type::f64 : Type::i64; }

constexpr bool is_binary(Opcode op) { return op >= Opcode::add && op <= Opcode::below; }
constexpr bool is_comparison(Opcode op) { return op >= Opcode::less && op <= Opcode::below; }
constexpr bool is_bitwise(Opcode op) { return op >= Opcode::bit_and && op <= Opcode::bit_and_not; }
constexpr bool is_call(Opcode op) { return op == Opcode::function || op == Opcode::sine_cosine || op == Opcode::host; }
constexpr bool has_result(Opcode op) { return op == Opcode::phi || (op != Opcode::store && op < Opcode::host); }
constexpr bool is_commutative(Opcode op) {
  using enum Opcode;
  return op == add || op == multiply || op == chain || op == bit_and || op == bit_or || op == bit_xor || op == equal ||
         op == not_equal;
}

}  // namespace dodiff::codegen
