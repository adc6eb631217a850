#pragma once

#include <cstdint>

#include "codegen/x86_assembler.hpp"

namespace dodiff::codegen {

// Instruction selection for arithmetic, comparisons and conversions. A parameter `wide` is true for float64.
class X86Arithmetic : protected X86Assembler {
 public:
  using X86Assembler::X86Assembler;

 protected:
  // Writes any instruction but a copy, a memory access, a call or control flow.
  void emit_arithmetic(const Move& move);
  // Sets the result of a chain to zero where an operand makes it so.
  void clear_vanishing(const Move& move);
  // Corrects a conversion that gave the lowest integer: NaN becomes 0, and a real that is too high the highest integer.
  void saturate(const Move& move);

 private:
  void change_type(const Move& move);
  void compute_integer(const Move& move);
  template <class Second>
  void combine_integers(Opcode op, const Reg64& to, const Reg64& a, const Second& b);
  void compare_into(const Xbyak::Opmask& to, const Xmm& a, const Operand& b, std::uint8_t predicate, bool wide);
  void compare(const Xmm& to, const Xmm& a, const Operand& b, std::uint8_t predicate, bool wide);
  void combine_reals(const Move& move, const Operand& b);
  void compute_real(const Move& move);
  void select(const Xmm& to, const Xmm& mask, const Xmm& a, const Xmm& b, bool wide);
};

}  // namespace dodiff::codegen
