#include "ops/nn/transposed_overhang.hpp"

#include <algorithm>

#include "dodiff/ops/shape.hpp"
#include "ops/support/shape_rules.hpp"
#include "ops/support/size.hpp"

namespace dodiff::ops {
namespace {

// An attribute's value for each spatial axis.
SizeList for_each_axis(const BuildContext& op, std::string_view name) {
  const SizeList given = listed_sizes(op.graph(), op.attribute(name));
  SizeList all;
  while (std::ssize(all) < op.input(0).rank() - 2) all.push_back(given[all.size() % given.size()]);
  return all;
}

}  // namespace

bool may_overhang(const OpContext& op) {
  if (op.attribute<bool>("same") || length_of(op.attribute("shape")) != 0) return false;
  const std::optional<Sizes> paddings = literal(op.attribute("output_padding"));
  if (!paddings) return true;
  const Sizes strides = literal(op.attribute("strides")).value_or(Sizes{1});
  if (paddings->empty() || strides.empty()) return false;
  for (std::size_t i = 0; i < std::max(paddings->size(), strides.size()); ++i) {
    if ((*paddings)[i % paddings->size()] >= strides[i % strides.size()]) return true;
  }
  return false;
}

Variable covering_input(const BuildContext& op) {
  const Variable& x = op.input(0);
  if (!may_overhang(op)) return x;
  const SizeList paddings = for_each_axis(op, "output_padding");
  const SizeList strides = for_each_axis(op, "strides");
  SizeList pads(static_cast<std::size_t>(2 * x.rank()), 0);
  const std::size_t first = static_cast<std::size_t>(x.rank()) + (op.attribute<bool>("channels_last") ? 1 : 2);
  for (std::size_t i = 0; i < paddings.size(); ++i) pads[first + i] = paddings[i] / strides[i];
  return pad(x, integers_of(pads));
}

Integers remaining_padding(const BuildContext& op) {
  SizeList paddings = for_each_axis(op, "output_padding");
  const SizeList strides = for_each_axis(op, "strides");
  for (std::size_t i = 0; i < paddings.size(); ++i) paddings[i] = paddings[i] - paddings[i] / strides[i] * strides[i];
  return integers_of(paddings);
}

}  // namespace dodiff::ops
