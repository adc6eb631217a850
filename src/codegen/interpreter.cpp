// Runs a register program without machine code. Every value has a cell in memory.
#include <algorithm>
#include <cstring>

#include "codegen/arithmetic.hpp"
#include "codegen/liveness.hpp"
#include "codegen/routine.hpp"
#include "dodiff/compiler.h"

namespace dodiff::codegen {
namespace {

constexpr std::uint8_t key(Opcode op, Type type) {
  return static_cast<std::uint8_t>((3 * static_cast<int>(op)) + static_cast<int>(type));
}

// An instruction whose values are offsets from the frame. A branch has the position that it goes to in `result`.
struct Operation {
  std::uint8_t key;
  Opcode op;
  Opcode test;
  DType stored;
  Type type;
  Type from;  // of `a`
  std::int32_t result;
  std::int32_t a;
  std::int32_t b;
  std::int32_t c;
  std::int64_t immediate;
};

template <class T>
T read(const std::byte* place) {
  T value;
  std::memcpy(static_cast<void*>(&value), place, sizeof(T));
  return value;
}

template <class T>
void write(std::byte* place, T value) {
  std::memcpy(place, static_cast<const void*>(&value), sizeof(T));
}

std::uint64_t read_bits(const std::byte* place, Type type) {
  return type == Type::f32 ? read<std::uint32_t>(place) : read<std::uint64_t>(place);
}

void write_bits(std::byte* place, Type type, std::uint64_t bits) {
  type == Type::f32 ? write(place, static_cast<std::uint32_t>(bits)) : write(place, bits);
}

template <bool kHasLanes>
class Interpreter final : public Routine {
 public:
  explicit Interpreter(const Program& program) : hosts_(program.hosts), lanes_(program.lanes) {
    const std::vector<Instruction>& all = program.instructions;
    const Liveness liveness(program);
    std::vector<bool> needs_cell(all.size());
    for (Value value = 0; value < all.size(); ++value)
      needs_cell[value] = has_result(all[value].op) && all[value].op != Opcode::constant;
    Cells cells(program, liveness, needs_cell);
    // Constants have cells of their own, which each run fills first.
    for (Value value = 0; value < all.size(); ++value) {
      if (all[value].op == Opcode::constant) cells.of[value] = static_cast<Value>(cells.count++);
    }
    // Two more cells stand for a missing base and a missing index.
    const auto offset = [&](std::size_t cell) { return -static_cast<std::int32_t>((cell + 1) * program.cell_bytes()); };
    const std::int32_t frame = offset(cells.count);
    const std::int32_t zero = offset(cells.count + 1);
    lay_out(program, cells.count + 2);

    const auto decoded = [&](const Instruction& instruction, std::int32_t result) {
      const auto cell = [&](Value value, std::int32_t none) { return value == kNone ? none : offset(cells.of[value]); };
      return Operation{.key = key(instruction.op, instruction.type),
                       .op = instruction.op,
                       .test = instruction.test,
                       .stored = instruction.stored,
                       .type = instruction.type,
                       .from = instruction.a == kNone ? Type::i64 : all[instruction.a].type,
                       .result = result,
                       .a = cell(instruction.a, frame),
                       .b = cell(instruction.b, cell(instruction.a, zero)),
                       .c = cell(instruction.c, zero),
                       .immediate = instruction.immediate};
    };
    code_ = {decoded({.op = Opcode::frame}, frame), decoded({}, zero)};
    for (Value value = 0; value < all.size(); ++value) {
      if (all[value].op == Opcode::constant) code_.push_back(decoded(all[value], offset(cells.of[value])));
    }
    std::vector<std::int32_t> after(all.size());  // the position in the code that follows each instruction
    std::vector<std::pair<std::size_t, Value>> jumps;
    for (Value place = 0; place < all.size(); ++place) {
      const Instruction& instruction = all[place];
      const Opcode op = instruction.op;
      if (op >= Opcode::begin_loop && op <= Opcode::end_if) {
        Value phi = liveness.first_phi(program, place);
        for (auto from = static_cast<Value>(place - instruction.immediate); from < place; ++from, ++phi) {
          if (all[from].a == phi) continue;
          code_.push_back(
              decoded({.op = Opcode::copy, .type = all[phi].type, .a = all[from].a}, offset(cells.of[phi])));
        }
      }
      const bool is_jump =
          op == Opcode::exit || op == Opcode::begin_if || op == Opcode::end_loop || op == Opcode::begin_else;
      if (is_jump) jumps.emplace_back(code_.size(), liveness.partner[place]);
      if (is_jump || (op != Opcode::constant && op <= Opcode::check))
        code_.push_back(decoded(instruction, needs_cell[place] ? offset(cells.of[place]) : 0));
      after[place] = static_cast<std::int32_t>(code_.size());
    }
    for (const auto& [jump, target] : jumps) code_[jump].result = after[target];
  }

