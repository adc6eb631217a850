#ifdef DODIFF_HAS_XBYAK

#include "codegen/x86_emitter.hpp"

#include <cstring>
#include <map>
#include <utility>

#include "codegen/allocate.hpp"
#include "codegen/arithmetic.hpp"

namespace dodiff::codegen {
namespace {

using Xbyak::Operand;
using Xbyak::Reg64;
using Xbyak::Xmm;

// rbx holds the frame and r15 the constants. rax and rdx are scratch registers.
constexpr std::array<int, 11> kIntegers{Operand::RBP, Operand::R12, Operand::R13, Operand::R14,
                                        Operand::RCX, Operand::RSI, Operand::RDI, Operand::R8,
                                        Operand::R9,  Operand::R10, Operand::R11};
constexpr int kPreserved = 4;
// The calling convention. Windows' also has a function keep rsi, rdi and the low parts of xmm6 to xmm15, and has its
// caller leave 32 bytes free on the stack. An integer argument's register there also counts the reals before it.
#ifdef XBYAK64_WIN
constexpr std::array<int, 8> kSaved{Operand::RBX, Operand::RBP, Operand::R12, Operand::R13,
                                    Operand::R14, Operand::R15, Operand::RSI, Operand::RDI};
constexpr std::array<int, 2> kArguments{Operand::RCX, Operand::RDX};
constexpr int kArgumentAfterReal = Operand::RDX;
constexpr int kSavedReals = 10;
constexpr int kShadowBytes = 32;
#else
constexpr std::array<int, 6> kSaved{Operand::RBX, Operand::RBP, Operand::R12, Operand::R13, Operand::R14, Operand::R15};
constexpr std::array<int, 2> kArguments{Operand::RDI, Operand::RSI};
constexpr int kArgumentAfterReal = Operand::RDI;
constexpr int kSavedReals = 0;
constexpr int kShadowBytes = 0;
#endif
// The last 8 align the stack.
constexpr int kStackBytes = kShadowBytes + (16 * kSavedReals) + 8;
// Entering and leaving take no more bytes than this many moves.
constexpr std::size_t kMovesAround = 2 + (kSavedReals / 5);
// No move takes more bytes than this for each of its vectors, with its rare path.
constexpr std::size_t kMostMoveBytes = 96;

// The predicates of vcmp. Only "not equal" holds for a NaN.
enum Predicate : std::uint8_t { kEqual = 0, kLess = 1, kLessEqual = 2, kNotEqual = 4 };

constexpr Predicate predicate_of(Opcode op) {
  return op == Opcode::less ? kLess : op == Opcode::less_equal ? kLessEqual : op == Opcode::equal ? kEqual : kNotEqual;
}

// With lanes, a real register of the allocator is `parts` vectors, and each instruction is repeated for each of them.
class Emitter : Xbyak::CodeGenerator {
 public:
  Emitter(const Program& program, const Liveness& liveness, const Allocation& allocation, int vector_bytes, int parts,
          HostCaller call_host, X86Code& code)
      : CodeGenerator(code.size, code.bytes.get()),
        all_(program.instructions),
        liveness_(liveness),
        cells_(program, liveness, allocation.is_spilled),
        cell_bytes_(program.cell_bytes()),
        has_lanes_(program.lanes > 1),
        vector_bytes_(vector_bytes),
        parts_(parts),
        call_host_(call_host),
        code_(code),
        position_(all_.size()) {
    for (const int saved : kSaved) push(Reg64(saved));
    sub(rsp, kStackBytes);
    for (int i = 0; i < kSavedReals; ++i) vmovups(ptr[rsp + kShadowBytes + (16 * i)], Xmm(15 - i));
    mov(rbx, Reg64(kArguments[0]));
    mov(r15, Reg64(kArguments[1]));
    for (const Move& move : allocation.moves) emit(move);
    xor_(eax, eax);
    const std::uint8_t* const epilogue = getCurr();
    vzeroupper();
    for (int i = 0; i < kSavedReals; ++i) vmovups(Xmm(15 - i), ptr[rsp + kShadowBytes + (16 * i)]);
    add(rsp, kStackBytes);
    for (std::size_t i = kSaved.size(); i-- > 0;) pop(Reg64(kSaved[i]));
    ret();
    for (const RarePath& path : rare_paths_) emit_rare_path(path, epilogue);
    code.size = getSize();
    code.cells = cells_.count;
  }

