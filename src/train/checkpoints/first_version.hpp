#pragma once

#include <string>
#include <vector>

#include "train/learners/learner.hpp"

namespace dodiff::train {

// Turns a checkpoint of version 1 into one of the present version, apart from its provenance, which version 1 did not
// record. Throws where its losses show that it is of another run. Returns the names of the model's values that its run
// may have updated.
std::vector<std::string> upgrade_first_version(NamedTensors& checkpoint, const Task& task, const Dataset& data,
                                               const FitOptions& options, const Learner& learner);

}  // namespace dodiff::train
