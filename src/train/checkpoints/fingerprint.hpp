#pragma once

#include <map>
#include <string>

#include "dodiff/fit.hpp"

// Short texts that tell one run's inputs from another's. They are saved in checkpoints, so they are the same on every
// platform, and a change in how they are computed needs a new version of checkpoints.
namespace dodiff::train {

std::string fingerprint(const Tensor& tensor);
// Reads every row, so use it only for data that is in memory.
std::string fingerprint(const Dataset& data);

struct ModelFingerprint {
  // How many distinct results each op gives.
  std::map<std::string, std::int64_t> op_counts;
  // The values of its constants.
  std::string constants;
  // The fingerprints of the large constants, keyed by their count and type, as in "3 of float32[64, 64]". Such
  // constants are the user's weights, so they are the same in every release.
  std::map<std::string, std::string> weights;
  // Its ops, their attributes and how they are connected. Parameters and state count by name and type, inputs by their
  // place. The names of results, the order in which nodes were added, and identities do not count.
  std::string structure;
};
ModelFingerprint fingerprint(const Task& task);

}  // namespace dodiff::train
