#pragma once

#include <cstdint>

#include "kernels/attention/visibility.hpp"

namespace dodiff::kernels {

// The factors by which a panel's weights are multiplied after the softmax. Those of dropout are drawn for one panel at
// a time, and only for the keys that it sees.
template <class T>
class WeightFactors {
 public:
  // `stride` is that of the tiles of scores.
  WeightFactors(const BoundAttention<T>& problem, const KernelCall& call, ScratchParts& scratch, std::int64_t stride);

  // `visibility` has looked from the panel.
  void begin(const QueryPanel& panel, const Visibility<T>& visibility);
  // The factors of a block, laid out as its scores are, or null if the problem has none.
  const T* tile(const KeyBlock<T>& block);

 private:
  void draw_keys(std::int64_t begin, std::int64_t end);
  void draw_run(std::int64_t offset, std::int64_t count) const;

  const BoundAttention<T>& problem_;
  const KernelCall& call_;
  std::int64_t stride_;
  T* tile_;
  T* drawn_;  // [queries, keys]

  QueryPanel panel_{};
  Extremes<std::int64_t> drawn_keys_{};
};

}  // namespace dodiff::kernels
