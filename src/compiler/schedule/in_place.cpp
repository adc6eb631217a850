#include "compiler/schedule/in_place.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "compiler/tuning.hpp"

namespace dodiff::compiler {
namespace {

// Which steps write and read each buffer.
struct BufferUses {
  BufferUses(const Work& work, std::span<const BoundStep> steps)
      : writer(work.buffers.size(), kNoPlace), last_reader(work.buffers.size()) {
    for (std::size_t index = 0; index < steps.size(); ++index) {
      for (const BoundStep::Read& input : steps[index].inputs) last_reader[input.buffer] = index;
      for (const Id output : steps[index].outputs) writer[output] = index;
    }
  }

  std::vector<std::size_t> writer;
  std::vector<std::size_t> last_reader;
};

class ReaderOrder {
 public:
  ReaderOrder(const Work& work, const std::vector<BoundStep>& steps)
      : work_(work), steps_(steps), uses_(work, steps), states_(steps.size()), visits_(steps.size()) {}

  // Returns nothing if the order is already right.
  std::vector<std::size_t> run() {
    bool is_needed = false;
    for (std::size_t step = 0; step < steps_.size() && !is_needed; ++step) {
      is_needed = std::ranges::any_of(steps_[step].overwrites, [&](Overwrite pair) {
        return uses_.last_reader[steps_[step].inputs[pair.input].buffer] > step && is_wanted(steps_[step], pair);
      });
    }
    if (!is_needed) return {};
    readers_.resize(work_.buffers.size());
    for (std::size_t step = 0; step < steps_.size(); ++step) {
      for (const BoundStep::Read& input : steps_[step].inputs) readers_[input.buffer].push_back(step);
    }
    for (std::size_t step = 0; step < steps_.size(); ++step) place(step);
    return std::move(order_);
  }

 private:
  enum class State : std::uint8_t { waiting, started, placed };

  // An elementwise step writes everything anyway, so it gains only if it updates a carry or a parameter.
  bool is_wanted(const BoundStep& step, Overwrite pair) const {
    const Buffer& input = work_.buffers[step.inputs[pair.input].buffer];
    const Buffer& output = work_.buffers[step.outputs[pair.output]];
    const bool is_input = input.input != kNoPlace;
    if (input.result != kNoPlace || (input.writer == kNoId && !is_input) || !may_overwrite(work_, step, pair))
      return false;
    return step.writes_in_part || (is_input && output.result != kNoPlace);
  }

  void place(std::size_t first) {
    for (pending_.push_back(first); !pending_.empty();) {
      const std::size_t step = pending_.back();
      if (states_[step] == State::waiting) {
        states_[step] = State::started;
        push_readers(steps_[step]);
        continue;
      }
      pending_.pop_back();
      if (std::exchange(states_[step], State::placed) == State::started) order_.push_back(step);
    }
  }

  void push_readers(const BoundStep& writer) {
    std::vector<std::size_t> moved;
    for (const Overwrite pair : writer.overwrites) {
      if (!is_wanted(writer, pair)) continue;
      const std::vector<std::size_t> more = steps_to_read(writer.inputs[pair.input].buffer);
      moved.insert(moved.end(), more.begin(), more.end());
    }
    std::ranges::sort(moved, std::greater());
    pending_.insert(pending_.end(), moved.begin(), std::ranges::unique(moved).begin());
  }

  // The waiting readers of a buffer and the waiting steps that they need, or nothing if one of them cannot move.
  std::vector<std::size_t> steps_to_read(Id buffer) {
    std::vector<std::size_t> found;
    ++search_;
    const auto add = [&](std::size_t step) {
      if (states_[step] == State::waiting && std::exchange(visits_[step], search_) != search_) found.push_back(step);
    };
    if (readers_[buffer].size() > tuning::kMostMovedSteps) return {};
    std::ranges::for_each(readers_[buffer], add);
    for (std::size_t next = 0; next < found.size(); ++next) {
      const BoundStep& step = steps_[found[next]];
      if (step.keeps_its_place || found.size() > tuning::kMostMovedSteps) return {};
      for (const BoundStep::Read& input : step.inputs) {
        const std::size_t writer = uses_.writer[input.buffer];
        if (writer == kNoPlace) continue;
        if (states_[writer] == State::started) return {};
        add(writer);
      }
    }
    return found;
  }

  const Work& work_;
  const std::vector<BoundStep>& steps_;
  BufferUses uses_;
  std::vector<std::vector<std::size_t>> readers_;  // by buffer
  std::vector<State> states_;
  std::vector<std::size_t> visits_;  // the last search that found each step
  std::size_t search_ = 0;
  std::vector<std::size_t> pending_;
  std::vector<std::size_t> order_;
};

}  // namespace

void order_readers_first(const Work& work, std::vector<BoundStep>& steps) {
  const std::vector<std::size_t> order = ReaderOrder(work, steps).run();
  if (order.empty()) return;
  std::vector<BoundStep> ordered;
  ordered.reserve(steps.size());
  for (const std::size_t step : order) ordered.push_back(std::move(steps[step]));
  steps = std::move(ordered);
}

bool may_overwrite(const Work& work, const BoundStep& step, Overwrite pair) {
  const Id buffer = step.inputs[pair.input].buffer;
  if (work.buffers[buffer].bytes() != work.buffers[step.outputs[pair.output]].bytes()) return false;
  for (std::size_t input = 0; input < step.inputs.size(); ++input) {
    if (input == pair.input || step.inputs[input].buffer != buffer) continue;
    const bool is_whole = step.data.inputs[input].type.shape.element_count() == work.buffers[buffer].count;
    if (!step.data.tolerates_repeats || !is_whole) return false;
  }
  return true;
}

std::vector<ResultChain> find_result_chains(const Work& work, std::span<const BoundStep> steps, std::size_t results) {
  const BufferUses uses(work, steps);
  std::vector<ResultChain> chains(results);
  std::vector<bool> is_taken(work.buffers.size());
  // Adds a version to the chain, and returns the one before it.
  const auto extend = [&](ResultChain& chain, Id version) {
    const std::size_t index = uses.writer[version];
    chain.buffers.push_back(version);
    chain.steps.push_back(index);
    is_taken[version] = true;
    Id earlier = kNoId;
    for (const Overwrite pair : steps[index].overwrites) {
      const Id id = steps[index].inputs[pair.input].buffer;
      if (steps[index].outputs[pair.output] != version || uses.last_reader[id] != index ||
          !may_overwrite(work, steps[index], pair)) {
        continue;
      }
      const Buffer& buffer = work.buffers[id];
      if (buffer.input != kNoPlace) chain.inputs.push_back(buffer.input);
      if (earlier == kNoId && buffer.writer != kNoId && buffer.result == kNoPlace && !is_taken[id]) earlier = id;
    }
    return chain.inputs.empty() ? earlier : kNoId;
  };
  for (Id id = 0; id < work.buffers.size(); ++id) {
    const std::size_t result = work.buffers[id].result;
    for (Id version = id; result != kNoPlace && version != kNoId;) version = extend(chains[result], version);
  }
  return chains;
}

}  // namespace dodiff::compiler
