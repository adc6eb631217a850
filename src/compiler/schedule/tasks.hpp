#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "base/sizes.hpp"
#include "graph/graph_data.hpp"
#include "kernels/common/index_space.hpp"

// A function as work on buffers. Views are gone: each operand says where in some buffer its elements lie.
namespace dodiff::compiler {

inline constexpr std::size_t kNoPlace = std::numeric_limits<std::size_t>::max();
// The writer of a buffer that an earlier part of a long function has computed.
inline constexpr Id kEarlierTask = kNoId - 1;

struct Buffer {
  const VariableData* variable;  // whose type it has
  std::int64_t count;
  Id writer = kNoId;           // a task; none for an input or a constant
  bool is_read_later = false;  // by a later part
  Ids readers{};
  std::size_t input = kNoPlace;   // its place among the function's inputs
  std::size_t result = kNoPlace;  // and among its outputs

  // Whether more than its readers need it.
  bool escapes() const { return result != kNoPlace || is_read_later; }
  DType dtype() const { return variable->facts.type.dtype; }
  std::size_t bytes() const { return memory_for(count, size_of(dtype())); }
};

// How the layout of a view follows from the sizes.
struct Derivation {
  // A view op. With none, the input is row-major already, and gets the usual strides.
  const NodeData* node;
  const VariableData* input;
  // The derivation of the input's layout, or kNoId if that is row-major from the start of its buffer.
  Id source;
};

// These two allocate nothing.
using dodiff::is_row_major;
bool is_row_major(const Shape& shape, const Sizes& strides);
void set_row_major(const Shape& shape, Sizes& strides);

struct View {
  Id buffer = kNoId;
  Layout layout{};
  const VariableData* variable = nullptr;
  // Whether it came through a barrier, so that its reader must stay where it is.
  bool guarded = false;
  // As Derivation::source, if the work has derivations.
  Id derivation = kNoId;

  bool is_row_major() const { return compiler::is_row_major(variable->facts.type.shape, layout.strides); }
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
  // These two are only for work that will get other sizes.
  std::vector<Derivation> derivations;
  std::vector<View> results;
};

// The function has been lowered, and outlives the result.
Work resolve_views(const SubgraphData& function, bool with_derivations = false);
// Works out the walks of a loop or a sum from its operands.
void set_walks(const Work& work, Task& task);

// Groups of tasks that run as one step, in an order in which they can run. A group of several holds loops and sums,
// or a tiled kernel and loops. Its tasks are in their original order.
std::vector<Ids> fuse(const Work& work);

}  // namespace dodiff::compiler
