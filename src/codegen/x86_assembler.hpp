#pragma once

#include <array>
#include <bit>
#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include "codegen/allocate.hpp"
#include "codegen/arithmetic.hpp"
#include "codegen/x86_code.hpp"

namespace dodiff::codegen {

// Xbyak's assembler, which also knows where a program's values are, and moves them between registers and memory.
// With lanes, a real register of the allocator is `parts` vectors, and each instruction is repeated for each of them.
class X86Assembler : protected Xbyak::CodeGenerator {
 public:
  using Operand = Xbyak::Operand;
  using Reg64 = Xbyak::Reg64;
  using Xmm = Xbyak::Xmm;
  using Type = codegen::Type;  // the base class has one too

  // The allocator's integer registers. rbx holds the frame and r15 the constants. rax and rdx are scratch registers.
  static constexpr std::array<int, 11> kIntegers{Operand::RBP, Operand::R12, Operand::R13, Operand::R14,
                                                 Operand::RCX, Operand::RSI, Operand::RDI, Operand::R8,
                                                 Operand::R9,  Operand::R10, Operand::R11};
  // A call preserves this many of the first of them.
  static constexpr int kPreserved = 4;

  X86Assembler(const Program& program, Cells cells, int vector_bytes, int parts, X86Code& code)
      : CodeGenerator(code.size, code.bytes.get()),
        all_(program.instructions),
        cells_(std::move(cells)),
        has_lanes_(program.lanes > 1),
        cell_bytes_(program.cell_bytes()),
        vector_bytes_(vector_bytes),
        parts_(parts),
        code_(code) {}

 protected:
  // Code that seldom runs lies after the rest, where it takes no room in the caches.
  struct RarePath {
    Move move;
    std::size_t jump;  // the end of the jump to it
  };

  bool uses_avx512() const { return vector_bytes_ == 64; }
  bool is_double(Value value) const { return all_[value].type == Type::f64; }
  int parts_of(Value value) const { return all_[value].type == Type::i64 ? 1 : parts_; }
  Value second_of(const Move& move) const { return move.is_swapped ? all_[move.value].a : all_[move.value].b; }

  static Reg64 integer(Place place) { return Reg64(place == kScratch ? Operand::RAX : kIntegers[place]); }

  // The scratch register of the allocator has all parts, and follows its last register.
  Xmm real(Place place) const {
    const int index = place == kScratch ? (uses_avx512() ? 32 : 16) - parts_ + part_ : (place * parts_) + part_;
    return Xmm(index, uses_avx512() ? Operand::ZMM : has_lanes_ ? Operand::YMM : Operand::XMM, vector_bytes_ * 8);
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

  // Makes the jump that has just been written go to the rare path of `move`.
  void add_rare_path(const Move& move) { rare_paths_.push_back({.move = move, .jump = getSize()}); }

  // Patches the jump that ends at this offset, so that it goes to the next instruction.
  void land(std::size_t jump) { rewrite(jump - 4, getSize() - jump, 4); }

  const std::vector<Instruction>& all_;
  Cells cells_;
  bool has_lanes_;
  int part_ = 0;  // the vector for which code is being written
  std::vector<RarePath> rare_paths_;

 private:
  std::size_t cell_bytes_;
  int vector_bytes_;
  int parts_;
  X86Code& code_;
  std::map<std::uint64_t, std::size_t> pool_;  // the offset of each constant
};

}  // namespace dodiff::codegen
