#include "kernels/attention/weight_factors.hpp"

#include "kernels/random/random.hpp"

namespace dodiff::kernels {

template <class T>
WeightFactors<T>::WeightFactors(const BoundAttention<T>& problem, const KernelCall& call, ScratchParts& scratch,
                                std::int64_t stride)
    : problem_(problem),
      call_(call),
      stride_(stride),
      tile_(scratch.take<T>(problem.has_factors() ? kBlockKeys * stride : 0)),
      drawn_(scratch.take<T>(problem.dropout.key ? std::min(problem.queries, kPanelQueries) * problem.keys : 0)) {}

template <class T>
void WeightFactors<T>::begin(const QueryPanel& panel, const Visibility<T>& visibility) {
  panel_ = panel;
  if (problem_.has_factors() && panel.count < stride_) std::fill_n(tile_, kBlockKeys * stride_, T{0});
  if (!problem_.dropout.key) return;
  Extremes<std::int64_t> seen{problem_.keys, 0};
  for (const KeyBlock<T>& block : visibility.blocks().first(visibility.first_faint())) {
    seen = {std::min(seen.least, block.first), std::max(seen.greatest, block.first + block.count)};
  }
  draw_keys(seen.least, seen.greatest);
}

template <class T>
const T* WeightFactors<T>::tile(const KeyBlock<T>& block) {
  if (!problem_.has_factors()) return nullptr;
  Matrix<const T> rows{drawn_, problem_.keys};
  if (problem_.factors) {
    rows = problem_.template matrix<T>(call_, *problem_.factors, panel_.head, panel_.first);
  } else if (block.first < drawn_keys_.least || block.first + block.count > drawn_keys_.greatest) {
    draw_keys(0, problem_.keys);
  }
  problem_.gemm.copy(rows.from(block.first_query, block.first).transposed(), block.count,
                     panel_.count - block.first_query, {tile_ + block.first_query, stride_});
  return tile_ + block.first_query;
}

template <class T>
void WeightFactors<T>::draw_keys(std::int64_t begin, std::int64_t end) {
  const std::int64_t keys = problem_.keys;
  // Each run wastes the parts of two groups of draws, and the time for about one more.
  if (keys - (end - begin) < 2 * kFloatsInGroup) {
    drawn_keys_ = {0, keys};
    draw_run(0, panel_.count * keys);
    return;
  }
  drawn_keys_ = {begin, end};
  for (std::int64_t query = 0; begin < end && query < panel_.count; ++query)
    draw_run(query * keys + begin, end - begin);
}

// Writes those elements of `drawn_`.
template <class T>
void WeightFactors<T>::draw_run(std::int64_t offset, std::int64_t count) const {
  constexpr std::int64_t kAtOnce = 16 * kFloatsInGroup;
  const Attention::Dropout& dropout = problem_.dropout;
  const auto words = problem_.template matrix<std::uint64_t>(call_, *dropout.key, 0);
  const RandomWords key{words.data[0], words.data[words.columns.stride]};
  const std::int64_t head = *problem_.template matrix<std::int64_t>(call_, *dropout.heads, panel_.head).data;
  const std::int64_t first = (head * problem_.queries + panel_.first) * problem_.keys + offset;
  const auto rate = static_cast<float>(dropout.rate);
  const auto factor = static_cast<T>(dropout.factor);
  alignas(kAlignment) std::array<float, kAtOnce> draws;
  for (std::int64_t at = first - first % kFloatsInGroup; at < first + count; at += kAtOnce) {
    const std::int64_t begin = std::max(at, first);
    const std::int64_t length = std::min(at + kAtOnce, first + count) - begin;
    draw_uniform_floats(key, dropout.stream, at, round_up(begin + length - at, kFloatsInGroup), draws.data());
    const float* source = draws.data() + (begin - at);
    T* target = drawn_ + offset + (begin - first);
#pragma omp simd
    for (std::int64_t i = 0; i < length; ++i) target[i] = source[i] < rate ? T{0} : factor;
  }
}

template class WeightFactors<float>;
template class WeightFactors<double>;

}  // namespace dodiff::kernels
