#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "train/checkpoints/run_state.hpp"

// Another release may build other ops from the same file or the same layer. So a model from another release is known by
// the losses that it computes, and not by its ops.
namespace dodiff::train {

// Returns a hash of the library's sources, which the build generates. Two runs with the same hash build the same ops
// from the same model.
std::string_view source_digest();

// The loss of the first few rows under the model's present values, in training mode and with fixed random draws.
class LossProbe {
 public:
  LossProbe(const Task& task, const Dataset& data, const FitOptions& options);

  const std::vector<Tensor>& rows() const { return rows_; }
  // Returns NaN if the loss cannot be computed. It changes no stored value.
  double loss() const { return loss_of(rows_); }
  double loss_of(const std::vector<Tensor>& batch) const;
  // Returns whether two probed losses differ only by rounding.
  bool agree(double first, double second) const;

 private:
  Graph graph_;
  std::vector<Tensor> rows_;
  std::optional<Function> function_;
  double tolerance_;
};

// Returns whether a known change of the importers explains why a checkpoint of that version counted the ops `then`,
// while the model has `now`. It is used for checkpoints that have no probed loss.
using OpCounts = std::map<std::string, std::string>;
bool is_known_respelling(std::int64_t version, const OpCounts& then, const OpCounts& now);

// Throws if the model does not reproduce the losses that the checkpoint recorded. The model must hold the checkpoint's
// values.
void require_noted_losses(const RunState& saved, const LossProbe& probe, const Task& task, const Dataset& data,
                          const FitOptions& options);

// Whether two evaluations of this loss may differ.
bool draws_in_inference(const Variable& loss);

}  // namespace dodiff::train
