#include "codegen/allocate.hpp"

#include <algorithm>
#include <utility>

namespace dodiff::codegen {
namespace {

// Real registers come first, and integer registers from this number on.
constexpr int kFirstInteger = 32;
constexpr int kRegisters = 2 * kFirstInteger;
// An operand in memory gets a free register if it is read again within this many instructions.
constexpr Value kSoon = 12;
// A loop leaves this many registers of each class to its body, and keeps any further phis in memory.
constexpr int kLeftToBody = 3;

// The value in each register.
using Holders = std::array<Value, kRegisters>;

class Allocator {
 public:
  Allocator(const Program& program, const Liveness& liveness, const RegisterFile& file)
      : program_(program),
        all_(program.instructions),
        liveness_(liveness),
        file_(file),
        next_(all_.size(), kNone),
        following_(all_.size()),
        register_of_(all_.size(), kNoRegister),
        hint_(all_.size(), kNoRegister),
        result_{.moves = {}, .is_spilled = std::vector<bool>(all_.size())} {
    holders_.fill(kNone);
    result_.moves.reserve(all_.size() + (all_.size() / 2));
    for (auto place = static_cast<Value>(all_.size()); place-- > 0;) {
      const std::array operands{all_[place].a, all_[place].b, all_[place].c};
      for (std::size_t i = 0; i < 3; ++i) following_[place][i] = operands[i] == kNone ? kNone : next_[operands[i]];
      for (const Value operand : operands) {
        if (operand != kNone) next_[operand] = place;
      }
    }
  }

  Allocation run() {
    for (now_ = 0; now_ < all_.size(); ++now_) {
      switch (all_[now_].op) {
        case Opcode::constant: break;
        case Opcode::assign: note_reads(); break;
        case Opcode::phi: add(place_of(now_)); break;
        case Opcode::begin_loop: begin_loop(); break;
        case Opcode::end_loop: end_loop(); break;
        case Opcode::begin_else: begin_else(); break;
        case Opcode::end_if: end_if(); break;
        default: execute();
      }
    }
    return std::move(result_);
  }

 private:
  static constexpr std::int8_t kNoRegister = -1;
  struct Range {
    int begin;
    int end;
  };

  Range class_of(Value value) const {
    return all_[value].type == Type::i64 ? Range{kFirstInteger, kFirstInteger + file_.integers} : Range{0, file_.reals};
  }
  static Place place_in(int reg) { return reg == kNoRegister ? kInMemory : static_cast<Place>(reg % kFirstInteger); }
  Place place_of(Value value) const { return value == kNone ? kInMemory : place_in(register_of_[value]); }
  bool is_constant(Value value) const { return all_[value].op == Opcode::constant; }
  bool lives_after(Value value, Value place) const { return value != kNone && liveness_.last[value] > place; }
  // A value that is only needed again in a loop's next iteration counts as needed at the loop's end.
  Value next_use(Value value) const { return std::min(next_[value], liveness_.last[value] + 1); }
  bool is_clobbered(int reg) const { return reg < kFirstInteger || reg >= kFirstInteger + file_.preserved; }

  void add(Place result) { result_.moves.push_back({.result = result, .value = now_}); }
  void add_copy(Place to, Place from, Value source) {
    result_.moves.push_back({.kind = Move::Kind::copy, .result = to, .operands = {from}, .source = source});
  }

  void spill(Value value) { result_.is_spilled[value] = !is_constant(value); }

  void hold(int reg, Value value) {
    if (holders_[reg] != kNone) register_of_[holders_[reg]] = kNoRegister;
    holders_[reg] = value;
    if (value != kNone) register_of_[value] = static_cast<std::int8_t>(reg);
  }

  void hold_all(const Holders& holders) {
    for (int reg = 0; reg < kRegisters; ++reg) hold(reg, kNone);
    for (int reg = 0; reg < kRegisters; ++reg) hold(reg, holders[reg]);
  }

  void note_reads() {
    const std::array operands{all_[now_].a, all_[now_].b, all_[now_].c};
    for (std::size_t i = 0; i < 3; ++i) {
      if (operands[i] != kNone) next_[operands[i]] = following_[now_][i];
    }
  }

  // A register whose value is not read after `place`.
  int free_register(Value value, Value place) const {
    if (hint_[value] != kNoRegister && !lives_after(holders_[hint_[value]], place)) return hint_[value];
    const auto [begin, end] = class_of(value);
    for (int reg = begin; reg < end; ++reg) {
      if (!lives_after(holders_[reg], place)) return reg;
    }
    return kNoRegister;
  }

