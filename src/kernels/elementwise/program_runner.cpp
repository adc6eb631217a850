#include "kernels/elementwise/program_runner.hpp"

#include <algorithm>
#include <bitset>
#include <limits>
#include <span>

#include "base/message.hpp"
#include "kernels/common/lookahead.hpp"

namespace dodiff::kernels {
namespace {

// All registers together fit the first-level cache. Larger ones spread the cost of each loop's call.
constexpr std::size_t kAllRegisterBytes = std::size_t{32} << 10U;
constexpr std::size_t kMostRegisterBytes = std::size_t{4} << 10U;
constexpr std::size_t kMostSlots = (2 * Program::kMostOperands) + Program::kMostInstructions;
constexpr std::size_t kMostValues = Program::kMostOperands + Program::kMostInstructions;
// A row that is this short is repeated into a register, so that a loop can walk the whole tile as one row.
constexpr std::int64_t kShortRow = 64;
constexpr std::int64_t kTransposedColumns = 64;
constexpr std::int64_t kStreamedElements = 1 << 19;

}  // namespace

class ProgramRunner::Builder {
 public:
  Builder(const Program& program, ProgramRunner& runner)
      : program_(program), runner_(runner), values_(program.inputs.size() + program.instructions.size()) {
    slots_.fill(kNowhere);
    std::size_t most_slots = 2 * runner.operands_;
    for (const Program::Instruction& instruction : program.instructions) {
      for (const std::size_t operand : instruction.operands) ++reads_left_[operand];
      most_slots += 1 + instruction.operands.size();
    }
    runner.steps_.reserve(program.instructions.size() + 1);
    runner.slots_.reserve(most_slots);
    for (const Program::Output& output : program.outputs) ++reads_left_[output.value];
  }

  void build() {
    for (std::size_t value = 0; value < values_; ++value) {
      if (value >= program_.inputs.size()) add_instruction(value);
      for (std::size_t output = 0; output < program_.outputs.size(); ++output) {
        if (program_.outputs[output].value == value) add_output(output);
      }
    }
  }

 private:
  static constexpr Slot kNowhere = std::numeric_limits<Slot>::max();

  std::size_t bytes(std::size_t value) const { return size_of(program_.dtype(value)); }
  Slot output_slot(std::size_t output) const { return static_cast<Slot>(program_.inputs.size() + output); }

  Slot new_register() { return static_cast<Slot>(runner_.operands_ + runner_.registers_++); }
  Slot take_register() { return free_count_ == 0 ? new_register() : free_[--free_count_]; }
  void add_step(Step step, std::span<const Slot> slots) {
    step.first_slot = static_cast<std::uint16_t>(runner_.slots_.size());
    step.slot_count = static_cast<std::uint16_t>(slots.size());
    runner_.slots_.insert(runner_.slots_.end(), slots.begin(), slots.end());
    runner_.steps_.push_back(step);
  }
  void release(std::size_t value) {
    const Slot slot = slots_[value];
    if (--reads_left_[value] == 0 && slot >= runner_.operands_ && !is_kept_[slot]) {
      free_[free_count_++] = slot;
    }
  }

  // An input that a loop cannot read where it lies is first copied to a register.
  Slot slot_of(std::size_t value, bool contiguous = false) {
    const auto own = static_cast<Slot>(value);
    if (value >= program_.inputs.size() || (slots_[value] != kNowhere && slots_[value] != own)) return slots_[value];
    const std::int64_t* const strides = runner_.memory(value).strides;
    const Sizes& sizes = runner_.sizes_;
    const bool short_row = strides[0] == 1 && strides[1] == 0 && sizes[0] <= kShortRow && sizes[1] * sizes[0] >= 2048;
    if (!short_row && (sizes[0] == 1 || strides[0] == 1 || (strides[0] == 0 && !contiguous)))
      return slots_[value] = own;
    runner_.transposes_ = runner_.transposes_ || (strides[0] != 0 && strides[0] != 1);
    slots_[value] = short_row ? new_register() : take_register();
    is_kept_[slots_[value]] = short_row;
    add_step({.copy = matrix_copy(bytes(value)), .first_tile_only = short_row}, std::array{slots_[value], own});
    return slots_[value];
  }

  void add_instruction(std::size_t value) {
    const Program::Instruction& instruction = program_.instructions[value - program_.inputs.size()];
    std::array<Slot, Program::kMostOperands> slots{};
    std::size_t count = 1;
    for (const std::size_t operand : instruction.operands) slots.at(count++) = slot_of(operand);
    // The result may take the register of an operand whose elements are as wide.
    for (const std::size_t operand : instruction.operands) {
      if (bytes(operand) == bytes(value)) release(operand);
    }
    for (std::size_t output = 0; output < program_.outputs.size() && slots_[value] == kNowhere; ++output) {
      const Slot slot = output_slot(output);
      if (program_.outputs[output].value == value && !program_.is_sum(program_.outputs[output]) &&
          (runner_.sizes_[0] == 1 || runner_.memory(slot).strides[0] == 1)) {
        slots_[value] = slot;
      }
    }
    if (slots_[value] == kNowhere) slots_[value] = take_register();
    for (const std::size_t operand : instruction.operands) {
      if (bytes(operand) != bytes(value)) release(operand);
    }
    slots[0] = slots_[value];
    add_step({.loop = instruction.loop}, std::span(slots).first(count));
  }

