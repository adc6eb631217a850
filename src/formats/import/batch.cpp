#include "formats/import/batch.hpp"

#include <algorithm>

#include "base/message.hpp"
#include "base/sizes.hpp"

namespace dodiff {
namespace {

std::optional<std::int64_t> fixed_first_size(const Shape& shape) {
  if (!shape.has_rank() || shape.rank() == 0 || !shape[0].is_static() || shape[0] == 0) return std::nullopt;
  return shape[0].size();
}

std::int64_t elements_before(const Sizes& shape, std::size_t axis) { return product(std::span(shape).first(axis)); }

// The batch's `place` is the number of elements of all that varies more slowly than it does. This gives the axis that
// covers that place. For a batch of 1, it has to be an axis of its own.
std::optional<std::size_t> axis_at_place(std::int64_t place, std::int64_t baked, const Sizes& target) {
  for (std::size_t axis = 0; axis < target.size(); ++axis) {
    const std::int64_t before = elements_before(target, axis);
    const bool covers = place % before == 0 && before * target[axis] % product(Sizes{place, baked}) == 0;
    if (covers && (baked > 1 || target[axis] == 1)) return axis;
  }
  return std::nullopt;
}

// Handles a batch that is merged into an axis of `size`, with `before` elements in the axes before it. Returns the
// target axis that has the batch size or that merged size, if exactly one does.
std::optional<std::size_t> axis_by_size(std::int64_t before, std::int64_t size, std::int64_t baked,
                                        const Sizes& target) {
  std::vector<std::size_t> fitting;
  for (std::size_t axis = 0; axis < target.size(); ++axis) {
    if (target[axis] == baked || (target[axis] == size && elements_before(target, axis) == before))
      fitting.push_back(axis);
  }
  return fitting.size() == 1 ? std::optional(fitting.front()) : std::nullopt;
}

// A batch of 1 that lies between two axes could join either. Models join it with the heads that follow it, and with
// the rows before a last axis of features.
std::optional<std::size_t> axis_to_join(std::int64_t place, const Sizes& target) {
  if (std::ranges::count(target, 1) > 0) return std::nullopt;
  for (std::size_t axis = 0; axis < target.size(); ++axis) {
    if (elements_before(target, axis) == place) return axis > 0 && axis + 1 == target.size() ? axis - 1 : axis;
  }
  return std::nullopt;
}

}  // namespace

BatchLift::BatchLift(const std::vector<DeclaredInput>& inputs, const ImportOptions& options) : options_(&options) {
  const auto uses_the_name = [&](const DeclaredInput& input) {
    return input.type.shape.has_rank() && std::ranges::count(input.type.shape.dims(), batch_) > 0;
  };
  while (std::ranges::any_of(inputs, uses_the_name)) batch_ = to_string(batch_) + '_';
  for (const DeclaredInput& input : inputs) {
    const std::optional<std::int64_t> size = fixed_first_size(input.type.shape);
    const auto given = options.inputs.find(input.name);
    if (!size || given == options.inputs.end()) continue;
    // The length of a lone vector is seldom a batch size.
    const Shape& shape = given->second.shape;
    if (!baked_ && shape.has_rank() && shape.rank() > 1 && shape[0] != *size) baked_ = size;
  }
  if (!baked_ && options.lift_batch && !inputs.empty()) baked_ = fixed_first_size(inputs.front().type.shape);
}

TensorType BatchLift::type_of(const DeclaredInput& input) const {
  const auto lifted = [&](TensorType type) {
    Dims dims = type.shape.dims();
    dims.front() = batch_;
    type.shape = std::move(dims);
    return type;
  };
  const bool is_baked = baked_ && fixed_first_size(input.type.shape) == baked_;
  TensorType allowed = is_baked ? lifted(input.type) : input.type;
  const auto found = options_->inputs.find(input.name);
  if (found == options_->inputs.end()) return allowed;
  const TensorType& given = found->second;
  if (given.dtype != allowed.dtype || provably_different(given.shape, allowed.shape)) {
    fail("\"{}\" {} is given {}", input.name, input.type, given);
  }
  if (!given.shape.has_rank()) return allowed;
  return is_baked && (options_->lift_batch || given.shape[0] != *baked_) ? lifted(given) : given;
}

bool BatchLift::holds_batch(Dim size) const {
  return baked_ && !size.is_static() && floor_divide(size, batch_).is_static();
}

void BatchLift::require_samples_apart(const Shape& shape) const {
  if (baked_ != 1 || !shape.has_rank()) return;
  if (std::ranges::count_if(shape.dims(), [&](Dim size) { return holds_batch(size); }) > 1) {
    fail(ErrorKind::unsupported,
         "cannot lift the batch size of 1: the shape {} would pair each sample with every other", shape);
  }
}

void BatchLift::require_batch_kept(const std::string& name, const Shape& shape) const {
  if (baked_ && shape.is_static() && shape.rank() > 1 && shape[0] == *baked_) {
    fail(ErrorKind::unsupported, "cannot lift the batch size of {}: \"{}\" would keep the shape {}", *baked_, name,
         shape);
  }
}

Sizes BatchLift::reshaped(const Shape& input, Sizes target) {
  if (!baked_ || !input.has_rank()) return target;
  const Dim each = floor_divide(input.element_count(), batch_);
  if (!each.is_static() || each == 0) return target;
  const Dims& dims = input.dims();
  const auto holder = std::ranges::find_if_not(dims, &Dim::is_static);
  const std::int64_t before = Shape(Dims(dims.begin(), holder)).element_count().size();
  const std::int64_t multiple = floor_divide(*holder, batch_).size();
  const std::int64_t count = (each * *baked_).size();
  Sizes written = target;
  const auto open = std::ranges::find(target, -1);
  if (open != target.end()) {
    *open = 1;
    *open = count / std::max<std::int64_t>(product(target), 1);
  }
  if (product(target) != count) return written;

  const auto merged = slower_parts_.find(multiple);
  const std::int64_t place = product(Sizes{before, merged == slower_parts_.end() ? 0 : merged->second});
  std::optional<std::size_t> axis = place > 0 ? axis_at_place(place, *baked_, target) : std::nullopt;
  if (!axis && multiple == 1 && place == 1 && *baked_ == 1 && !target.empty()) axis = 0;
  if (!axis && multiple > 1) {
    axis = axis_by_size(before, multiple * *baked_, *baked_, target);
    if (open != target.end() && axis != 0) axis.reset();
  }
  if (!axis && open != target.end()) axis = open - target.begin();
  if (!axis && *baked_ == 1) axis = axis_to_join(place, target);
  if (!axis)
    fail(ErrorKind::unsupported, "cannot lift the batch size of {}: no one axis of {} takes the batch of {}", *baked_,
         target, input);

  if (const std::int64_t joined = target[*axis] / *baked_; joined > 1) {
    const std::int64_t outside = elements_before(target, *axis);
    const std::int64_t slower = place % outside == 0 ? place / outside : 0;
    if (std::int64_t& known = slower_parts_.try_emplace(joined, slower).first->second; known != slower) known = 0;
  }
  target[*axis] = -1;
  return target;
}

}  // namespace dodiff