  // The same, or else the register of the value that is needed last. The present instruction's operands keep theirs.
  int take_register(Value value, Value place) {
    int best = free_register(value, place);
    if (best != kNoRegister) return best;
    const Instruction& instruction = all_[now_];
    const auto [begin, end] = class_of(value);
    for (int reg = begin; reg < end; ++reg) {
      const Value held = holders_[reg];
      if (held == instruction.a || held == instruction.b || held == instruction.c) continue;
      if (best == kNoRegister || next_use(held) > next_use(holders_[best])) best = reg;
    }
    spill(holders_[best]);
    return best;
  }

  void load(Value operand, bool may_stay) {
    if (operand == kNone || register_of_[operand] != kNoRegister) return;
    const bool is_immediate = is_constant(operand) && all_[operand].type == Type::i64;
    if (may_stay && (is_immediate || next_[operand] == kNone || next_[operand] > now_ + kSoon)) return;
    const int reg = may_stay ? free_register(operand, now_ - 1) : take_register(operand, now_ - 1);
    if (reg == kNoRegister) return;
    hold(reg, operand);
    add_copy(place_in(reg), kInMemory, operand);
  }

  void execute() {
    const Instruction& instruction = all_[now_];
    const Opcode op = instruction.op;
    note_reads();
    Move move{.value = now_};
    Value a = instruction.a;
    Value b = instruction.b;
    if (is_commutative(op) && place_of(a) == kInMemory && place_of(b) != kInMemory) {
      std::swap(a, b);
      move.is_swapped = true;
    }
    if (!is_call(op)) {
      load(a, false);
      load(b, is_bitwise(op) ? is_constant(b) : is_binary(op) || op >= Opcode::position);
      if (op != Opcode::check) load(instruction.c, false);
    }
    move.operands = {place_of(a), place_of(b), place_of(instruction.c)};
    for (int reg = 0; is_call(op) && reg < kRegisters; ++reg) {
      if (!is_clobbered(reg) || holders_[reg] == kNone) continue;
      if (lives_after(holders_[reg], now_)) spill(holders_[reg]);
      hold(reg, kNone);
    }
    if (has_result(op)) {
      // The rare path of a chain reads the operands again, so the result does not replace them.
      const bool keeps_operands = op == Opcode::chain || op == Opcode::chain_divide;
      const int reg = is_call(op) ? 0 : take_register(now_, keeps_operands ? now_ - 1 : now_);
      hold(reg, now_);
      move.result = place_in(reg);
    }
    result_.moves.push_back(move);
    if (op == Opcode::exit || op == Opcode::begin_if) saved_.push_back(holders_);
  }

  Value first_assignment() const { return static_cast<Value>(now_ - all_[now_].immediate); }

  // The registers on entering a loop or after a branch: the values that are `kept` where they are, and then the phis.
  Holders with_phis(Holders kept, int spare, Value join) {
    const Value first = liveness_.first_phi(program_, now_);
    std::array<int, 2> room{file_.reals - spare, file_.integers - spare};
    for (Value phi = first, from = first_assignment(); from < now_; ++phi, ++from) {
      const auto [begin, end] = class_of(phi);
      int best = register_of_[all_[from].a];  // NOLINT(bugprone-signed-char-misuse): it is a number
      if (best == kNoRegister || kept[best] != kNone) {
        // A free register, or else one whose value is not a phi of this group.
        best = static_cast<int>(std::find(kept.begin() + begin, kept.begin() + end, kNone) - kept.begin());
        if (best == end)
          best = static_cast<int>(std::min_element(kept.begin() + begin, kept.begin() + end) - kept.begin());
      }
      if (room[begin / kFirstInteger]-- > 0) {
        kept[best] = phi;
      } else {
        spill(phi);
      }
    }
    for (int reg = 0; reg < kRegisters; ++reg) {
      if (kept[reg] != holders_[reg] && lives_after(holders_[reg], join)) spill(holders_[reg]);
    }
    return kept;
  }

