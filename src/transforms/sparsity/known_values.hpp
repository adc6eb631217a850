#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

#include "graph/graph_data.hpp"

namespace dodiff::sparsity {

// When a variable's value can be had without running the graph.
enum class Known : std::uint8_t {
  never,
  in_each_step,  // of a loop: it follows from the loop's index and from constants
  always,
};

// The value of a function's input, which is computed only if a rule asks for it.
struct LazyValue {
  Known known = Known::never;
  std::function<Tensor()> compute{};
  // As KnownValues::nonzeros. It may be set even if the value is never known.
  std::function<Tensor()> nonzeros{};
};

// The values that follow from constants alone, such as indices and masks, in one function.
class KnownValues {
 public:
  KnownValues(const SubgraphData& function, std::vector<LazyValue> inputs);

  Known known(Id variable) const { return known_[variable]; }
  // No tensor, if the value is not known now.
  Tensor value(Id variable);
  // A bool tensor that is false where the variable is always zero, or no tensor if no such element is known. It looks
  // through the last few products, sums and rearrangements that lead to the variable.
  Tensor nonzeros(Id variable, int depth = 0);
  // For a function that a node of this one calls.
  LazyValue lazy(Id variable);

  // Forgets the values of the previous step. Before the first call, no value of a step is known.
  void begin_step();

 private:
  bool is_known_now(Id variable) const;
  std::unordered_map<Id, Tensor>& values_for(Id variable);
  // The value if no node has to run for it, and else null.
  const Tensor* find(Id variable);
  Tensor nonzeros_of_result(Id id, int depth);

  GraphData& graph_;
  std::unordered_map<Id, LazyValue> inputs_;
  std::vector<Known> known_;
  std::unordered_map<Id, Tensor> values_;
  std::unordered_map<Id, Tensor> step_values_;
  // The bytes of the values that nodes have given since the maps were last emptied.
  std::size_t bytes_ = 0;
  bool in_step_ = false;
};

}  // namespace dodiff::sparsity
