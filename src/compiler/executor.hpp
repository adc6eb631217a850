#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "compiler/plan_cache.hpp"
#include "runtime/buffer.hpp"
#include "runtime/team.hpp"

namespace dodiff::compiler {

// The threads and the memory with which one call at a time runs plans. It keeps them for the next.
class Executor {
 public:
  Executor(int threads, bool flush_subnormals) : team_(threads), flush_subnormals_(flush_subnormals) {}

  // Runs every segment of the function but the last, and returns that. `arguments` become the last one's.
  std::shared_ptr<const Segment> run_to_last_segment(PlanCache& plans);

  // Runs a plan on `arguments`, into `outputs`. Just before its commit step it calls `commit`, which may change where
  // the outputs of the remaining steps go.
  void run(const Plan& plan, const std::function<void()>& commit = {});

  std::vector<Tensor> arguments;
  std::vector<void*> outputs;

 private:
  runtime::Team team_;
  bool flush_subnormals_;
  runtime::Buffer arena_;
  std::vector<const void*> inputs_;
};

// The kernel of a subgraph inside which some size depends on data. It plans as it goes.
Kernel segmented_kernel(SubgraphData function, const TensorTypes& outputs);

}  // namespace dodiff::compiler