  void add_output(std::size_t index) {
    const Program::Output& output = program_.outputs[index];
    const Slot target = output_slot(index);
    if (program_.is_sum(output)) {
      const Slot source = slot_of(output.value, true);
      add_step({.accumulate = accumulate_loop(program_.dtype(output.value))}, std::array{target, source});
    } else if (const Slot source = slot_of(output.value); source != target) {
      runner_.transposes_ = runner_.transposes_ || runner_.memory(target).strides[0] != 1;
      add_step({.copy = matrix_copy(bytes(output.value))}, std::array{target, source});
    }
    release(output.value);
  }

  const Program& program_;
  ProgramRunner& runner_;
  std::size_t values_;
  std::array<Slot, kMostValues> slots_{};  // of each value
  std::array<std::uint16_t, kMostValues> reads_left_{};
  std::array<Slot, kMostSlots> free_{};
  std::size_t free_count_ = 0;
  std::bitset<kMostSlots> is_kept_;  // the registers that are filled once for many tiles
};

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): filling it would cost more than a small program does
struct ProgramRunner::Frame {
  struct Place {
    void* data;
    std::int64_t row_stride;
    std::int64_t column_stride;
  };
  alignas(kAlignment) std::array<std::byte, kAllRegisterBytes> registers;
  std::array<Place, kMostSlots> places;
};

ProgramRunner::ProgramRunner(const Program& program, std::int64_t columns) {
  if (program.inputs.size() + program.outputs.size() > Program::kMostOperands) {
    fail("an elementwise loop may have at most {} operands", Program::kMostOperands);
  }
  if (program.instructions.size() > Program::kMostInstructions)
    fail("internal error: an elementwise program is too long");
  IndexSpace space(program.count);
  bool fits = columns == 0 || space.cut(columns);
  for (const Program::Input& input : program.inputs) fits = fits && space.add(input.walk);
  for (const Program::Output& output : program.outputs) fits = fits && space.add(output.walk);
  if (!fits) fail("internal error: the operands of an elementwise program share no axes");

  sizes_ = space.sizes();
  sizes_.resize(std::max<std::size_t>(sizes_.size(), 2), 1);
  memory_.resize((program.inputs.size() + program.outputs.size()) * (1 + sizes_.size()));
  const auto add_memory = [&](std::size_t element_bytes, const Walk& walk) {
    std::int64_t* const numbers = &memory_[operands_++ * (1 + sizes_.size())];
    numbers[0] = static_cast<std::int64_t>(element_bytes);
    space.write_strides(walk, numbers + 1);
  };
  for (const Program::Input& input : program.inputs) add_memory(size_of(input.dtype), input.walk);
  for (const Program::Output& output : program.outputs) {
    add_memory(program.is_sum(output) ? sizeof(double) : size_of(program.dtype(output.value)), output.walk);
  }
  Builder(program, *this).build();

  std::size_t widest = 1;
  for (std::size_t value = 0; value < program.inputs.size() + program.instructions.size(); ++value) {
    widest = std::max(widest, size_of(program.dtype(value)));
  }
  register_bytes_ = std::min(kMostRegisterBytes, kAllRegisterBytes / std::max<std::size_t>(registers_, 1));
  register_bytes_ -= register_bytes_ % kAlignment;
  const bool one_pass = steps_.size() == 1 && steps_[0].loop.function != nullptr;
  tile_elements_ = one_pass ? program.count : static_cast<std::int64_t>(register_bytes_ / widest);
  // With no registers to keep in the L1 cache, longer runs suit the processor's prefetching of far memory. A sum
  // keeps the short ones, since it adds up a whole tile in the elements' own precision.
  const bool sums = std::ranges::any_of(steps_, [](const Step& step) { return step.accumulate != nullptr; });
  if (!one_pass && !sums && registers_ == 0 && program.count >= kStreamedElements)
    tile_elements_ = kStreamedElements / 16;
  tile_columns_ = std::min({sizes_[0], tile_elements_, transposes_ && sizes_[1] > 1 ? kTransposedColumns : sizes_[0]});
  tile_rows_ = tile_elements_ / tile_columns_;
  // A row that does not fit is cut, and no register then holds all of it.
  if (tile_columns_ < sizes_[0]) {
    for (Step& step : steps_) step.first_tile_only = false;
  }
}

