#pragma once

#include <memory>

#include "compiler/plan_cache.hpp"
#include "runtime/executor.hpp"

// Running a function in which some sizes depend on data, and which therefore has several plans.
namespace dodiff::compiler {

// Runs every segment of the function but the last, and returns that. The executor's arguments become the last one's.
std::shared_ptr<const Segment> run_to_last_segment(runtime::Executor& executor, PlanCache& plans);

// The kernel of a subgraph inside which some size depends on data. It plans as it goes.
Kernel segmented_kernel(SubgraphData function, const TensorTypes& outputs);

}  // namespace dodiff::compiler
