#pragma once

#include <map>
#include <set>
#include <string>

#include "train/checkpoints/behavior.hpp"
#include "train/checkpoints/run_state.hpp"
#include "train/learners/learner.hpp"

namespace dodiff::train {

// What a run is trained on. Its checkpoints record this, and it resumes only from those that agree.
class Provenance {
 public:
  // Construct it before the run changes any value.
  Provenance(const Task& task, const Dataset& data, const FitOptions& options, const Learner& learner);

  // Adds the probed loss to `state`, which must hold the model's current values.
  void add_probe(NamedTensors& state) const;
  // Returns the checkpoint for a run's state. It adds this record, and leaves out the untrained values that have not
  // changed.
  NamedTensors checkpoint_of(NamedTensors state) const;
  // Throws, naming the difference, unless the checkpoint is of this run. Returns it in the present version, with the
  // values that the run is to go on from. It may change the model's values, also if it throws.
  NamedTensors admit(NamedTensors checkpoint);

 private:
  using Facts = std::map<std::string, std::string>;

  void describe_data(const std::string& key, const Dataset& data, const std::vector<Tensor>& first_rows);
  void require_same_settings(const RunState& saved) const;
  std::string compare_facts(const Facts& saved) const;
  void require_same_behavior(const NamedTensors& checkpoint, const std::string& difference) const;
  void add_base(NamedTensors& checkpoint, Facts& saved) const;
  void settle_untrained_values(NamedTensors& checkpoint, const Facts& saved);

  const Task& task_;
  const Dataset& data_;
  const FitOptions& options_;
  const Learner& learner_;
  LossProbe probe_;
  Facts facts_;
  // The fingerprints, at the start of the run, of the stored values that no step updates. A listener may change them.
  Facts first_values_;
  // The names of those values that earlier training produced. They may be in no other file, so checkpoints have them.
  std::set<std::string> trained_earlier_;
  // The other untrained values, while they match their fingerprints. The user has them, so checkpoints leave them out.
  NamedTensors base_;
};

}  // namespace dodiff::train
