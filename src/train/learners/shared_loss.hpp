#pragma once

#include "train/learners/peers.hpp"
#include "train/loss/loss_formula.hpp"

namespace dodiff::train {

// A loss whose rows are spread over the ranks. What a rank's rows add to the gradient depends on the other ranks' rows,
// as on their weights, so the ranks first exchange what the loss's slopes depend on. For a mean, that is only a count.
class SharedLoss {
 public:
  // `outputs` are those of LossParts. It adds nodes to their graph, so it belongs under a Scaffold.
  SharedLoss(LossFormula formula, const Variables& outputs, const Peers& peers);

  const LossFormula& formula() const { return formula_; }
  // Its gradients on all ranks sum to that of the loss, if `slopes` are fed.
  const Variable& own_share() const { return own_share_; }
  const Variables& slopes() const { return slopes_; }
  // `outputs`, with zeros in place of those that the slopes do not depend on.
  Variables needed_of(Variables outputs) const;

  // Every rank calls these with its values of the outputs, or with none if it has no rows.
  std::vector<Tally> exchange(std::span<const Tensor> outputs, std::size_t rows) const;
  std::vector<Tensor> slopes_for(std::span<const Tally> tallies) const {
    return formula_.slopes(tallies, peers_.rank());
  }

 private:
  LossFormula formula_;
  const Peers& peers_;
  std::vector<bool> needed_;
  Variable own_share_;
  Variables slopes_;
};

}  // namespace dodiff::train
