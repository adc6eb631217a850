#pragma once

#include <map>
#include <string>

#include "train/checkpoints/run_state.hpp"
#include "train/learners/learner.hpp"

namespace dodiff::train {

// What a run is trained on. Its checkpoints record this, and it resumes only from those that agree.
class Provenance {
 public:
  // Before the run has changed any value.
  Provenance(const Task& task, const Dataset& data, const FitOptions& options, const Learner& learner);

  NamedTensors to_tensors() const;
  // Throws, naming the difference, unless the checkpoint is of this run. Returns it in the present version, with the
  // values that the run is to go on from.
  NamedTensors admit(NamedTensors checkpoint);

 private:
  using Facts = std::map<std::string, std::string>;

  void describe_data(const std::string& key, const Dataset& data);
  void require_same_settings(const RunState& saved) const;
  void require_same_facts(const Facts& saved) const;
  void settle_untrained_values(NamedTensors& checkpoint, const Facts& saved);

  const Task& task_;
  const Dataset& data_;
  const FitOptions& options_;
  const Learner& learner_;
  Facts facts_;
  // The fingerprints, at the start of the run, of the stored values that no step updates. A listener may change them.
  Facts first_values_;
};

}  // namespace dodiff::train
