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

// A hash of the library's sources, which the build generates. Only runs that have the same one surely spell alike.
std::string_view source_digest();

// The loss of the first few rows under the model's present values, in training mode and with fixed random draws.
class LossProbe {
 public:
  LossProbe(const Task& task, const Dataset& data, const FitOptions& options);

  const std::vector<Tensor>& rows() const { return rows_; }
  // NaN if it cannot be computed. It changes no stored value.
  double loss() const { return loss_of(rows_); }
  double loss_of(const std::vector<Tensor>& batch) const;
  // Whether two such losses differ by rounding at most.
  bool agree(double first, double second) const;

 private:
  Graph graph_;
  std::vector<Tensor> rows_;
  std::optional<Function> function_;
  double tolerance_;
};

// For checkpoints that have no probe. Whether a known change of the importers explains why a checkpoint of that version
// counted the ops `then`, and the model has `now`.
using OpCounts = std::map<std::string, std::string>;
bool is_known_respelling(std::int64_t version, const OpCounts& then, const OpCounts& now);

// Throws if the model's present values, which are those of the checkpoint, do not bear out the losses that it noted.
void require_noted_losses(const RunState& saved, const LossProbe& probe, const Task& task, const Dataset& data,
                          const FitOptions& options);

// Whether two evaluations of this loss may differ.
bool draws_in_inference(const Variable& loss);

}  // namespace dodiff::train
