#pragma once

#include <optional>
#include <span>
#include <vector>

#include "dodiff/compile.hpp"

namespace dodiff::train {

// What some rows contribute to a loss: for each of its parts, the elements and then their weight. Empty for no rows.
using Tally = std::vector<double>;

// A loss as a function of a few sums, means and extremes over rows. These parts can be combined over batches and ranks,
// which the loss itself cannot. The formula has a graph of its own, in float64.
class LossFormula {
 public:
  enum class Combine : std::uint8_t { sum, mean, max, min };
  struct Part {
    Variable placeholder;
    Combine combine;
    // Whether a batch gives the number of terms after the value. Any other mean is weighted by the rows.
    bool has_count;
    // Whether it has a slope.
    bool is_learned;
  };

  // `lenient` is `loss`, except that 0 / 0 is 0.
  LossFormula(std::vector<Part> parts, Variable loss, const Variable& lenient);

  const std::vector<Part>& parts() const { return parts_; }
  std::size_t tally_size() const { return offsets_.back(); }
  // Returns the indices of a tally in an order that depends only on the structure of the loss. The order of `parts`
  // depends on when their nodes were added, which differs between compilers for a loss such as `f(x) + g(x)`.
  Sizes tally_order() const;

  // Fills `tally` from a batch's values of LossParts::outputs.
  void measure(std::span<const Tensor> outputs, std::size_t rows, Tally& tally) const;
  void add(Tally& total, std::span<const double> more) const;
  Tally total(std::span<const Tally> tallies) const;

  // The loss that the tallied rows would give as one batch.
  double loss(const Tally& tally) const;
  // The same, except that a mean over no weight is 0, not NaN.
  double lenient_loss(const Tally& tally) const;

  // Prepares `slopes`, and returns for each part whether they depend on its value.
  std::vector<bool> differentiate();
  // The derivatives of the loss of all `tallies` by the learned parts of one of them.
  std::vector<Tensor> slopes(std::span<const Tally> tallies, std::size_t own) const;

 private:
  std::vector<Tensor> arguments(const Tally& tally, double empty_mean) const;
  Variables placeholders() const;

  std::vector<Part> parts_;
  std::vector<std::size_t> offsets_{0};
  Variable loss_;
  Function losses_;
  std::optional<Function> slopes_;
};

}  // namespace dodiff::train
