#include <algorithm>

#include "compiler/schedule/arena.hpp"
#include "compiler/schedule/in_place.hpp"
#include "compiler/schedule/steps.hpp"

namespace dodiff::compiler {
namespace {

using runtime::Plan;

class Placer {
 public:
  Placer(const Work& work, std::vector<BoundStep> steps, TensorTypes outputs, std::span<const std::size_t> updated)
      : work_(work), steps_(std::move(steps)), updated_(updated), places_(work.buffers.size()) {
    plan_.outputs = std::move(outputs);
    plan_.in_place.resize(plan_.outputs.size());
    plan_.commit_step = steps_.size();
    std::size_t most_operands = 0;
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      const BoundStep& step = steps_[index];
      for (const BoundStep::Read& input : step.inputs) places_[input.buffer].last_step = index;
      for (const Id output : step.outputs) places_[output].last_step = index;
      most_operands = std::max(most_operands, step.inputs.size() + step.outputs.size());
      if (!step.data.infallible) first_safe_step_ = index + 1;
    }
    arena_.allocate(most_operands * sizeof(void*));
    const std::vector<ResultChain> chains = find_result_chains(work, steps_, plan_.outputs.size());
    for (std::size_t result = 0; result < chains.size(); ++result) place_chain(result, chains[result]);
  }

  runtime::Executable place() {
    plan_.steps.reserve(steps_.size());
    code_.reserve(steps_.size());
    for (std::size_t index = 0; index < steps_.size(); ++index) add_step(index);
    plan_.workspace_bytes = arena_.size();
    // This is where planning holds the most memory.
    steps_ = std::vector<BoundStep>();
    places_ = std::vector<Place>();
    return {std::move(plan_), std::move(code_), std::move(undoing_)};
  }

 private:
  struct Place {
    std::size_t last_step = 0;
    std::size_t offset = kNoPlace;  // while it holds a range of the arena
    std::size_t number = kNoPlace;  // among the plan's buffers
    std::size_t result = kNoPlace;  // in whose place it lies
  };

  // An update is written in place if each of its steps comes after the last one that can fail, or can be undone.
  void place_chain(std::size_t result, const ResultChain& chain) {
    for (const Id buffer : chain.buffers) places_[buffer].result = result;
    for (const std::size_t input : chain.inputs) plan_.overwrites.push_back({.output = result, .input = input});
    const std::size_t first_update = plan_.outputs.size() - updated_.size();
    const auto is_safe = [&](std::size_t step) { return step >= first_safe_step_ || steps_[step].undoable; };
    if (result < first_update || std::ranges::count(chain.inputs, updated_[result - first_update]) == 0 ||
        !std::ranges::all_of(chain.steps, is_safe)) {
      return;
    }
    plan_.in_place[result] = true;
    plan_.commit_step = std::min(plan_.commit_step, chain.steps.back());
    for (const std::size_t step : chain.steps) {
      if (step < first_safe_step_) make_undoable(step);
    }
  }

  void make_undoable(std::size_t index) {
    BoundStep& step = steps_[index];
    UndoableKernel undoable = step.undoable();
    step.kernel = std::move(undoable.kernel);
    step.data.workspace_bytes = step.kernel.workspace_bytes;
    step.data.parallel = step.kernel.parallel;
    step.data.is_undoable = true;
    undoing_.emplace(index, std::move(undoable.undo));
  }

  // Gives the output the input's range of the arena, if no later step reads the input.
  void overwrite(std::size_t index, Overwrite pair) {
    Place& input = places_[steps_[index].inputs[pair.input].buffer];
    Place& output = places_[steps_[index].outputs[pair.output]];
    if (input.last_step == index && output.result == kNoPlace && output.offset == kNoPlace &&
        may_overwrite(work_, steps_[index], pair)) {
      output.offset = std::exchange(input.offset, kNoPlace);
    }
  }

  Plan::Buffer locate(Id id) {
    const Buffer& buffer = work_.buffers[id];
    const auto in = [&](Plan::Region region, std::size_t place) { return Plan::Buffer{region, place, buffer.bytes()}; };
    if (places_[id].result != kNoPlace) return in(Plan::Region::output, places_[id].result);
    if (buffer.input != kNoPlace) return in(Plan::Region::input, buffer.input);
    if (buffer.writer == kNoId) {
      plan_.constants.push_back({buffer.variable->facts.value});
      return in(Plan::Region::constant, plan_.constants.size() - 1);
    }
    std::size_t& offset = places_[id].offset;
    if (offset == kNoPlace) offset = arena_.allocate(buffer.bytes());
    return in(Plan::Region::arena, offset);
  }

  // A buffer gets its place where it is first used.
  std::size_t number_of(Id id) {
    if (places_[id].number == kNoPlace) {
      plan_.buffers.push_back(locate(id));
      places_[id].number = plan_.buffers.size() - 1;
    }
    return places_[id].number;
  }

  void release_if_dead(Id buffer, std::size_t index) {
    Place& place = places_[buffer];
    if (place.last_step != index || place.offset == kNoPlace) return;
    arena_.release(std::exchange(place.offset, kNoPlace), work_.buffers[buffer].bytes());
  }

  void add_step(std::size_t index) {
    BoundStep& step = steps_[index];
    for (std::size_t i = 0; i < step.inputs.size(); ++i) step.data.inputs[i].buffer = number_of(step.inputs[i].buffer);
    for (const Overwrite pair : step.overwrites) overwrite(index, pair);
    for (std::size_t i = 0; i < step.outputs.size(); ++i) step.data.outputs[i].buffer = number_of(step.outputs[i]);
    step.data.workspace_offset = arena_.allocate(step.kernel.workspace_bytes);
    if (!step.data.is_undoable) arena_.release(step.data.workspace_offset, step.kernel.workspace_bytes);
    for (const BoundStep::Read& input : step.inputs) release_if_dead(input.buffer, index);
    for (const Id output : step.outputs) release_if_dead(output, index);

    plan_.scratch_bytes = std::max(plan_.scratch_bytes, step.kernel.scratch_bytes);
    plan_.parallel = plan_.parallel || step.kernel.parallel;
    plan_.flops += step.kernel.flops;
    plan_.steps.push_back(std::move(step.data));
    code_.push_back(std::move(step.kernel.run));
  }

  const Work& work_;
  std::vector<BoundStep> steps_;
  std::span<const std::size_t> updated_;
  std::vector<Place> places_;  // by buffer
  std::size_t first_safe_step_ = 0;
  Arena arena_;
  Plan plan_;
  std::vector<runtime::Executable::Code> code_;
  runtime::Executable::Undoing undoing_;
};

}  // namespace

runtime::Executable place_buffers(const Work& work, std::vector<BoundStep> steps, TensorTypes outputs,
                                  std::span<const std::size_t> updated) {
  return Placer(work, std::move(steps), std::move(outputs), updated).place();
}

}  // namespace dodiff::compiler