  void run(std::byte* frame) const override {
    const Operation* const end = code_.data() + code_.size();
    for (const Operation* next = code_.data(); next != end;) {
      const Operation& now = *next++;
      switch (now.key) {
#define DODIFF_CASES(name)                                                           \
  case key(Opcode::name, Type::f32): apply<Opcode::name, float>(now, frame); break;  \
  case key(Opcode::name, Type::f64): apply<Opcode::name, double>(now, frame); break; \
  case key(Opcode::name, Type::i64): apply<Opcode::name, std::int64_t>(now, frame); break;
        DODIFF_COMPUTING_OPCODES(DODIFF_CASES)
        DODIFF_CASES(constant)
        DODIFF_CASES(load)
        DODIFF_CASES(store)
        DODIFF_CASES(select)
#undef DODIFF_CASES
        case key(Opcode::end_loop, Type::i64):
        case key(Opcode::begin_else, Type::i64): next = code_.data() + now.result; break;
#define DODIFF_TEST(type, T)                                     \
  case key(Opcode::exit, type):                                  \
  case key(Opcode::begin_if, type):                              \
    if (!holds<T>(now, frame)) next = code_.data() + now.result; \
    break;                                                       \
  case key(Opcode::check, type):                                 \
    if (!holds<T>(now, frame)) refuse(now, frame, now.c);        \
    break;
          DODIFF_TEST(Type::f32, float)
          DODIFF_TEST(Type::f64, double)
          DODIFF_TEST(Type::i64, std::int64_t)
#undef DODIFF_TEST
        case key(Opcode::position, Type::i64): find_position(now, frame); break;
        case key(Opcode::convert, Type::f32): convert_to<float>(now, frame); break;
        case key(Opcode::convert, Type::f64): convert_to<double>(now, frame); break;
        case key(Opcode::convert, Type::i64): convert_to<std::int64_t>(now, frame); break;
        default: apply_other(now, frame);
      }
    }
  }

 private:
  static std::byte* address(const Operation& now, std::byte* frame, std::size_t element_bytes) {
    return read<std::byte*>(frame + now.a) + now.immediate +
           (read<std::int64_t>(frame + now.c) * static_cast<std::int64_t>(element_bytes));
  }

  template <Opcode kOp, class T>
  DODIFF_ALWAYS_INLINE void apply(const Operation& now, std::byte* frame) const {
    using Bits = BitsOf<T>;
    if constexpr (std::is_integral_v<T> && (kOp == Opcode::load || kOp == Opcode::store)) {
      move_integer(now, frame);
    } else {
      const std::int64_t bytes =
          static_cast<std::int64_t>(sizeof(T)) * (kHasLanes && !std::is_integral_v<T> ? lanes_ : 1);
      std::byte* const result = kOp == Opcode::store ? address(now, frame, sizeof(T)) : frame + now.result;
      const std::byte* const a = kOp == Opcode::load    ? address(now, frame, sizeof(T))
                                 : kOp == Opcode::store ? frame + now.b
                                                        : frame + now.a;
      const std::byte* const b = frame + now.b;
      const std::byte* const c = frame + now.c;
      const auto constant = static_cast<Bits>(now.immediate);
      const auto lane = [&](std::int64_t at) {
        if constexpr (kOp == Opcode::constant) {
          write(result + at, constant);
        } else if constexpr (kOp == Opcode::select) {
          const auto mask = read<Bits>(a + at);
          write<Bits>(result + at, (mask & read<Bits>(b + at)) | (~mask & read<Bits>(c + at)));
        } else {
          write(result + at, compute<kOp, T, kHasLanes>(read<Bits>(a + at), is_binary(kOp) ? read<Bits>(b + at) : 0));
        }
      };
      if constexpr (kHasLanes && !std::is_integral_v<T>) {
#pragma omp simd
        for (std::int64_t at = 0; at < bytes; at += sizeof(T)) lane(at);
      } else {
        lane(0);
      }
    }
  }

