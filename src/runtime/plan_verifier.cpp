#include "runtime/plan_verifier.hpp"

#include <algorithm>
#include <map>

#include "base/message.hpp"
#include "base/sizes.hpp"

namespace dodiff::runtime {
namespace {

using Region = Plan::Region;

class Verifier {
 public:
  explicit Verifier(const Plan& plan)
      : plan_(plan),
        last_use_(plan.buffers.size()),
        is_written_(plan.buffers.size()),
        has_output_(plan.outputs.size()),
        output_use_(plan.outputs.size()) {
    for (std::size_t index = 0; index < plan.steps.size(); ++index) {
      for (const auto* operands : {&plan.steps[index].inputs, &plan.steps[index].outputs}) {
        for (const Plan::Operand& operand : *operands) {
          if (operand.buffer >= plan.buffers.size())
            fail("step {} names buffer {}, which is missing", index, operand.buffer);
          last_use_[operand.buffer] = index;
        }
      }
    }
    std::map<std::size_t, std::size_t> input_use;
    for (std::size_t buffer = 0; buffer < plan.buffers.size(); ++buffer) {
      if (plan.buffers[buffer].region == Region::input) input_use[plan.buffers[buffer].place] = last_use_[buffer];
    }
    for (const auto [output, input] : plan.overwrites)
      output_use_.at(output) = std::max(output_use_.at(output), input_use[input]);
  }

  void run() {
    for (std::size_t index = 0; index < plan_.steps.size(); ++index) {
      try {
        check_step(index);
      } catch (const Error&) {
        rethrow_within(message("step {}, {}", index, step_text(event_of(plan_.steps[index]))));
      }
    }
    const auto missing = std::ranges::find(has_output_, false);
    if (missing != has_output_.end()) fail("no step writes output {}", missing - has_output_.begin());
  }

 private:
  void check_step(std::size_t index) {
    const Plan::Step& step = plan_.steps[index];
    for (const Plan::Operand& input : step.inputs) {
      check_extent(input);
      const Region region = plan_.buffers[input.buffer].region;
      if ((region == Region::arena || region == Region::output) && !is_written_[input.buffer]) {
        fail("it reads buffer {} before anything writes it", input.buffer);
      }
    }
    for (const Plan::Operand& output : step.outputs) write(index, output);
    is_committed_ = is_committed_ || (index == plan_.commit_step && !step.is_undoable);
    if (is_committed_ && !step.infallible) fail("it can fail after updates have been written in place");
    require_free(step.workspace_offset, step.workspace_bytes);
    for (const auto* operands : {&step.inputs, &step.outputs}) {
      for (const Plan::Operand& operand : *operands) release_if_dead(operand.buffer, index);
    }
    for (const Plan::Body& body : step.bodies) verify(*body.plan);
  }

  void check_extent(const Plan::Operand& operand) const {
    const Sizes sizes = operand.type.shape.sizes();
    if (product(sizes) == 0) return;
    const Sizes strides = operand.strides.empty() ? row_major_strides(sizes) : operand.strides;
    std::int64_t lowest = operand.offset;
    std::int64_t highest = operand.offset;
    for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
      (strides.at(axis) < 0 ? lowest : highest) += strides[axis] * (sizes[axis] - 1);
    }
    const std::size_t end = static_cast<std::size_t>(highest + 1) * size_of(operand.type.dtype);
    if (lowest < 0 || end > plan_.buffers[operand.buffer].bytes) {
      fail("its operand {} reaches outside buffer {}", operand.type, operand.buffer);
    }
  }

  void write(std::size_t index, const Plan::Operand& output) {
    check_extent(output);
    const Plan::Buffer& buffer = plan_.buffers[output.buffer];
    if (is_written_[output.buffer]) fail("it writes buffer {} a second time", output.buffer);
    is_written_[output.buffer] = true;
    if (buffer.region == Region::output) {
      if (plan_.in_place.at(buffer.place) && index < plan_.commit_step) fail("it writes an update before the commit");
      if (output_use_[buffer.place] > index)
        fail("it writes over output {}, whose old value is still needed", buffer.place);
      is_committed_ = is_committed_ || (plan_.in_place[buffer.place] && !plan_.steps[index].is_undoable);
      has_output_[buffer.place] = true;
      output_use_[buffer.place] = last_use_[output.buffer];
    } else if (buffer.region != Region::arena) {
      fail("it writes an input or a constant");
    } else if (buffer.bytes > 0) {
      // A result may take the very place of an input that no later step reads.
      const auto found = alive_.find(buffer.place);
      if (found != alive_.end() && last_use_[found->second] == index && plan_.buffers[found->second] == buffer &&
          (plan_.steps[index].tolerates_repeats ||
           std::ranges::count(plan_.steps[index].inputs, found->second, &Plan::Operand::buffer) == 1)) {
        alive_.erase(found);
      }
      require_free(buffer.place, buffer.bytes);
      alive_.emplace(buffer.place, output.buffer);
    }
  }

  void require_free(std::size_t offset, std::size_t bytes) const {
    if (bytes == 0) return;
    if (offset + bytes > plan_.workspace_bytes) fail("it writes past the end of the arena");
    const auto after = alive_.lower_bound(offset + bytes);
    if (after == alive_.begin()) return;
    const auto& [start, buffer] = *std::prev(after);
    if (start + plan_.buffers[buffer].bytes > offset) fail("it writes over buffer {}, which is still needed", buffer);
  }

  void release_if_dead(std::size_t buffer, std::size_t index) {
    const auto found = alive_.find(plan_.buffers[buffer].place);
    if (last_use_[buffer] == index && found != alive_.end() && found->second == buffer) alive_.erase(found);
  }

  const Plan& plan_;
  std::vector<std::size_t> last_use_;
  std::vector<bool> is_written_;
  std::vector<bool> has_output_;
  // For each output, the last step that uses what its place holds: an earlier version, or an input that it overwrites.
  std::vector<std::size_t> output_use_;
  // Whether an update has been written in place for good.
  bool is_committed_ = false;
  // The arena's buffers that hold a value which a later step reads, by offset.
  std::map<std::size_t, std::size_t> alive_;
};

}  // namespace

void verify(const Plan& plan) { Verifier(plan).run(); }

}  // namespace dodiff::runtime
