#pragma once

#include <cstdint>
#include <vector>

#include "graph/graph_data.hpp"

namespace dodiff {

// While it lives, every shape rule that its thread runs goes through it.
class InferenceObserver {
 public:
  using Infer = std::vector<Facts> (*)(const InferContext&);

  InferenceObserver();
  InferenceObserver(const InferenceObserver&) = delete;
  InferenceObserver& operator=(const InferenceObserver&) = delete;

  // Returns `infer(op)`.
  virtual std::vector<Facts> observe(const InferContext& op, Infer infer) = 0;

  // A number that only the calling thread's present observer has, or 0 if it has none.
  static std::uint64_t current_number();
  // Whether a copy of one of the graph's nodes may go without inference, as the observer would learn nothing from it.
  static bool has_seen(const GraphData& graph) { return current_number() == 0 || current_number() == graph.observer; }

 protected:
  ~InferenceObserver();

 private:
  InferenceObserver* outer_;
  std::uint64_t number_;
};

}  // namespace dodiff