  static void move_integer(const Operation& now, std::byte* frame) {
    with_number(now.stored == boolean ? uint8 : now.stored, [&]<class T>(T) {
      if constexpr (std::is_integral_v<T>) {
        std::byte* const place = address(now, frame, sizeof(T));
        if (now.op == Opcode::load) {
          write(frame + now.result, static_cast<std::int64_t>(read<T>(place)));
        } else {
          write(place, static_cast<T>(read<std::int64_t>(frame + now.b)));
        }
      }
    });
  }

  template <class T>
  void apply_to_real(const Operation& now, std::byte* frame) const {
    std::byte* const result = frame + now.result;
    std::byte* const cosine = frame + offsetof(Frame, cosine);
    if (now.op == Opcode::function) {
      const auto function = reinterpret_cast<Function<T>>(now.immediate);  // NOLINT(performance-no-int-to-ptr)
      write(result, function(read<T>(frame + now.a), read<T>(frame + now.b)));
    } else if (now.op == Opcode::sine_cosine) {
      write(result, sine_and_cosine(read<T>(frame + now.a), reinterpret_cast<T*>(cosine)));
    } else {
      const auto element = read<BitsOf<T>>(now.op == Opcode::cosine ? cosine : address(now, frame, sizeof(T)));
      for (std::int64_t lane = 0; lane < lanes_; ++lane) write(result + (lane * sizeof(T)), element);
    }
  }

  void refuse(const Operation& now, std::byte* frame, std::int32_t culprit) const {
    write(frame + offsetof(Frame, culprit), read<std::int64_t>(frame + culprit));
    hosts_[static_cast<std::size_t>(now.immediate)](frame);
  }

  template <class T>
  static bool holds(const Operation& now, const std::byte* frame) {
    const T a = read<T>(frame + now.a);
    const T b = read<T>(frame + now.b);
    if (now.test == Opcode::less) return a < b;
    if (now.test == Opcode::less_equal) return a <= b;
    if (now.test == Opcode::below) return read<BitsOf<T>>(frame + now.a) < read<BitsOf<T>>(frame + now.b);
    return (a == b) == (now.test == Opcode::equal);
  }

  void find_position(const Operation& now, std::byte* frame) const {
    const auto index = read<std::uint64_t>(frame + now.a);
    const auto size = read<std::uint64_t>(frame + now.b);
    const std::uint64_t position = index < size ? index : index + size;
    if (position >= size) refuse(now, frame, now.a);
    write(frame + now.result, position);
  }

  template <class T>
  static void convert_to(const Operation& now, std::byte* frame) {
    with_type(now.from, [&]<class From>(From) { write(frame + now.result, convert<T>(read<From>(frame + now.a))); });
  }

  void apply_other(const Operation& now, std::byte* frame) const {
    std::byte* const result = frame + now.result;
    switch (now.op) {
      case Opcode::frame: write(result, frame); break;
      case Opcode::reinterpret:
        write_bits(result, now.type, reinterpreted(now.type, now.from, read_bits(frame + now.a, now.from)));
        break;
      case Opcode::wrap: write(result, wrapped(now.stored, read<std::uint64_t>(frame + now.a))); break;
      case Opcode::host: hosts_[static_cast<std::size_t>(now.immediate)](frame); break;
      default: now.type == Type::f32 ? apply_to_real<float>(now, frame) : apply_to_real<double>(now, frame);
    }
  }

  std::vector<Operation> code_;
  std::vector<Host> hosts_;
  std::int64_t lanes_;
};

}  // namespace

std::unique_ptr<Routine> interpreted(const Program& program) {
  if (program.lanes > 1) return std::make_unique<Interpreter<true>>(program);
  return std::make_unique<Interpreter<false>>(program);
}

}  // namespace dodiff::codegen
