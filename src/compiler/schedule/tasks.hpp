#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "graph/graph_data.hpp"
#include "kernels/common/index_space.hpp"

// A function as work on buffers. Views are gone: each operand says where in some buffer its elements lie.
namespace dodiff::compiler {

inline constexpr std::size_t kNoPlace = std::numeric_limits<std::size_t>::max();

struct Buffer {
  const VariableData* variable;  // whose type it has
  std::int64_t count;
  Id writer = kNoId;  // a task; none for an input or a constant
  Ids readers{};
  std::size_t input = kNoPlace;   // its place among the function's inputs
  std::size_t result = kNoPlace;  // and among its outputs

  DType dtype() const { return variable->facts.type.dtype; }
  std::size_t bytes() const { return static_cast<std::size_t>(count) * size_of(dtype()); }
};

struct View {
  Id buffer = kNoId;
  Layout layout{};
  const VariableData* variable = nullptr;
  // Whether it came through a barrier, so that its reader must stay where it is.
  bool guarded = false;
};

struct Task {
  enum class Kind : std::uint8_t {
    loop,    // an elementwise op
    sum,     // a sum or a mean that an elementwise program could do
    kernel,  // any other op
    copy,    // makes a view row-major
  };
  Kind kind;
  const NodeData* node = nullptr;  // none for a copy
  std::vector<View> inputs{};
  Ids outputs{};
  // How a loop or a sum goes through its elements: one for each input, and then the output's.
  std::vector<kernels::Walk> walks{};
};

struct Work {
  std::vector<Buffer> buffers;
  std::vector<Task> tasks;  // each after those that it reads
};

// The function has been lowered, and outlives the result.
Work resolve_views(const SubgraphData& function);

// Groups of tasks that run as one step, in an order in which they can run. A group of several holds loops and sums,
// or a tiled kernel and loops. Its tasks are in their original order.
std::vector<Ids> fuse(const Work& work);

}  // namespace dodiff::compiler
