#pragma once

#include "train/learners/learner.hpp"

namespace dodiff::train {

// L-BFGS. Each rank keeps its part of the rows, and runs the same solver on the whole loss and gradient.
std::unique_ptr<Learner> make_full_batch_learner(const Task& task, const Dataset& data, const FitOptions& options,
                                                 const Peers& peers);

}  // namespace dodiff::train
