#pragma once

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

 protected:
  ~InferenceObserver();

 private:
  InferenceObserver* outer_;
};

}  // namespace dodiff
