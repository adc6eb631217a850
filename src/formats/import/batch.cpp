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

// The one axis of a tensor whose size is `multiple` times the batch size, behind axes of `before` elements.
struct BatchAxis {
  std::int64_t before;
  std::int64_t multiple;
};

// The axis of `target` into which the batch goes. Where the batch size is 1 or has been merged with another, the order
// of the elements no longer shows that, so a size has to.
std::optional<std::size_t> axis_for(BatchAxis from, std::int64_t baked, const Sizes& target) {
  const auto before = [&](std::size_t axis) { return product(std::span(target).first(axis)); };
  std::vector<std::size_t> fitting;
  for (std::size_t axis = 0; axis < target.size(); ++axis) {
    const bool is_kept = before(axis) == from.before && target[axis] == from.multiple * baked;
    if (is_kept || (from.multiple > 1 && target[axis] == baked)) fitting.push_back(axis);
  }
  if (from.multiple > 1 && fitting.size() != 1) return std::nullopt;
  if (!fitting.empty()) return fitting.front();
  for (std::size_t axis = 0; axis < target.size() && (baked > 1 || from.before == 1); ++axis) {
    if (from.before % before(axis) == 0 && before(axis + 1) % (from.before * baked) == 0) return axis;
  }
  return std::nullopt;
}

}  // namespace

BatchLift::BatchLift(const std::vector<DeclaredInput>& inputs, const ImportOptions& options) : options_(&options) {
  for (const DeclaredInput& input : inputs) {
    const Shape& declared = input.type.shape;
    if (declared.has_rank() && std::ranges::count(declared.dims(), batch_) > 0) batch_ = to_string(batch_) + '_';
    const std::optional<std::int64_t> size = fixed_first_size(declared);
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

Sizes BatchLift::reshaped(const Shape& input, Sizes target) const {
  if (!baked_ || !input.has_rank()) return target;
  const Dim each = floor_divide(input.element_count(), batch_);
  if (!each.is_static() || each == 0) return target;
  const Dims& dims = input.dims();
  const auto holder = std::ranges::find_if_not(dims, &Dim::is_static);
  const BatchAxis from{.before = Shape(Dims(dims.begin(), holder)).element_count().size(),
                       .multiple = floor_divide(*holder, batch_).size()};
  const std::int64_t count = (each * *baked_).size();
  Sizes written = target;
  const auto open = std::ranges::find(target, -1);
  if (open != target.end()) {
    *open = 1;
    *open = count / std::max<std::int64_t>(product(target), 1);
  }
  if (product(target) != count) return written;
  const std::optional<std::size_t> axis = axis_for(from, *baked_, target);
  if (open != target.end() && (!axis || (from.multiple > 1 && axis != 0))) return written;
  if (!axis) fail("cannot lift the batch size of {}: no one axis of {} takes the batch of {}", *baked_, target, input);
  target[*axis] = -1;
  return target;
}

}  // namespace dodiff
