#ifdef DODIFF_HAS_XBYAK

#include "codegen/x86_arithmetic.hpp"

#include <cmath>
#include <type_traits>

namespace dodiff::codegen {
namespace {

// The predicates of vcmp. Only "not equal" holds for a NaN.
enum Predicate : std::uint8_t { kEqual = 0, kLess = 1, kLessEqual = 2, kNotEqual = 4 };

constexpr Predicate predicate_of(Opcode op) {
  return op == Opcode::less ? kLess : op == Opcode::less_equal ? kLessEqual : op == Opcode::equal ? kEqual : kNotEqual;
}

}  // namespace

void X86Arithmetic::emit_arithmetic(const Move& move) {
  const Instruction& instruction = all_[move.value];
  if (instruction.op == Opcode::convert || instruction.op == Opcode::reinterpret) {
    change_type(move);
  } else if (instruction.type == Type::i64) {
    compute_integer(move);
  } else if (is_binary(instruction.op)) {
    with_real_operand(move.operands[1], second_of(move), [&](const Operand& b) { combine_reals(move, b); });
  } else {
    compute_real(move);
  }
}

void X86Arithmetic::change_type(const Move& move) {
  const Instruction& instruction = all_[move.value];
  const Type from = all_[instruction.a].type;
  const bool is_mask = instruction.op == Opcode::reinterpret;
  if (instruction.type == Type::i64) {
    const Reg64 to = integer(move.result);
    const Xmm a = real(move.operands[0]);
    if (!is_mask) {
      from == Type::f64 ? vcvttsd2si(to, a) : vcvttss2si(to, a);
      cmp(to, 1);  // overflows only for the lowest integer, which stands for any real that does not fit
      jo(getCurr());
      add_rare_path(move);
      return;
    }
    vmovq(to, a);
    if (from == Type::f32) movsxd(to, to.cvt32());
    return;
  }
  const Xmm to = real(move.result);
  if (from != Type::i64) {
    const Xmm a = real(move.operands[0]);
    from == Type::f64 ? vcvtsd2ss(to, a, a) : vcvtss2sd(to, a, a);
  } else if (is_mask) {
    vmovq(to, integer(move.operands[0]));
  } else {
    vxorps(to, to, to);  // so that it does not wait for the register's old value
    is_double(move.value) ? vcvtsi2sd(to, to, integer(move.operands[0])) : vcvtsi2ss(to, to, integer(move.operands[0]));
  }
}

void X86Arithmetic::compute_integer(const Move& move) {
  const Instruction& instruction = all_[move.value];
  const Reg64 to = integer(move.result);
  const auto operand = [&](std::size_t index) { return integer(move.operands[index]); };
  if (instruction.op == Opcode::frame) {
    mov(to, rbx);
  } else if (instruction.op == Opcode::wrap) {
    extend(to, operand(0).changeBit(8 * static_cast<int>(size_of(instruction.stored))), instruction.stored);
  } else if (instruction.op == Opcode::select) {
    mov(rax, operand(2));
    test(operand(0), operand(0));
    cmovnz(rax, operand(1));
    mov(to, rax);
  } else if (instruction.op == Opcode::position) {
    copy(move.result, move.operands[0], instruction.a);
    with_integer_operand(kInMemory, instruction.b, [&](const auto& size) { cmp(to, size); });
    jae(getCurr());
    add_rare_path(move);
  } else if (instruction.op == Opcode::divide) {
    mov(rax, operand(0));
    cqo();
    move.operands[1] == kInMemory ? idiv(qword[home(instruction.b).getRegExp()]) : idiv(operand(1));
    mov(to, rax);
  } else {
    const Reg64 work = move.result == move.operands[1] ? rax : to;
    with_integer_operand(move.operands[1], second_of(move),
                         [&](const auto& b) { combine_integers(instruction.op, work, operand(0), b); });
    if (work != to) mov(to, work);
  }
}

template <class Second>
void X86Arithmetic::combine_integers(Opcode op, const Reg64& to, const Reg64& a, const Second& b) {
  constexpr bool kIsImmediate = std::is_integral_v<Second>;
  bool is_sign = false;
  if constexpr (kIsImmediate) is_sign = op == Opcode::less && b == 0;
  if (is_comparison(op) && !is_sign) {
    xor_(edx, edx);
    cmp(a, b);
    op == Opcode::less         ? setl(dl)
    : op == Opcode::less_equal ? setle(dl)
    : op == Opcode::equal      ? sete(dl)
    : op == Opcode::not_equal  ? setne(dl)
                               : setb(dl);
    neg(rdx);
    mov(to, rdx);
    return;
  }
  if (to != a) mov(to, a);
  switch (op) {
    case Opcode::add: add(to, b); break;
    case Opcode::subtract: sub(to, b); break;
    case Opcode::bit_or: or_(to, b); break;
    case Opcode::bit_xor: xor_(to, b); break;
    case Opcode::bit_and_not: not_(to); [[fallthrough]];
    case Opcode::bit_and: and_(to, b); break;
    case Opcode::less: sar(to, 63); break;
    default:
      if constexpr (kIsImmediate) {
        imul(to, to, static_cast<std::int32_t>(b));
      } else {
        imul(to, b);
      }
  }
}

// Picks the form of an instruction for the type, and for scalars or lanes.
#define DODIFF_REAL(name, wide, ...)                                     \
  (has_lanes_ ? ((wide) ? name##pd(__VA_ARGS__) : name##ps(__VA_ARGS__)) \
              : ((wide) ? name##sd(__VA_ARGS__) : name##ss(__VA_ARGS__)))

void X86Arithmetic::compare_into(const Xbyak::Opmask& to, const Xmm& a, const Operand& b, std::uint8_t predicate,
                                 bool wide) {
  wide ? vcmppd(to, a, b, predicate) : vcmpps(to, a, b, predicate);
}

void X86Arithmetic::compare(const Xmm& to, const Xmm& a, const Operand& b, std::uint8_t predicate, bool wide) {
  if (uses_avx512()) {
    compare_into(k1, a, b, predicate, wide);
    wide ? vpmovm2q(to, k1) : vpmovm2d(to, k1);
  } else {
    DODIFF_REAL(vcmp, wide, to, a, b, predicate);
  }
}

void X86Arithmetic::combine_reals(const Move& move, const Operand& b) {
  const Opcode op = all_[move.value].op;
  const bool wide = is_double(move.value);
  const Xmm to = real(move.result);
  const Xmm a = real(move.operands[0]);
  switch (op) {
    case Opcode::add: DODIFF_REAL(vadd, wide, to, a, b); break;
    case Opcode::subtract: DODIFF_REAL(vsub, wide, to, a, b); break;
    case Opcode::chain:
    case Opcode::multiply: DODIFF_REAL(vmul, wide, to, a, b); break;
    case Opcode::chain_divide:
    case Opcode::divide: DODIFF_REAL(vdiv, wide, to, a, b); break;
    case Opcode::minimum: DODIFF_REAL(vmin, wide, to, a, b); break;
    case Opcode::maximum: DODIFF_REAL(vmax, wide, to, a, b); break;
    case Opcode::bit_and: vandps(to, a, b); break;
    case Opcode::bit_or: vorps(to, a, b); break;
    case Opcode::bit_xor: vxorps(to, a, b); break;
    case Opcode::bit_and_not: vandnps(to, a, b); break;
    default: compare(to, a, b, predicate_of(op), wide);
  }
  if (op != Opcode::chain && op != Opcode::chain_divide) return;
  if (has_lanes_) {
    clear_vanishing(move);
    return;
  }
  wide ? vucomisd(to, to) : vucomiss(to, to);
  jp(getCurr());
  add_rare_path(move);
}

void X86Arithmetic::clear_vanishing(const Move& move) {
  const Instruction& instruction = all_[move.value];
  const bool wide = is_double(move.value);
  const Xmm to = real(move.result);
  const Xmm work = real(kScratch);
  const Xbyak::Address zero = pooled(instruction.type, 0);
  const bool divides = instruction.op == Opcode::chain_divide;
  const Place second = move.operands[1] == kInMemory ? kScratch : move.operands[1];
  copy(second, move.operands[1], second_of(move));
  if (divides) vandps(work, real(second), pooled(instruction.type, wide ? ~0ULL >> 1U : ~0U >> 1U));
  const Xmm b = divides ? work : real(second);
  const Xbyak::Address vanishing = divides ? pooled_real(instruction.type, HUGE_VAL) : zero;
  if (uses_avx512()) {
    compare_into(k1, b, vanishing, kNotEqual, wide);
    compare_into(k1 | k1, real(move.operands[0]), zero, kNotEqual, wide);
    wide ? vmovapd(to | k1 | T_z, to) : vmovaps(to | k1 | T_z, to);
    return;
  }
  compare(work, b, vanishing, kNotEqual, wide);
  vandps(to, to, work);
  compare(work, real(move.operands[0]), zero, kNotEqual, wide);
  vandps(to, to, work);
}

void X86Arithmetic::compute_real(const Move& move) {
  const Opcode op = all_[move.value].op;
  const bool wide = is_double(move.value);
  const Xmm to = real(move.result);
  const Xmm a = real(move.operands[0]);
  // The low bits choose the direction, and 8 hides the exception for an inexact result.
  const std::uint8_t rounding = op == Opcode::floor ? 9 : op == Opcode::ceil ? 10 : 8;
  if (op == Opcode::select) {
    select(to, a, real(move.operands[1]), real(move.operands[2]), wide);
  } else if (op == Opcode::sqrt) {
    has_lanes_ ? (wide ? vsqrtpd(to, a) : vsqrtps(to, a)) : (wide ? vsqrtsd(to, a, a) : vsqrtss(to, a, a));
  } else if (uses_avx512()) {
    wide ? vrndscalepd(to, a, rounding) : vrndscaleps(to, a, rounding);
  } else if (has_lanes_) {
    wide ? vroundpd(to, a, rounding) : vroundps(to, a, rounding);
  } else {
    wide ? vroundsd(to, a, a, rounding) : vroundss(to, a, a, rounding);
  }
}

#undef DODIFF_REAL

void X86Arithmetic::select(const Xmm& to, const Xmm& mask, const Xmm& a, const Xmm& b, bool wide) {
  if (!uses_avx512()) {
    wide ? vblendvpd(to, b, a, mask) : vblendvps(to, b, a, mask);
    return;
  }
  constexpr std::uint8_t kFirstChooses = 0xca;  // the truth table of x ? y : z
  vmovaps(real(kScratch), mask);
  vpternlogd(real(kScratch), a, b, kFirstChooses);
  vmovaps(to, real(kScratch));
}

void X86Arithmetic::saturate(const Move& move) {
  const Value source = all_[move.value].a;
  const Reg64 to = integer(move.result);
  const Xbyak::Address zero = pooled(all_[source].type, 0);
  xor_(eax, eax);
  lea(rdx, ptr[to - 1]);
  is_double(source) ? vucomisd(real(move.operands[0]), zero) : vucomiss(real(move.operands[0]), zero);
  cmova(to, rdx);
  cmovp(to, rax);
}

}  // namespace dodiff::codegen

#endif
