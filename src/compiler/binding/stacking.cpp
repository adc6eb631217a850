#include "compiler/binding/stacking.hpp"

#include <algorithm>
#include <limits>
#include <map>

#include "base/sizes.hpp"

namespace dodiff::compiler {

using runtime::Plan;

// Goes through the steps, and pairs each new block with its neighbours among those that are alive.
class Stacking::Builder {
 public:
  Builder(const Plan& plan, Stacking& stacking) : plan_(plan), stacking_(stacking), last_steps_(plan.buffers.size()) {
    for (std::size_t index = 0; index < plan.steps.size(); ++index) {
      for (const auto* operands : {&plan.steps[index].inputs, &plan.steps[index].outputs}) {
        for (const Plan::Operand& operand : *operands) last_steps_[operand.buffer] = index;
      }
    }
  }

  void run() {
    for (std::size_t index = 0; index < plan_.steps.size(); ++index) add_step(index);
    std::ranges::stable_sort(stacking_.pairs_, {}, [&](const Pair& pair) { return places_[pair.lower]; });
    stacking_.offsets_.resize(places_.size());
  }

 private:
  struct Tenant {
    Block block;
    std::size_t last_step;
  };

  Block add_block(std::size_t place, std::size_t last_step) {
    const auto [tenant, is_new] = alive_.emplace(place, Tenant{static_cast<Block>(places_.size()), last_step});
    const Block block = tenant->second.block;
    tenant->second.last_step = last_step;
    // An output that is written over an input takes its block.
    if (!is_new) return block;
    places_.push_back(place);
    if (tenant != alive_.begin()) stacking_.pairs_.push_back({std::prev(tenant)->second.block, block});
    if (std::next(tenant) != alive_.end()) stacking_.pairs_.push_back({block, std::next(tenant)->second.block});
    return block;
  }

  void release(std::size_t place, std::size_t index) {
    if (const auto tenant = alive_.find(place); tenant != alive_.end() && tenant->second.last_step == index)
      alive_.erase(tenant);
  }

  bool takes_room(const Plan::Operand& operand) const {
    return plan_.buffers[operand.buffer].region == Plan::Region::arena && plan_.buffers[operand.buffer].bytes > 0;
  }

  void add_step(std::size_t index) {
    const Plan::Step& step = plan_.steps[index];
    stacking_.start_ = std::max(stacking_.start_, aligned((step.inputs.size() + step.outputs.size()) * sizeof(void*)));
    for (const Plan::Operand& output : step.outputs) {
      if (!takes_room(output)) continue;
      stacking_.buffers_[output.buffer] = add_block(plan_.buffers[output.buffer].place, last_steps_[output.buffer]);
    }
    // A workspace that is empty now may not be for other sizes. It goes above everything.
    const std::size_t workspace = step.workspace_bytes > 0 ? step.workspace_offset : plan_.workspace_bytes + index;
    stacking_.workspaces_[index] = add_block(workspace, step.is_undoable ? plan_.steps.size() : index);
    release(workspace, index);
    for (const auto* operands : {&step.inputs, &step.outputs}) {
      for (const Plan::Operand& operand : *operands) {
        if (takes_room(operand)) release(plan_.buffers[operand.buffer].place, index);
      }
    }
  }

  const Plan& plan_;
  Stacking& stacking_;
  std::vector<std::size_t> last_steps_;  // by buffer
  std::vector<std::size_t> places_{0};   // by block
  std::map<std::size_t, Tenant> alive_;  // by place
};

Stacking::Stacking(const Plan& plan) : buffers_(plan.buffers.size()), workspaces_(plan.steps.size()) {
  Builder(plan, *this).run();
}

std::size_t Stacking::stack(std::span<const std::size_t> bytes) {
  std::fill(offsets_.begin() + 1, offsets_.end(), start_);
  const auto end_of = [&](std::size_t block) {
    // This runs for each pair of blocks, so the checked sum is called only to throw.
    if (std::max(offsets_[block], bytes[block]) <= kMostMemory) return offsets_[block] + aligned(bytes[block]);
    return sum_of_bytes({offsets_[block], bytes[block]});
  };
  for (const auto [lower, upper] : pairs_) offsets_[upper] = std::max(offsets_[upper], end_of(lower));
  std::size_t size = start_;
  for (std::size_t block = 1; block < offsets_.size(); ++block) size = std::max(size, end_of(block));
  return size;
}

}  // namespace dodiff::compiler
