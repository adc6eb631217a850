#include "ops/index/last_picks.hpp"

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "dodiff/ops/sorting.hpp"
#include "graph/graph_data.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/axes.hpp"
#include "ops/support/shape_rules.hpp"
#include "ops/support/size.hpp"

namespace dodiff::ops {

LastPicks::LastPicks(const BuildContext& op, bool elements, int batch_axes)
    : x_(op.input(0)),
      indices_(op.input(1)),
      updates_(op.input(2)),
      elements_(elements),
      batch_axes_(batch_axes),
      axis_(axis_attribute(op, x_)) {
  const Dims dims = indices_.shape().dims();
  count_ = elements ? indices_.shape()[axis_] : Shape(Dims(dims.begin() + batch_axes, dims.end())).element_count();
}

std::optional<LastPicks> LastPicks::of(const BuildContext& op, bool elements, std::int64_t batch_axes) {
  // Sorting an index costs about as much as passing over this many places.
  constexpr std::int64_t kSortingCost = 16;
  // What a count that is not static is taken to be.
  constexpr std::int64_t kUsualCount = 1024;
  for (const Variable& input : op.inputs()) {
    if (!input.shape().has_rank()) return std::nullopt;
  }
  if (!literal(op.attribute("axis"))) return std::nullopt;
  const LastPicks picks(op, elements, static_cast<int>(batch_axes));
  const Shape shape = picks.x_.shape();
  // Updates also meet where x is broadcast.
  for (int axis = 0; elements && axis < shape.rank(); ++axis) {
    if (axis != picks.axis_ && !provably_equal(shape[axis], picks.updates_.shape()[axis])) return std::nullopt;
  }
  const Dim size = shape[picks.axis_];
  const std::int64_t count = picks.count_.is_static() ? picks.count_.size() : kUsualCount;
  // A subgraph is likely to be a loop's body, which touches a small part of its tables.
  const bool is_repeated = Access::data(op.graph()).innermost().parent != nullptr;
  const bool are_few = size.is_static() ? count <= size.size() / kSortingCost : is_repeated || count < kUsualCount;
  return picks.are_distinct() || (count > 0 && are_few) ? std::optional(picks) : std::nullopt;
}

Variable LastPicks::lines() const {
  return elements_ ? move_axis(indices_, axis_, -1) : merge_axes(indices_, batch_axes_, indices_.rank());
}

Variable LastPicks::slots() const {
  const Variable given = cast(lines(), int64);
  Variable slots = zeros_like(given);
  if (!are_distinct()) {
    const Variable places = where(given < 0, given + size_at(x_, axis_), given);
    const Variable order = argsort(places);
    const Variable ends = searchsorted(gather_elements(places, order, -1), places, {.right = true});
    slots = gather_elements(order, ends - 1, -1);
  }
  return elements_ ? move_axis(slots, -1, axis_) : slots;
}

Variable LastPicks::is_last() const {
  const Variable found = slots();
  const int along = elements_ ? axis_ : batch_axes_;
  const Variable matches = equal(found, lying_along(arange(x_.graph(), Size(found, along)), along, found.rank()));
  Sizes added;
  for (int axis = batch_axes_; !elements_ && axis < x_.rank(); ++axis) {
    if (axis != axis_) added.push_back(axis);
  }
  return added.empty() ? matches : expand_dims(matches, added);
}

Variable LastPicks::lined_up(const Variable& like_updates) const {
  return elements_ ? like_updates : merge_axes(like_updates, axis_, axis_ + indices_.rank() - batch_axes_);
}

Variable LastPicks::restored(const Variable& lined) const { return reshape(lined, sizes_of(updates_)); }

}  // namespace dodiff::ops
