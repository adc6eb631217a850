#pragma once

#include "dodiff/fit.hpp"
#include "train/peers.hpp"

namespace dodiff::train {

void check_task(const Task& task);

// A task in inference mode, compiled once. It leaves the random state where it was.
class Evaluator {
 public:
  Evaluator(const Task& task, const CompileOptions& options);
  // Each rank runs a part of the rows, and all get the whole result.
  Evaluation operator()(const Dataset& data, std::int64_t batch, const Peers& peers) const;

 private:
  Graph graph_;
  Function function_;
};

}  // namespace dodiff::train
