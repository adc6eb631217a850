#include "train/learners/shared_loss.hpp"

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/reductions.hpp"

namespace dodiff::train {

SharedLoss::SharedLoss(LossFormula formula, const Variables& outputs, const Peers& peers)
    : formula_(std::move(formula)), peers_(peers), needed_(formula_.differentiate()) {
  const Graph graph = outputs[0].graph();
  own_share_ = graph.constant(Tensor::scalar(0.0));
  auto output = outputs.begin();
  for (const LossFormula::Part& part : formula_.parts()) {
    if (part.is_learned) {
      slopes_.push_back(graph.placeholder("", float64, part.placeholder.shape()));
      own_share_ = own_share_ + sum(cast(*output, float64) * slopes_.back());
    }
    output += part.has_count ? 2 : 1;
  }
}

Variables SharedLoss::needed_of(Variables outputs) const {
  auto output = outputs.begin();
  for (std::size_t index = 0; index < needed_.size(); ++index) {
    const LossFormula::Part& part = formula_.parts()[index];
    if (!needed_[index]) *output = output->graph().constant(Tensor::zeros(float64, part.placeholder.shape().sizes()));
    output += part.has_count ? 2 : 1;
  }
  return outputs;
}

std::vector<Tally> SharedLoss::exchange(std::span<const Tensor> outputs, std::size_t rows) const {
  Tally own;
  if (rows > 0) formula_.measure(outputs, rows, own);
  return peers_.gather(own, formula_.tally_size());
}

}  // namespace dodiff::train