 private:
  using Type = codegen::Type;  // the base class has one too

  // Code that seldom runs lies after the rest, where it takes no room in the caches.
  struct RarePath {
    Move move;
    std::size_t jump;  // the end of the jump to it
  };

  bool is_wide() const { return vector_bytes_ == 64; }
  bool is_double(Value value) const { return all_[value].type == Type::f64; }
  int parts_of(Value value) const { return all_[value].type == Type::i64 ? 1 : parts_; }
  Value first_of(const Move& move) const { return move.is_swapped ? all_[move.value].b : all_[move.value].a; }
  Value second_of(const Move& move) const { return move.is_swapped ? all_[move.value].a : all_[move.value].b; }

  static Reg64 integer(Place place) { return Reg64(place == kScratch ? Operand::RAX : kIntegers[place]); }

  // The scratch register of the allocator has all parts, and follows its last register.
  Xmm real(Place place) const {
    const int index = place == kScratch ? (is_wide() ? 32 : 16) - parts_ + part_ : (place * parts_) + part_;
    return Xmm(index, is_wide() ? Operand::ZMM : has_lanes_ ? Operand::YMM : Operand::XMM, vector_bytes_ * 8);
  }

  // A constant fills a whole vector.
  Xbyak::Address pooled(Type type, std::uint64_t bits) {
    const std::uint64_t pattern = type == Type::f32 ? bits << 32U | bits : bits;
    const auto [entry, is_new] = pool_.try_emplace(pattern, pool_.size() * static_cast<std::size_t>(vector_bytes_));
    if (is_new) {
      code_.constants.resize((entry->second / sizeof(X86Code::Line)) + 1);
      std::byte* const start = code_.constants.back().bytes.data() + (entry->second % sizeof(X86Code::Line));
      for (int offset = 0; offset < vector_bytes_; offset += 8) std::memcpy(start + offset, &pattern, 8);
    }
    return ptr[r15 + entry->second];
  }

  Xbyak::Address pooled_real(Type type, double number) {
    return pooled(type, converted(type, Type::f64, std::bit_cast<std::uint64_t>(number)));
  }

  Xbyak::Address home(Value value) {
    const Instruction& source = all_[value];
    if (source.op == Opcode::constant) return pooled(source.type, static_cast<std::uint64_t>(source.immediate));
    return ptr[rbx - ((cells_.of[value] + 1) * cell_bytes_) + (static_cast<std::size_t>(part_) * vector_bytes_)];
  }

  // Calls `use` with a real's register or with its place in memory.
  template <class Use>
  void with_real_operand(Place place, Value value, const Use& use) {
    place == kInMemory ? use(static_cast<const Operand&>(home(value))) : use(static_cast<const Operand&>(real(place)));
  }

  // The same for an integer, which may also be an immediate.
  template <class Use>
  void with_integer_operand(Place place, Value value, const Use& use) {
    if (place != kInMemory) {
      use(static_cast<const Operand&>(integer(place)));
    } else if (all_[value].op == Opcode::constant && std::in_range<std::int32_t>(all_[value].immediate)) {
      use(static_cast<std::uint32_t>(all_[value].immediate));
    } else {
      use(static_cast<const Operand&>(home(value)));
    }
  }

  void load_real(const Xmm& to, const Xbyak::Address& from, Value value) {
    has_lanes_ ? vmovups(to, from) : is_double(value) ? vmovsd(to, from) : vmovss(to, from);
  }

  void store_real(const Xbyak::Address& to, const Xmm& from, Value value) {
    has_lanes_ ? vmovups(to, from) : is_double(value) ? vmovsd(to, from) : vmovss(to, from);
  }

  void copy(Place to, Place from, Value value) {
    if (to == from) return;
    if (all_[value].type != Type::i64) {
      from == kInMemory ? load_real(real(to), home(value), value) : vmovaps(real(to), real(from));
    } else if (from != kInMemory) {
      mov(integer(to), integer(from));
    } else if (all_[value].op == Opcode::constant) {
      mov(integer(to), static_cast<std::uint64_t>(all_[value].immediate));
    } else {
      mov(integer(to), home(value));
    }
  }

