#include "train/loss/loss_formula.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "base/elements.hpp"
#include "base/sizes.hpp"
#include "dodiff/grad.hpp"

namespace dodiff::train {

LossFormula::LossFormula(std::vector<Part> parts, Variable loss, const Variable& lenient)
    : parts_(std::move(parts)),
      loss_(std::move(loss)),
      losses_(compile(placeholders(), {loss_, lenient}, {}, {.threads = 1})) {
  for (const Part& part : parts_) offsets_.push_back(offsets_.back() + product(part.placeholder.shape().sizes()) + 1);
}

Variables LossFormula::placeholders() const {
  Variables all;
  for (const Part& part : parts_) all.push_back(part.placeholder);
  return all;
}

Sizes LossFormula::tally_order() const {
  const Variables inputs = placeholders();
  Sizes order;
  std::unordered_set<std::uint32_t> seen;
  for (Variables pending{loss_}; !pending.empty();) {
    const Variable next = pending.back();
    pending.pop_back();
    if (!seen.insert(next.id()).second) continue;
    if (next.kind() == VariableKind::result) {
      for (const Variable& operand : next.node().inputs()) pending.push_back(operand);
    } else if (const auto found = std::ranges::find(inputs, next.id(), &Variable::id); found != inputs.end()) {
      const auto part = static_cast<std::size_t>(found - inputs.begin());
      for (std::size_t at = offsets_[part]; at < offsets_[part + 1]; ++at)
        order.push_back(static_cast<std::int64_t>(at));
    }
  }
  return order;
}

void LossFormula::measure(std::span<const Tensor> outputs, std::size_t rows, Tally& tally) const {
  tally.resize(tally_size());
  auto output = outputs.begin();
  for (std::size_t index = 0; index < parts_.size(); ++index) {
    const std::span<double> amounts(&tally[offsets_[index]], offsets_[index + 1] - offsets_[index] - 1);
    convert_elements(output->dtype(), output->bytes(), float64, amounts.data(), std::ssize(amounts));
    ++output;
    const double weight = parts_[index].has_count ? (output++)->item<double>() : static_cast<double>(rows);
    tally[offsets_[index + 1] - 1] = weight;
    if (parts_[index].combine != Combine::mean) continue;
    for (double& amount : amounts) amount = weight == 0 ? 0 : amount * weight;
  }
}

void LossFormula::add(Tally& total, std::span<const double> more) const {
  if (more.empty()) return;
  total.resize(tally_size());
  for (std::size_t index = 0; index < parts_.size(); ++index) {
    const std::size_t weight = offsets_[index + 1] - 1;
    if (more[weight] == 0) continue;
    const Combine combine = parts_[index].combine;
    for (std::size_t at = offsets_[index]; at < weight; ++at) {
      if (combine == Combine::sum || combine == Combine::mean) {
        total[at] += more[at];
      } else if (total[weight] == 0 || std::isnan(more[at]) ||
                 (combine == Combine::max ? more[at] > total[at] : more[at] < total[at])) {
        total[at] = more[at];
      }
    }
    total[weight] += more[weight];
  }
}

Tally LossFormula::total(std::span<const Tally> tallies) const {
  Tally all(tally_size());
  for (const Tally& tally : tallies) add(all, tally);
  return all;
}

std::vector<Tensor> LossFormula::arguments(const Tally& tally, double empty_mean) const {
  std::vector<Tensor> tensors;
  for (std::size_t index = 0; index < parts_.size(); ++index) {
    const Variable& placeholder = parts_[index].placeholder;
    const double weight = tally[offsets_[index + 1] - 1];
    const Tensor values = Tensor::empty(float64, placeholder.shape().sizes());
    const double* amount = &tally[offsets_[index]];
    for (double& value : values.values<double>()) {
      value = *amount++;
      if (parts_[index].combine == Combine::mean) value = weight == 0 ? empty_mean : value / weight;
      if (!is_floating(placeholder.dtype())) value = std::round(value);
    }
    tensors.push_back(values.cast(placeholder.dtype()));
  }
  return tensors;
}

double LossFormula::loss(const Tally& tally) const { return losses_(arguments(tally, NAN))[0].item<double>(); }

double LossFormula::lenient_loss(const Tally& tally) const { return losses_(arguments(tally, 0))[1].item<double>(); }

std::vector<bool> LossFormula::differentiate() {
  Variables learned;
  for (const Part& part : parts_) {
    if (part.is_learned) learned.push_back(part.placeholder);
  }
  std::unordered_set<std::uint32_t> read;
  if (!learned.empty()) {
    const Variables slopes = grad(loss_, learned);
    slopes_ = compile(placeholders(), slopes, {}, {.threads = 1});
    for (const Variable& variable : dependencies(slopes)) read.insert(variable.id());
  }
  std::vector<bool> needed;
  needed.reserve(parts_.size());
  for (const Part& part : parts_) {
    needed.push_back(read.contains(part.placeholder.id()) || part.combine == Combine::max ||
                     part.combine == Combine::min);
  }
  return needed;
}

std::vector<Tensor> LossFormula::slopes(std::span<const Tally> tallies, std::size_t own) const {
  if (!slopes_) return {};
  const Tally total = this->total(tallies);
  std::vector<Tensor> all = (*slopes_)(arguments(total, 0));
  auto next = all.begin();
  for (std::size_t index = 0; index < parts_.size(); ++index) {
    if (!parts_[index].is_learned) continue;
    const std::size_t weight = offsets_[index + 1] - 1;
    const auto share_at = [&](std::size_t at) -> double {
      if (tallies[own][weight] == 0) return 0;
      if (parts_[index].combine == Combine::sum) return 1;
      if (parts_[index].combine == Combine::mean) return tallies[own][weight] / total[weight];
      const auto is_extreme = [&](const Tally& tally) { return tally[weight] != 0 && tally[at] == total[at]; };
      return is_extreme(tallies[own]) ? 1 / static_cast<double>(std::ranges::count_if(tallies, is_extreme)) : 0;
    };
    *next = next->clone();
    auto* slope = (next++)->data<double>();
    for (std::size_t at = offsets_[index]; at < weight; ++at) *slope++ *= share_at(at);
  }
  return all;
}

}  // namespace dodiff::train
