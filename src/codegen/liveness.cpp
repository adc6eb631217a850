#include "codegen/liveness.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace dodiff::codegen {
namespace {

Values find_partners(const std::vector<Instruction>& all) {
  Values partner(all.size(), kNone);
  Values open;
  for (Value place = 0; place < all.size(); ++place) {
    const Opcode op = all[place].op;
    if (op == Opcode::end_loop) {
      partner[open.back()] = place;  // its exit
      open.pop_back();
      partner[place] = open.back();
    }
    if (op == Opcode::end_loop || op == Opcode::begin_else || op == Opcode::end_if) {
      partner[open.back()] = place;
      open.pop_back();
    }
    if (op == Opcode::begin_loop || op == Opcode::exit || op == Opcode::begin_if || op == Opcode::begin_else)
      open.push_back(place);
  }
  return partner;
}

}  // namespace

Liveness::Liveness(const Program& program)
    : partner(find_partners(program.instructions)), last(program.instructions.size()) {
  const std::vector<Instruction>& all = program.instructions;
  std::iota(last.begin(), last.end(), Value{0});
  Values loops;  // that are open, the outermost first
  Value control = 0;
  for (Value place = 0; place < all.size(); ++place) {
    const Instruction& instruction = all[place];
    // An assignment takes effect at the control instruction after it.
    for (control = std::max(control, place); all[control].op == Opcode::assign;) ++control;
    for (const Value operand : {instruction.a, instruction.b, instruction.c}) {
      if (operand == kNone) continue;
      const auto entered = std::ranges::upper_bound(loops, operand);
      last[operand] = std::max(last[operand], entered == loops.end() ? control : partner[*entered]);
    }
    if (instruction.op == Opcode::begin_loop) loops.push_back(place);
    if (instruction.op == Opcode::end_loop) loops.pop_back();
  }
}

Value Liveness::first_phi(const Program& program, Value control) const {
  const Opcode op = program.instructions[control].op;
  return (op == Opcode::end_loop || op == Opcode::begin_else ? partner[control] : control) + 1;
}

Cells::Cells(const Program& program, const Liveness& liveness, const std::vector<bool>& needs_cell)
    : of(program.instructions.size(), kNone) {
  const std::vector<Instruction>& all = program.instructions;
  // For each position, a list of the values whose cells are free after it.
  Values ending(all.size(), kNone);
  Values next_ending(all.size(), kNone);
  Values free;
  const auto give = [&](Value value, Value until) {
    if (!needs_cell[value] || of[value] != kNone) return;
    if (free.empty()) free.push_back(static_cast<Value>(count++));
    of[value] = free.back();
    free.pop_back();
    next_ending[value] = std::exchange(ending[std::max(until, liveness.last[value])], value);
  };
  for (Value place = 0; place < all.size(); ++place) {
    // A phi has its cell from its first assignment to its last.
    if (all[place].op == Opcode::begin_loop || all[place].op == Opcode::begin_else) {
      const Value first = liveness.first_phi(program, place);
      for (Value phi = first; phi < first + all[place].immediate; ++phi) give(phi, liveness.partner[place]);
    }
    give(place, place);
    for (Value value = ending[place]; value != kNone; value = next_ending[value]) free.push_back(of[value]);
  }
}

}  // namespace dodiff::codegen
