#pragma once

#include <cstdint>
#include <vector>

#include "dodiff/shape.hpp"

namespace dodiff::kernels {

// Where an operand's elements lie as a flat index runs through a shape. Axes are joined wherever they can be, so a
// reshape leaves a walk as it was, and operands of different shapes can share one loop.
struct Walk {
  struct Axis {
    std::int64_t size;
    std::int64_t stride;
    bool operator==(const Axis&) const = default;
  };

  Walk() = default;
  Walk(const Sizes& sizes, const Sizes& strides);
  static Walk dense(std::int64_t count) { return {{count}, {1}}; }

  // Adds an axis outside the others.
  void extend(Axis axis) {
    if (axis.size == 1) return;
    if (!axes.empty() && axis.stride == axes.back().stride * axes.back().size) {
      axes.back().size *= axis.size;
    } else {
      axes.push_back(axis);
    }
  }

  bool is_dense() const { return axes.empty() || (axes.size() == 1 && axes[0].stride == 1); }
  // How many different elements it reaches.
  std::int64_t distinct() const;
  bool operator==(const Walk&) const = default;

  // Innermost first, and none of size 1.
  std::vector<Axis> axes;
};

// The coarsest axes along which each of some walks has constant strides.
class IndexSpace {
 public:
  explicit IndexSpace(std::int64_t count) : cuts_{count} {}

  // Each returns false if there are no such axes; the space is then of no further use.
  bool add(const Walk& walk);
  bool add(const IndexSpace& other);
  // Makes an axis end after this many elements.
  bool cut(std::int64_t elements);

  std::int64_t count() const { return cuts_.back(); }
  std::int64_t innermost_size() const { return cuts_.front(); }
  // Both innermost first.
  Sizes sizes() const;
  // `strides` holds a zero for each axis.
  void write_strides(const Walk& walk, std::int64_t* strides) const;

 private:
  Sizes cuts_;  // ascending, and each divides the next
};

}  // namespace dodiff::kernels
