#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/plan.hpp"

namespace dodiff::compiler {

// The order in which a plan's buffers and workspaces lie in its arena. With other sizes they keep that order, and each
// starts where the highest of those below it ends. That takes two comparisons for each.
class Stacking {
 public:
  // A range of the arena, which buffers that overwrite each other share. Block 0 is not a range, and has the offset 0.
  using Block = std::uint32_t;

  explicit Stacking(const runtime::Plan& plan);

  std::size_t block_count() const { return offsets_.size(); }
  Block block_of_buffer(std::size_t buffer) const { return buffers_[buffer]; }
  Block block_of_workspace(std::size_t step) const { return workspaces_[step]; }

  // Gives each block its offset, and returns the size of the arena. Throws if that is beyond any memory.
  std::size_t stack(std::span<const std::size_t> bytes);
  std::size_t offset(Block block) const { return offsets_[block]; }

 private:
  struct Pair {
    Block lower;
    Block upper;
  };
  class Builder;

  std::vector<Block> buffers_;
  std::vector<Block> workspaces_;
  // Blocks that are neighbours at some step. Those that lie lower come first.
  std::vector<Pair> pairs_;
  // The arena starts with room for one step's pointers.
  std::size_t start_ = 0;
  std::vector<std::size_t> offsets_;
};

}  // namespace dodiff::compiler
