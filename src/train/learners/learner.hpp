#pragma once

#include <memory>
#include <optional>
#include <set>

#include "dodiff/fit.hpp"
#include "train/learners/peers.hpp"
#include "train/learners/stored_values.hpp"
#include "train/loss/loss_formula.hpp"

namespace dodiff::train {

// What a step does to the window of steps over which a recipe accumulates gradients.
enum class Window : std::uint8_t {
  continues,
  ends,
  only_ends,  // the step's own gradient does not count
};

struct StepResult {
  double loss = 0;
  // The sum of the model's new values and of accumulated gradients. If it is finite, so are they.
  double checksum = 0;
};

// One way to take a step of `fit`. It refers to the arguments that it was made from.
class Learner {
 public:
  using Rows = std::span<const std::int64_t>;

  explicit Learner(const Graph& graph) : model_(graph) {}
  Learner(const Learner&) = delete;
  Learner& operator=(const Learner&) = delete;
  virtual ~Learner() = default;

  // Sets the epoch and the seed that the next steps pass to the batch source.
  void set_epoch(std::int64_t epoch, std::uint64_t seed) {
    epoch_ = epoch;
    epoch_seed_ = seed;
  }
  // Learns from the whole batch of all ranks. Returns nothing once it can go no further.
  virtual std::optional<StepResult> step(Rows rows, Window window) = 0;
  // After `step` has returned nothing, tells whether it stopped at a minimum.
  virtual bool has_converged() const { return false; }
  // Profiles this rank's work. It may change stored values.
  virtual Profile profile(Rows rows) const = 0;
  // Applies any gradients that have accumulated. It runs a step on these rows, but learns nothing from them.
  void close_window(Rows rows);

  // Returns the state that the learner keeps outside `stored`.
  virtual NamedTensors state() const { return {}; }
  virtual void restore(const NamedTensors& /*state*/) {}

  // Null if a step takes all rows.
  virtual const LossFormula* formula() const { return nullptr; }
  // Returns the tally of the last step, for `formula`.
  const Tally& tally() const { return tally_; }

  // `model` has the model's values. `stored` has those and the optimiser's state.
  const StoredValues& model() const { return model_; }
  const StoredValues& stored() const { return stored_; }
  // The names of the values that a step updates.
  const std::set<std::string>& updated() const { return updated_; }
  // Returns the smallest batch that a step accepts. Batch statistics need two rows.
  std::int64_t least_rows() const { return least_rows_; }

 protected:
  StoredValues model_;
  StoredValues stored_;
  std::set<std::string> updated_;
  // The names of the parameters whose gradients accumulate.
  std::vector<std::string> accumulated_;
  Tally tally_;
  std::int64_t least_rows_ = 1;
  std::int64_t epoch_ = 0;
  std::uint64_t epoch_seed_ = 0;
};

// For every optimiser but L-BFGS.
std::unique_ptr<Learner> make_minibatch_learner(const Task& task, const Dataset& data, const FitOptions& options,
                                                const Peers& peers);

}  // namespace dodiff::train
