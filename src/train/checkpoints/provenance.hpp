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
  // Before the run has changed any value.
  Provenance(const Task& task, const Dataset& data, const FitOptions& options, const Learner& learner);

  // Adds to a state that has the model's present values what these compute.
  void add_probe(NamedTensors& state) const;
  // What to save of a run's state: it gains this record, and loses the values that are still those of the base.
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
  // Those of them that earlier training produced. Nothing else may hold these, so checkpoints do.
  std::set<std::string> trained_earlier_;
  // The others, as long as they have those fingerprints. The user has them, so checkpoints leave them out.
  NamedTensors base_;
};

}  // namespace dodiff::train
