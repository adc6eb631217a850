#ifdef DODIFF_HAS_XBYAK

#include "codegen/x86_emitter.hpp"

#include "codegen/allocate.hpp"
#include "codegen/arithmetic.hpp"
#include "codegen/x86_arithmetic.hpp"

namespace dodiff::codegen {
namespace {

using Xbyak::Operand;

// The calling convention. On Windows, a function must also preserve rsi, rdi and the low parts of xmm6 to xmm15, and
// its caller reserves 32 bytes of shadow space. There, an argument's register depends on its position among all the
// arguments, and not only among the integers.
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
// The last 8 bytes align the stack.
constexpr int kStackBytes = kShadowBytes + (16 * kSavedReals) + 8;
// The prologue and the epilogue take no more bytes than this many moves.
constexpr std::size_t kMovesAround = 2 + (kSavedReals / 5);
// No move takes more bytes than this for each of its vectors, with its rare path.
constexpr std::size_t kMostMoveBytes = 96;

// Writes a whole routine: its entry and exit, its control flow, and its calls.
class Emitter : X86Arithmetic {
 public:
  Emitter(const Program& program, const Liveness& liveness, const Allocation& allocation, int vector_bytes, int parts,
          HostCaller call_host, X86Code& code)
      : X86Arithmetic(program, Cells(program, liveness, allocation.is_spilled), vector_bytes, parts, code),
        liveness_(liveness),
        call_host_(call_host),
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
    } else {
      emit_arithmetic(move);
    }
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

  const Liveness& liveness_;
  HostCaller call_host_;
  // For begin_loop, its place in the code. For an instruction that ends a loop or a side of a branch, the jump to it.
  std::vector<std::size_t> position_;
};

}  // namespace

X86Code emit_x86(const Program& program, std::int64_t vector_bytes, HostCaller call_host) {
  const int bytes = program.lanes == 1 ? 16 : static_cast<int>(vector_bytes);
  const int parts = program.lanes == 1 ? 1 : static_cast<int>(program.cell_bytes()) / bytes;
  const Liveness liveness(program);
  const Allocation allocation = allocate(program, liveness,
                                         {.reals = ((bytes == 64 ? 32 : 16) / parts) - 1,
                                          .integers = X86Assembler::kIntegers.size(),
                                          .preserved = X86Assembler::kPreserved});
  const std::size_t most = (allocation.moves.size() + kMovesAround) * kMostMoveBytes * static_cast<std::size_t>(parts);
  X86Code code{.bytes = std::make_unique_for_overwrite<std::uint8_t[]>(most),  // NOLINT(modernize-avoid-c-arrays)
               .size = most};
  const Emitter emitter(program, liveness, allocation, bytes, parts, call_host, code);
  return code;
}

}  // namespace dodiff::codegen

#endif
