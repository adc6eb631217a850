#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "dodiff/graph.hpp"

namespace dodiff::testing {

// A seeded, random function of a few float64 tensors, with broadcasting, fan-out, views, reductions, products,
// branches and loops. Its values stay near 1, so that finite differences are accurate.
class RandomGraph {
 public:
  // Every axis has one of these extents: the first is 1, and the others are drawn, and may be named sizes.
  static constexpr int kExtents = 4;
  using Axes = std::vector<int>;

  explicit RandomGraph(std::uint64_t seed);

  // Whether it is large enough for kernels to be tiled and threaded.
  bool is_large() const { return large_; }
  std::size_t input_count() const { return inputs_.size(); }
  Shape shape(std::size_t input) const;
  // Each `variant` gives other values, and all but 0 give the named sizes other values too.
  Tensor value(std::size_t input, int variant = 0) const;

  // Adds the function's nodes, the same ones on every call.
  Variables operator()(const Variables& inputs) const;

 private:
  std::uint64_t seed_;
  bool large_;
  std::array<std::int64_t, kExtents> sizes_{1};
  std::array<bool, kExtents> named_{};
  std::vector<Axes> inputs_;
};

}  // namespace dodiff::testing
