#include "dodiff/shape.hpp"

#include <algorithm>

#include "base/message.hpp"
#include "base/sizes.hpp"

namespace dodiff {

Shape Shape::unknown_rank() {
  Shape shape;
  shape.has_rank_ = false;
  return shape;
}

bool Shape::is_static() const { return has_rank_ && std::ranges::all_of(dims_, &Dim::is_static); }

const Dims& Shape::dims() const& {
  if (!has_rank_) throw NotYetKnown("the rank is not known until the graph runs");
  return dims_;
}

Dim Shape::operator[](Integer axis) const { return dims_[static_cast<std::size_t>(normalize_axis(axis, rank()))]; }

Dim Shape::element_count() const {
  if (std::ranges::find(dims(), Dim(0)) != dims_.end()) return 0;
  Dim count = 1;
  for (const Dim dim : dims_) count = count * dim;
  return count;
}

Sizes Shape::sizes() const {
  Sizes result(dims().size());
  std::ranges::transform(dims_, result.begin(), &Dim::size);
  return result;
}

Shape broadcast(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank()) return Shape::unknown_rank();
  const bool a_is_longer = a.rank() >= b.rank();
  Dims dims = (a_is_longer ? a : b).dims();
  const Dims& shorter = (a_is_longer ? b : a).dims();
  auto dim = dims.end() - std::ssize(shorter);
  for (const Dim other : shorter) {
    if (dim->is_static() && other.is_static() && *dim != other && *dim != 1 && other != 1) {
      fail("cannot broadcast {} with {}: {} != {}", a, b, a_is_longer ? *dim : other, a_is_longer ? other : *dim);
    }
    *dim = broadcast(*dim, other);
    ++dim;
  }
  return dims;
}

bool provably_equal(const Shape& a, const Shape& b) {
  return a.has_rank() && a == b && std::ranges::none_of(a.dims(), &Dim::is_unknown);
}

bool provably_different(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank()) return false;
  return !std::ranges::equal(a.dims(), b.dims(), [](Dim x, Dim y) { return !provably_different(x, y); });
}

std::string to_string(const Shape& shape) {
  if (!shape.has_rank()) return "[...]";
  std::vector<std::string> parts;
  for (const Dim dim : shape.dims()) parts.push_back(to_string(dim));
  return "[" + join(parts) + "]";
}

std::string to_string(const TensorType& type) { return std::string(to_string(type.dtype)) + to_string(type.shape); }

}  // namespace dodiff
