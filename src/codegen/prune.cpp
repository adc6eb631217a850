#include "codegen/prune.hpp"

#include <cmath>

namespace dodiff::codegen {
namespace {

template <class T>
std::int64_t sine_or_cosine(bool is_sine) {
  const Function<T> sine = [](T x, T /*unused*/) noexcept { return std::sin(x); };
  const Function<T> cosine = [](T x, T /*unused*/) noexcept { return std::cos(x); };
  return reinterpret_cast<std::intptr_t>(is_sine ? sine : cosine);
}

Instruction half_of(const Instruction& pair, bool is_sine) {
  return {.op = Opcode::function,
          .type = pair.type,
          .a = pair.a,
          .immediate = pair.type == Type::f32 ? sine_or_cosine<float>(is_sine) : sine_or_cosine<double>(is_sine)};
}

}  // namespace

void prune(Program& program) {
  std::vector<Instruction>& all = program.instructions;
  std::vector<bool> is_needed(all.size());
  for (std::size_t place = all.size(); place-- > 0;) {
    Instruction& instruction = all[place];
    if (!has_result(instruction.op) || instruction.op == Opcode::phi || instruction.op == Opcode::position)
      is_needed[place] = true;
    if (!is_needed[place]) continue;
    if (instruction.op == Opcode::cosine && !is_needed[place - 1]) instruction = half_of(all[place - 1], false);
    if (instruction.op == Opcode::sine_cosine && !is_needed[place + 1]) instruction = half_of(instruction, true);
    for (const Value operand : {instruction.a, instruction.b, instruction.c}) {
      if (operand != kNone) is_needed[operand] = true;
    }
  }

  Values renamed(all.size(), kNone);
  Value kept = 0;
  for (std::size_t place = 0; place < all.size(); ++place) {
    if (!is_needed[place]) continue;
    Instruction& instruction = all[kept] = all[place];
    for (Value* operand : {&instruction.a, &instruction.b, &instruction.c}) {
      if (*operand != kNone) *operand = renamed[*operand];
    }
    renamed[place] = kept++;
  }
  all.resize(kept);
}

}  // namespace dodiff::codegen