  void save(Value value, Place from) {
    all_[value].type == Type::i64 ? mov(home(value), integer(from)) : store_real(home(value), real(from), value);
  }

  void emit(const Move& move) {
    const Value typed = move.kind == Move::Kind::execute ? move.value : move.source;
    for (part_ = 0; part_ < parts_of(typed); ++part_) {
      const Place from = move.operands[0];
      if (move.kind == Move::Kind::copy) {
        copy(move.result, from, move.source);
      } else if (move.kind == Move::Kind::assign) {
        if (from == kInMemory) copy(kScratch, from, move.source);
        save(move.value, from == kInMemory ? kScratch : from);
      } else {
        execute(move);
        if (move.result != kInMemory && cells_.of[move.value] != kNone) save(move.value, move.result);
      }
    }
    part_ = 0;
  }

  void execute(const Move& move) {
    const Instruction& instruction = all_[move.value];
    if (instruction.op == Opcode::copy) {
      copy(move.result, move.operands[0], instruction.a);
    } else if (instruction.op >= Opcode::function) {
      control(move);
    } else if (instruction.op >= Opcode::load && instruction.op <= Opcode::store) {
      access(move);
    } else if (instruction.op == Opcode::convert || instruction.op == Opcode::reinterpret) {
      change_type(move);
    } else if (instruction.type == Type::i64) {
      compute_integer(move);
    } else if (is_binary(instruction.op)) {
      with_real_operand(move.operands[1], second_of(move), [&](const Operand& b) { combine_reals(move, b); });
    } else {
      compute_real(move);
    }
  }

  void access(const Move& move) {
    const Instruction& instruction = all_[move.value];
    const auto size = static_cast<int>(size_of(instruction.stored));
    const int part = instruction.op == Opcode::broadcast ? 0 : part_ * vector_bytes_;
    Xbyak::RegExp place = instruction.a == kNone ? rbx : integer(move.operands[0]);
    if (instruction.c != kNone) place = place + integer(move.operands[2]) * size;
    place = place + static_cast<std::size_t>(instruction.immediate + part);
    if (instruction.op == Opcode::broadcast) {
      size == 8 ? vbroadcastsd(Xbyak::Ymm(real(move.result).getIdx(), real(move.result).getKind(), vector_bytes_ * 8),
                               ptr[place])
                : vbroadcastss(real(move.result), ptr[place]);
    } else if (instruction.type != Type::i64) {
      instruction.op == Opcode::load ? load_real(real(move.result), ptr[place], move.value)
                                     : store_real(ptr[place], real(move.operands[1]), move.value);
    } else if (instruction.op == Opcode::load) {
      extend(integer(move.result), Xbyak::AddressFrame(8 * size)[place], instruction.stored);
    } else {
      mov(ptr[place], integer(move.operands[1]).changeBit(8 * size));
    }
  }

  void extend(const Reg64& to, const Operand& from, DType stored) {
    switch (stored) {
      case int8:
      case int16: movsx(to, from); break;
      case int32: movsxd(to, from); break;
      case uint32: mov(to.cvt32(), from); break;
      case int64:
      case uint64: mov(to, from); break;
      default: movzx(to, from);
    }
  }

