#pragma once

#include <memory>
#include <optional>

#include "dodiff/fit.hpp"
#include "train/peers.hpp"
#include "train/stored_values.hpp"

namespace dodiff::train {

// One way to take a step of `fit`. It refers to the arguments of make_learner.
class Learner {
 public:
  Learner() = default;
  Learner(const Learner&) = delete;
  Learner& operator=(const Learner&) = delete;
  virtual ~Learner() = default;

  // Learns from the whole batch of all ranks, and returns its loss, or nothing once it has converged.
  virtual std::optional<double> step(std::span<const std::int64_t> rows) = 0;
  // Of this rank's work. It may change stored values.
  virtual Profile profile(std::span<const std::int64_t> rows) const = 0;

  // What it keeps outside `stored`.
  virtual NamedTensors state() const { return {}; }
  virtual void restore(const NamedTensors& /*state*/) {}

  // The model's values and the optimiser's.
  const StoredValues& stored() const { return stored_; }
  // Batch statistics need two.
  std::int64_t least_rows() const { return least_rows_; }

 protected:
  StoredValues stored_;
  std::int64_t least_rows_ = 1;
};

std::unique_ptr<Learner> make_learner(const Task& task, const Dataset& data, const FitOptions& options,
                                      const Peers& peers);

}  // namespace dodiff::train
