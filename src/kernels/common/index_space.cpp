#include "kernels/common/index_space.hpp"

#include <algorithm>

namespace dodiff::kernels {

Walk::Walk(const Sizes& sizes, const Sizes& strides) {
  for (std::size_t axis = sizes.size(); axis-- > 0;) extend({.size = sizes[axis], .stride = strides[axis]});
}

std::int64_t Walk::distinct() const {
  std::int64_t count = 1;
  for (const Axis& axis : axes) count *= axis.stride == 0 ? 1 : axis.size;
  return count;
}

bool IndexSpace::add(const Walk& walk) {
  std::int64_t elements = 1;
  return std::ranges::all_of(walk.axes, [&](const Walk::Axis& axis) { return cut(elements *= axis.size); });
}

bool IndexSpace::add(const IndexSpace& other) {
  return std::ranges::all_of(other.cuts_, [&](std::int64_t elements) { return cut(elements); });
}

bool IndexSpace::cut(std::int64_t elements) {
  const auto above = std::ranges::lower_bound(cuts_, elements);
  if (above == cuts_.end()) return false;
  if (*above == elements) return true;
  if (*above % elements != 0 || (above != cuts_.begin() && elements % *(above - 1) != 0)) return false;
  cuts_.insert(above, elements);
  return true;
}

Sizes IndexSpace::sizes() const {
  Sizes result;
  // A program adds a second axis if there is only one.
  result.reserve(cuts_.size() + 1);
  result = cuts_;
  for (std::size_t axis = 1; axis < cuts_.size(); ++axis) result[axis] /= cuts_[axis - 1];
  return result;
}

void IndexSpace::write_strides(const Walk& walk, std::int64_t* strides) const {
  auto axis = walk.axes.begin();
  std::int64_t axis_start = 1;  // the elements inside the walk's present axis
  for (std::size_t i = 0; i < cuts_.size() && axis != walk.axes.end(); ++i) {
    strides[i] = axis->stride * ((i == 0 ? 1 : cuts_[i - 1]) / axis_start);
    if (cuts_[i] == axis_start * axis->size) {
      axis_start = cuts_[i];
      ++axis;
    }
  }
}

}  // namespace dodiff::kernels