  void change_type(const Move& move) {
    const Instruction& instruction = all_[move.value];
    const Type from = all_[instruction.a].type;
    const bool is_mask = instruction.op == Opcode::reinterpret;
    if (instruction.type == Type::i64) {
      const Reg64 to = integer(move.result);
      const Xmm a = real(move.operands[0]);
      if (!is_mask) {
        from == Type::f64 ? vcvttsd2si(to, a) : vcvttss2si(to, a);
        cmp(to, 1);  // which overflows only for the lowest integer, the result for whatever does not fit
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
      is_double(move.value) ? vcvtsi2sd(to, to, integer(move.operands[0]))
                            : vcvtsi2ss(to, to, integer(move.operands[0]));
    }
  }

  void compute_integer(const Move& move) {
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
  void combine_integers(Opcode op, const Reg64& to, const Reg64& a, const Second& b) {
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

  void compare_into(const Xbyak::Opmask& to, const Xmm& a, const Operand& b, Predicate predicate, bool wide) {
    wide ? vcmppd(to, a, b, predicate) : vcmpps(to, a, b, predicate);
  }

  void compare(const Xmm& to, const Xmm& a, const Operand& b, Predicate predicate, bool wide) {
    if (is_wide()) {
      compare_into(k1, a, b, predicate, wide);
      wide ? vpmovm2q(to, k1) : vpmovm2d(to, k1);
    } else {
      DODIFF_REAL(vcmp, wide, to, a, b, predicate);
    }
  }

  void combine_reals(const Move& move, const Operand& b) {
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

  // Sets the result of a chain to zero where an operand makes it so.
  void clear_vanishing(const Move& move) {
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
    if (is_wide()) {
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

  void compute_real(const Move& move) {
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
    } else if (is_wide()) {
      wide ? vrndscalepd(to, a, rounding) : vrndscaleps(to, a, rounding);
    } else if (has_lanes_) {
      wide ? vroundpd(to, a, rounding) : vroundps(to, a, rounding);
    } else {
      wide ? vroundsd(to, a, a, rounding) : vroundss(to, a, a, rounding);
    }
  }

#undef DODIFF_REAL

  void select(const Xmm& to, const Xmm& mask, const Xmm& a, const Xmm& b, bool wide) {
    if (!is_wide()) {
      wide ? vblendvpd(to, b, a, mask) : vblendvps(to, b, a, mask);
      return;
    }
    constexpr std::uint8_t kFirstChooses = 0xca;  // the truth table of x ? y : z
    vmovaps(real(kScratch), mask);
    vpternlogd(real(kScratch), a, b, kFirstChooses);
    vmovaps(to, real(kScratch));
  }

  // Jumps unless the test holds, to a place that `land` gives later.
  void jump_unless(const Move& move) {
    const Instruction& instruction = all_[move.value];
    const void* const later = getCurr();
    if (instruction.type != Type::i64) {
      const Place second = move.operands[1] == kInMemory ? kScratch : move.operands[1];
      copy(second, move.operands[1], instruction.b);
      is_double(move.value) ? vucomisd(real(second), real(move.operands[0]))
                            : vucomiss(real(second), real(move.operands[0]));
      instruction.test == Opcode::less ? jbe(later) : jb(later);
      return;
    }
    with_integer_operand(move.operands[1], instruction.b, [&](const auto& b) { cmp(integer(move.operands[0]), b); });
    switch (instruction.test) {
      case Opcode::less: jge(later); break;
      case Opcode::less_equal: jg(later); break;
      case Opcode::equal: jne(later); break;
      case Opcode::not_equal: je(later); break;
      default: jae(later);
    }
  }

  // For the jump that has just been written.
  void add_rare_path(const Move& move) { rare_paths_.push_back({.move = move, .jump = getSize()}); }

  // Makes the jump that ends at this position come here.
  void land(std::size_t jump) { rewrite(jump - 4, getSize() - jump, 4); }

  void call_function(const Move& move) {
    const Instruction& instruction = all_[move.value];
    if (instruction.b != kNone) copy(kScratch, move.operands[1], instruction.b);
    copy(0, move.operands[0], instruction.a);
    if (instruction.b != kNone) copy(1, kScratch, instruction.b);
    auto address = static_cast<std::uint64_t>(instruction.immediate);
    if (instruction.op == Opcode::sine_cosine) {
      lea(Reg64(kArgumentAfterReal), ptr[rbx + offsetof(Frame, cosine)]);
      address = is_double(move.value) ? reinterpret_cast<std::uintptr_t>(sine_and_cosine<double>)
                                      : reinterpret_cast<std::uintptr_t>(sine_and_cosine<float>);
    }
    mov(rax, address);
    call(rax);
  }

  void control(const Move& move) {
    const Instruction& instruction = all_[move.value];
    const Value partner = liveness_.partner[move.value];
    switch (instruction.op) {
      case Opcode::function:
      case Opcode::sine_cosine: call_function(move); break;
      case Opcode::cosine: load_real(real(move.result), ptr[rbx + offsetof(Frame, cosine)], move.value); break;
      case Opcode::host:
        if (has_lanes_) vzeroupper();
        mov(Reg64(kArguments[0]), rbx);
        mov(Xbyak::Reg32(kArguments[1]), static_cast<std::uint32_t>(instruction.immediate));
        mov(rax, reinterpret_cast<std::uintptr_t>(call_host_));
        call(rax);
        test(al, al);
        je(getCurr());
        add_rare_path(move);
        break;
      case Opcode::check:
        jump_unless(move);
        add_rare_path(move);
        break;
      case Opcode::exit:
      case Opcode::begin_if:
        jump_unless(move);
        position_[partner] = getSize();
        break;
      case Opcode::begin_loop:
        nop((32 - (getSize() % 32)) % 32);
        position_[move.value] = getSize();
        break;
      case Opcode::end_loop:
        jmp(getCode() + position_[partner], T_NEAR);
        land(position_[move.value]);
        break;
      case Opcode::begin_else:
        jmp(getCurr(), T_NEAR);
        position_[partner] = getSize();
        land(position_[move.value]);
        break;
      case Opcode::end_if: land(position_[move.value]); break;
      default: break;
    }
  }

  // Mends the lowest integer, if it stands for a NaN or for a real that is too high.
  void saturate(const Move& move) {
    const Value source = all_[move.value].a;
    const Reg64 to = integer(move.result);
    const Xbyak::Address zero = pooled(all_[source].type, 0);
    xor_(eax, eax);
    lea(rdx, ptr[to - 1]);
    is_double(source) ? vucomisd(real(move.operands[0]), zero) : vucomiss(real(move.operands[0]), zero);
    cmova(to, rdx);
    cmovp(to, rax);
  }

  void emit_rare_path(const RarePath& path, const std::uint8_t* epilogue) {
    const Move& move = path.move;
    const Instruction& instruction = all_[move.value];
    const std::uint8_t* const back = getCode() + path.jump;
    land(path.jump);
    if (instruction.op <= Opcode::convert) {
      instruction.op == Opcode::convert ? saturate(move) : clear_vanishing(move);
      jmp(back, T_NEAR);
      return;
    }
    if (instruction.op == Opcode::position) {
      mov(ptr[rbx + offsetof(Frame, culprit)], integer(move.result));
      with_integer_operand(kInMemory, instruction.b, [&](const auto& size) { add(integer(move.result), size); });
      jc(back);
    } else if (instruction.op == Opcode::check) {
      copy(kScratch, move.operands[2], instruction.c);
      mov(ptr[rbx + offsetof(Frame, culprit)], rax);
    }
    mov(eax, static_cast<std::uint32_t>(instruction.immediate + 1));
    jmp(epilogue, T_NEAR);
  }

  const std::vector<Instruction>& all_;
  const Liveness& liveness_;
  Cells cells_;
  std::size_t cell_bytes_;
  bool has_lanes_;
  int vector_bytes_;
  int parts_;
  int part_ = 0;
  HostCaller call_host_;
  X86Code& code_;
  // For begin_loop, its place in the code. For an instruction that ends a loop or a side of a branch, the jump to it.
  std::vector<std::size_t> position_;
  std::map<std::uint64_t, std::size_t> pool_;  // the offset of each constant
  std::vector<RarePath> rare_paths_;
};

}  // namespace

X86Code emit_x86(const Program& program, std::int64_t vector_bytes, HostCaller call_host) {
  const int bytes = program.lanes == 1 ? 16 : static_cast<int>(vector_bytes);
  const int parts = program.lanes == 1 ? 1 : static_cast<int>(program.cell_bytes()) / bytes;
  const Liveness liveness(program);
  const Allocation allocation =
      allocate(program, liveness,
               {.reals = ((bytes == 64 ? 32 : 16) / parts) - 1, .integers = kIntegers.size(), .preserved = kPreserved});
  const std::size_t most = (allocation.moves.size() + kMovesAround) * kMostMoveBytes * static_cast<std::size_t>(parts);
  X86Code code{.bytes = std::make_unique_for_overwrite<std::uint8_t[]>(most),  // NOLINT(modernize-avoid-c-arrays)
               .size = most};
  const Emitter emitter(program, liveness, allocation, bytes, parts, call_host, code);
  return code;
}

}  // namespace dodiff::codegen

#endif