  // Carries out the assignments before this instruction, and brings every other value to its register in `wanted`.
  void move_to(const Holders& wanted) {
    const Value first = liveness_.first_phi(program_, now_);
    const Value count = now_ - first_assignment();
    const auto source_for = [&](Value value) {
      return value >= first && value < first + count ? all_[first_assignment() + value - first].a : value;
    };
    for (Value phi = first; phi < first + count; ++phi) {
      const Value source = source_for(phi);
      if (source == phi || std::ranges::find(wanted, phi) != wanted.end()) continue;
      result_.moves.push_back(
          {.kind = Move::Kind::assign, .operands = {place_of(source)}, .value = phi, .source = source});
    }
    std::vector<Copy> copies;
    for (int reg = 0; reg < kRegisters; ++reg) {
      if (wanted[reg] == kNone) continue;
      const Value source = source_for(wanted[reg]);
      if (register_of_[source] != reg) copies.push_back({.to = reg, .from = register_of_[source], .source = source});
    }
    copy_at_once(copies);
  }

  struct Copy {
    int to;
    int from;
    Value source;
  };

  // Orders the copies so that none overwrites what another still reads. The scratch register breaks a cycle.
  void copy_at_once(std::vector<Copy>& copies) {
    while (!copies.empty()) {
      const auto is_unread = [&](const Copy& copy) { return std::ranges::count(copies, copy.to, &Copy::from) == 0; };
      const auto ready = std::ranges::find_if(copies, is_unread);
      if (ready != copies.end()) {
        add_copy(place_in(ready->to), ready->from == kScratch ? kScratch : place_in(ready->from), ready->source);
        copies.erase(ready);
        continue;
      }
      Copy& parked = copies.front();
      add_copy(kScratch, place_in(parked.from), parked.source);
      parked.from = kScratch;  // NOLINT(bugprone-signed-char-misuse): it is a number
    }
  }

  void begin_loop() {
    const Value end = liveness_.partner[now_];
    const bool has_call = std::any_of(all_.begin() + now_, all_.begin() + end,
                                      [](const Instruction& inside) { return is_call(inside.op); });
    Holders kept = holders_;
    for (int reg = 0; reg < kRegisters; ++reg) {
      const bool is_read_inside = lives_after(kept[reg], now_) && next_[kept[reg]] < end;
      if (!is_read_inside || (has_call && is_clobbered(reg))) kept[reg] = kNone;
    }
    const Holders head = with_phis(kept, kLeftToBody, now_);
    move_to(head);
    hold_all(head);
    saved_.push_back(head);
    add(kInMemory);
    // A value that is computed in the register of its phi needs no move.
    for (auto from = static_cast<Value>(end - all_[end].immediate), phi = now_ + 1; from < end; ++from, ++phi)
      hint_[all_[from].a] = register_of_[phi];
  }

  void end_loop() {
    const Holders at_exit = saved_.back();
    saved_.pop_back();
    move_to(saved_.back());
    saved_.pop_back();
    add(kInMemory);
    hold_all(at_exit);
  }

  void begin_else() {
    const Holders at_branch = saved_.back();
    Holders kept = holders_;
    for (int reg = 0; reg < kRegisters; ++reg) {
      if (kept[reg] != at_branch[reg] || !lives_after(kept[reg], liveness_.partner[now_])) kept[reg] = kNone;
    }
    saved_.back() = with_phis(kept, 0, liveness_.partner[now_]);
    move_to(saved_.back());
    add(kInMemory);
    hold_all(at_branch);
  }

  void end_if() {
    const Holders joined = saved_.back();
    saved_.pop_back();
    move_to(joined);
    for (int reg = 0; reg < kRegisters; ++reg) {
      const Value held = holders_[reg];
      if (lives_after(held, now_) && std::ranges::find(joined, held) == joined.end()) spill(held);
    }
    add(kInMemory);
    hold_all(joined);
  }

  const Program& program_;
  const std::vector<Instruction>& all_;
  const Liveness& liveness_;
  RegisterFile file_;
  Value now_ = 0;
  Values next_;                                  // by value: where it is next read
  std::vector<std::array<Value, 3>> following_;  // by instruction: where each operand is read after it
  Holders holders_{};
  std::vector<std::int8_t> register_of_;  // by value
  std::vector<std::int8_t> hint_;         // by value
  // For each open loop, the registers at its head and at its exit. For a branch, those at its start and then its end.
  std::vector<Holders> saved_;
  Allocation result_;
};

}  // namespace

Allocation allocate(const Program& program, const Liveness& liveness, const RegisterFile& file) {
  return Allocator(program, liveness, file).run();
}

}  // namespace dodiff::codegen
