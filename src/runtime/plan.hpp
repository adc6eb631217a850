#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/overwrite.hpp"
#include "dodiff/profile.hpp"
#include "dodiff/tensor.hpp"

namespace dodiff::runtime {

// A function on concrete shapes, as a list of steps that read and write buffers. It is plain data: it can be printed,
// compared and verified. executor.hpp runs it.
struct Plan {
  enum class Region : std::uint8_t { arena, input, output, constant };
  struct Buffer {
    Region region = Region::arena;
    // The number of the input, output or constant; in the arena, the offset in bytes.
    std::size_t place = 0;
    std::size_t bytes = 0;
    bool operator==(const Buffer&) const = default;
  };
  // A tensor inside a buffer. Its offset and strides count elements. Without strides it is row-major.
  struct Operand {
    std::size_t buffer = 0;
    TensorType type{};
    std::int64_t offset = 0;
    Sizes strides{};
    bool operator==(const Operand&) const = default;
  };
  // The plan of a step's subgraph. Bodies are compared by their contents.
  struct Body {
    std::shared_ptr<const Plan> plan;
    bool operator==(const Body& other) const;
  };
  struct Step {
    // Fused ops are joined by "+". The step has the name of its last result.
    std::string op{};
    std::string name{};
    // The attributes that differ from their defaults, as text.
    std::string attributes{};
    std::vector<Operand> inputs{};
    std::vector<Operand> outputs{};
    std::vector<Body> bodies{};
    // A range of the arena that only this step uses.
    std::size_t workspace_offset = 0;
    std::size_t workspace_bytes = 0;
    double flops = 0;
    bool parallel = false;
    bool infallible = true;
    // It is not one of the user's ops, but runs several of them: on shards of a batch, or as a register program.
    bool is_region = false;
    // It may overwrite a buffer that several of its inputs read.
    bool tolerates_repeats = false;
    // If a later step fails, its write is taken back. So its workspace stays reserved to the end.
    bool is_undoable = false;
    bool operator==(const Step&) const = default;
  };
  // Compared by its bits.
  struct Constant {
    Tensor value;
    bool operator==(const Constant& other) const { return identical(value, other.value); }
  };

  std::vector<Buffer> buffers{};
  std::vector<Step> steps{};
  std::vector<TensorType> outputs{};
  std::vector<Constant> constants{};

  // The size of the arena, which starts with room for one step's pointers.
  std::size_t workspace_bytes = 0;
  // For each thread.
  std::size_t scratch_bytes = 0;
  bool parallel = false;
  double flops = 0;

  // For each output, whether it may be written over the input that it updates. Those are written from `commit_step`
  // on, by steps that can be undone or that come after the last one that can fail.
  std::vector<bool> in_place{};
  std::size_t commit_step = 0;
  // The outputs that may have the same memory as an input, as a loop's carries do.
  Overwrites overwrites{};

  bool operator==(const Plan&) const = default;
};

inline bool Plan::Body::operator==(const Body& other) const { return *plan == *other.plan; }

// The profiler's event for a step, without its times.
ProfileEvent event_of(const Plan::Step& step);
// `op "name" signature`, on one line whatever the name holds.
std::string step_text(const ProfileEvent& event);
// One line for each step, with its bodies indented below it. `with_buffers` adds the attributes and the operands'
// places.
std::string describe(const Plan& plan, bool with_buffers = false, const std::string& indent = "");

}  // namespace dodiff::runtime