inline std::int64_t ProgramRunner::find_corners(const Pointers& pointers, std::int64_t row, std::int64_t column,
                                                Pointers& corners) const {
  std::array<std::int64_t, kMaxRank * 2> position;  // every axis but the first two has at least two elements
  position[0] = column;
  std::int64_t rest = row;
  for (std::size_t axis = 1; axis + 1 < sizes_.size(); ++axis) {
    position[axis] = rest % sizes_[axis];
    rest /= sizes_[axis];
  }
  position[sizes_.size() - 1] = rest;
  for (std::size_t slot = 0; slot < operands_; ++slot) {
    const Memory memory = this->memory(slot);
    std::int64_t offset = 0;
    for (std::size_t axis = 0; axis < sizes_.size(); ++axis) offset += position[axis] * memory.strides[axis];
    corners[slot] = static_cast<std::byte*>(pointers[slot]) + (offset * memory.element_bytes);
  }
  return sizes_[1] - position[1];
}

void ProgramRunner::expect(const Pointers& pointers, const Tile& part) const {
  Pointers corners;
  const std::int64_t rows = std::min(find_corners(pointers, part.row, part.column, corners), part.rows);
  for (std::size_t slot = 1; slot < operands_; ++slot) {
    const auto [bytes, strides] = memory(slot);
    if (strides[0] != 1 || strides[1] == 0 || std::count(corners.begin(), corners.begin() + slot, corners[slot]) > 0)
      continue;
    Lookahead::of_this_thread().add(corners[slot], part.columns * bytes, rows, strides[1] * bytes);
  }
}

void ProgramRunner::run(const Pointers& pointers, const Tile& part) const {
  Frame frame;
  for (std::size_t index = 0; index < registers_; ++index) {
    frame.places[operands_ + index].data = frame.registers.data() + (index * register_bytes_);
  }
  Pointers corners;
  for (std::int64_t row = part.row; row < part.row + part.rows;) {
    const std::int64_t rows = std::min(find_corners(pointers, row, part.column, corners), part.row + part.rows - row);
    run_matrix(frame, corners, rows, part.columns);
    row += rows;
  }
}

void ProgramRunner::run_matrix(Frame& frame, const Pointers& corners, std::int64_t rows, std::int64_t columns) const {
  const std::int64_t tile_rows = columns < tile_columns_ ? tile_elements_ / columns : tile_rows_;
  for (std::int64_t row = 0; row < rows; row += tile_rows) {
    for (std::int64_t column = 0; column < columns; column += tile_columns_) {
      const std::int64_t width = std::min(tile_columns_, columns - column);
      for (std::size_t slot = 0; slot < operands_; ++slot) {
        const Memory memory = this->memory(slot);
        const std::int64_t offset = (row * memory.strides[1]) + (column * memory.strides[0]);
        frame.places[slot] = {.data = static_cast<std::byte*>(corners[slot]) + (offset * memory.element_bytes),
                              .row_stride = memory.strides[1],
                              .column_stride = sizes_[0] == 1 && memory.strides[1] != 0 ? 1 : memory.strides[0]};
      }
      for (std::size_t slot = operands_; slot < operands_ + registers_; ++slot) {
        frame.places[slot].row_stride = width;
        frame.places[slot].column_stride = 1;
      }
      for (const Step& step : steps_) {
        if (row == 0 || !step.first_tile_only) run_step(step, frame, std::min(tile_rows, rows - row), width);
      }
    }
  }
}

void ProgramRunner::run_step(const Step& step, const Frame& frame, std::int64_t rows, std::int64_t columns) const {
  const Slot* const slots = &slots_[step.first_slot];
  const Frame::Place& target = frame.places[slots[0]];
  if (step.loop.function != nullptr) {
    // Raw storage, since LoopOperand's constructor would fill all of it.
    alignas(LoopOperand) std::array<std::byte, sizeof(LoopOperand) * Program::kMostOperands> storage;
    auto* operands = reinterpret_cast<LoopOperand*>(storage.data());
    for (std::size_t i = 0; i < step.slot_count; ++i) {
      const Frame::Place& place = frame.places[slots[i]];
      operands[i] = {.data = place.data, .row_stride = place.row_stride, .repeated = i > 0 && place.column_stride == 0};
    }
    step.loop.function(operands, rows, columns, step.loop.parameters);
    return;
  }
  const Frame::Place& source = frame.places[slots[1]];
  const StridedCopy::Axis down{.size = rows, .source = source.row_stride, .target = target.row_stride};
  const StridedCopy::Axis across{.size = columns, .source = source.column_stride, .target = target.column_stride};
  if (step.copy != nullptr) {
    step.copy(source.data, target.data, down, across);
  } else {
    step.accumulate(source.data, static_cast<double*>(target.data), down, across);
  }
}

}  // namespace dodiff::kernels
