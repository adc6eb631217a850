#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "graph/graph_data.hpp"

namespace dodiff {

// Implements check_finite. It follows each NaN and infinity from the node where it arose, element by element, and
// throws only for one that reaches a result. Origins are kept by address, so they survive reshapes and the slicing and
// stacking that a loop's kernel does.
class FiniteCheck {
 public:
  using Tensors = std::vector<Tensor>;
  // Runs a node's op on other operands.
  using Rerun = std::function<Tensors(const Tensors& operands)>;

  // Call it for newly allocated memory.
  void forget(const Tensor& tensor);
  // Call it after each node.
  void follow(GraphData& graph, Id node, const Tensors& inputs, const Tensors& outputs, const Rerun& rerun);
  // Call it when a subgraph's result number `index` has been copied to `target`.
  void follow_copy(std::size_t index, const Tensor& result, void* target);
  // Throws if the result of the whole run holds a NaN or an infinity.
  void require_finite(const VariableData& variable, const Tensor& result) const;

  // A run of a node that gave a value that is not finite.
  struct Event;
  // An element of an event's output. Without an event, the value was fed or stored.
  struct Origin {
    std::shared_ptr<const Event> event;
    std::int64_t element = 0;
  };
  // An element that is not finite.
  struct Flaw {
    std::int64_t element;
    bool is_nan;
    Origin origin{};
    bool is_inherited = false;
  };
  using Flaws = std::vector<Flaw>;

 private:
  // Neighbouring elements that stem from neighbouring elements of one event.
  struct Stretch {
    std::uintptr_t end;
    std::uintptr_t element_bytes;
    Origin first;
  };

  Flaws flaws_of(const Tensor& tensor) const;
  void forget(std::uintptr_t begin, std::uintptr_t end);
  void record(const Tensor& tensor, const Flaws& flaws);
  void trace_subgraph_node(const std::vector<Flaws>& inputs, const Tensors& outputs, std::vector<Flaws>& flaws);

  std::map<std::uintptr_t, Stretch> stretches_;  // by first address
  // The latest results of a subgraph that were not finite. A loop's kernel may copy its last carries once more.
  std::map<std::size_t, std::pair<Tensor, Flaws>> latest_results_;
};

}  // namespace dodiff
