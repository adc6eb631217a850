#include "kernels/attention/visibility.hpp"

#include <cstring>
#include <functional>
#include <limits>
#include <utility>

namespace dodiff::kernels {
namespace {

template <class T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();

// Where windows end, shorter blocks let the earlier queries skip more.
constexpr std::int64_t kEdgeKeys = 32;
// A score that is this far below the greatest has the weight 0, in float64 too.
constexpr double kUnderflowGap = 1000;
// No product is taken to make up for this much, so keys behind a mask of the type's lowest number are never read.
constexpr double kHopelessGap = 1e30;
constexpr std::int64_t kTileElements = kPanelQueries * kBlockKeys;

template <class T>
T bias_of(bool is_seen) {
  return is_seen ? T{0} : -kInfinity<T>;
}

template <class T>
void write_biases(const bool* flags, std::int64_t stride, std::int64_t count, T* biases) {
  // Loops over bytes are vectorised, and those over bools are not.
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(flags);
  if (stride == 1) {
#pragma omp simd
    for (std::int64_t i = 0; i < count; ++i) biases[i] = bias_of<T>(bytes[i] != 0);
  } else {
    for (std::int64_t i = 0; i < count; ++i) biases[i] = bias_of<T>(bytes[i * stride] != 0);
  }
}

template <class T>
double largest_magnitude(const Extremes<T>& extremes) {
  return std::max(-extremes.least, extremes.greatest);
}

}  // namespace

template <class T>
T Visibility<T>::Source::at(std::int64_t query, std::int64_t key) const {
  const std::int64_t offset = query * query_stride + key * key_stride;
  if (reals != nullptr) return reals[offset];
  return flags != nullptr ? bias_of<T>(flags[offset]) : otherwise;
}

template <class T>
Visibility<T>::Visibility(const BoundAttention<T>& problem, const KernelCall& call, ScratchParts& scratch)
    : problem_(problem),
      call_(call),
      capacity_(static_cast<std::size_t>(problem.keys / kEdgeKeys) + 4),
      blocks_(scratch.take<KeyBlock<T>>(static_cast<std::int64_t>(capacity_))),
      staging_(scratch.take<T>(has_masks() ? 3 * kTileElements : 0)) {}

template <class T>
bool Visibility<T>::has_masks() const {
  return problem_.inside.bias || problem_.inside.kept || problem_.outside.bias || problem_.outside.kept;
}

template <class T>
auto Visibility<T>::source_of(const std::optional<Attention::Operand>& operand, T otherwise) const -> Source {
  Source source{.otherwise = otherwise};
  if (!operand) return source;
  if (operand->is_bool) {
    source.flags = problem_.template matrix<bool>(call_, *operand, panel_.head, panel_.first).data;
  } else {
    source.reals = problem_.template matrix<T>(call_, *operand, panel_.head, panel_.first).data;
  }
  source.query_stride = panel_.count == 1 ? 0 : operand->strides.end()[-2];
  source.key_stride = operand->strides.back();
  return source;
}

template <class T>
void Visibility<T>::find_windows() {
  const std::int64_t keys = problem_.keys;
  const std::int64_t count = panel_.count;
  const auto read = [&](const std::optional<Attention::Operand>& operand, std::int64_t otherwise,
                        std::int64_t* bounds) {
    std::fill_n(bounds, count, otherwise);
    if (!operand) return;
    const auto given = problem_.template matrix<std::int64_t>(call_, *operand, panel_.head, panel_.first);
    for (std::int64_t i = 0; i < count; ++i)
      bounds[i] = std::clamp<std::int64_t>(given.data[i * given.rows.stride], 0, keys);
  };
  read(problem_.starts, 0, starts_.data());
  read(problem_.stops, keys, stops_.data());
  start_range_ = stop_range_ = {keys, 0};
  for (std::int64_t i = 0; i < count; ++i) {
    if (problem_.causal) stops_[i] = std::min(stops_[i], problem_.earlier_keys + panel_.first + i + 1);
    start_range_ = {std::min(start_range_.least, starts_[i]), std::max(start_range_.greatest, starts_[i])};
    stop_range_ = {std::min(stop_range_.least, stops_[i]), std::max(stop_range_.greatest, stops_[i])};
  }
}

template <class T>
void Visibility<T>::look_from(const QueryPanel& panel) {
  // Short heads have one panel each, and mostly the same windows.
  const auto is_shared = [](const std::optional<Attention::Operand>& bound) {
    return !bound || std::all_of(bound->strides.begin(), bound->strides.end() - 2, std::logical_not());
  };
  const bool is_known = panel.first == panel_.first && panel.count == panel_.count && !has_masks() &&
                        is_shared(problem_.starts) && is_shared(problem_.stops);
  panel_ = panel;
  if (is_known) return;
  placed_ = {-1, 0};
  bias_ = {source_of(problem_.inside.bias, 0), source_of(problem_.outside.bias, -kInfinity<T>)};
  kept_ = {source_of(problem_.inside.kept, 0), source_of(problem_.outside.kept, 0)};
  find_windows();

  const std::int64_t begin = start_range_.least;
  const std::int64_t end = std::max(begin, stop_range_.greatest);
  const bool is_slanted = end - stop_range_.least >= kEdgeKeys / 2;
  const std::int64_t edge = is_slanted ? std::max(begin, stop_range_.least - 1) : end;
  // The faint blocks are collected at the far end.
  count_ = 0;
  first_faint_ = capacity_;
  add_blocks(begin, edge, kBlockKeys);
  add_blocks(edge, end, kEdgeKeys);
  if (bias_.outside.is_given()) {
    add_blocks(0, begin, kBlockKeys);
    add_blocks(end, problem_.keys, kBlockKeys);
  }
  const std::size_t faint = capacity_ - first_faint_;
  std::memmove(blocks_ + count_, blocks_ + first_faint_, faint * sizeof(KeyBlock<T>));
  first_faint_ = count_;
  count_ += faint;
}

// The blocks are nearly equal, since a short one would be slow.
template <class T>
void Visibility<T>::add_blocks(std::int64_t begin, std::int64_t end, std::int64_t most) {
  if (begin == end) return;
  const std::int64_t each =
      std::min(most, round_up(ceil_divide(end - begin, ceil_divide(end - begin, most)), kStripRows));
  for (; begin < end; begin += each) add_block(begin, std::min(each, end - begin));
}

template <class T>
void Visibility<T>::add_block(std::int64_t first, std::int64_t count) {
  const bool has_inside = first < stop_range_.greatest && first + count > start_range_.least;
  const bool has_outside = first < start_range_.greatest || first + count > stop_range_.least;
  const Extremes<T> inside =
      has_inside ? extremes_of(bias_.inside, first, count) : Extremes<T>{-kInfinity<T>, -kInfinity<T>};
  const T greatest =
      std::max(inside.greatest, has_outside ? extremes_of(bias_.outside, first, count).greatest : -kInfinity<T>);
  if (greatest == -kInfinity<T>) return;
  const bool is_plain =
      !has_outside && inside.least == 0 && greatest == 0 && extremes_of(kept_.inside, first, count).least == 0;
  std::int64_t query = 0;
  while (!bias_.outside.is_given() && stops_[query] <= first) ++query;
  blocks_[greatest < -kUnderflowGap ? --first_faint_ : count_++] = {first, count, query & -problem_.routines->lanes,
                                                                    greatest, is_plain};
}

template <class T>
Extremes<T> Visibility<T>::extremes_of(const Source& source, std::int64_t first, std::int64_t count) const {
  if (!source.is_given()) return {source.otherwise, source.otherwise};
  const std::int64_t rows = source.query_stride == 0 ? 1 : panel_.count;
  if (source.key_stride == 1 && source.reals != nullptr) {
    return problem_.routines->extremes(source.reals + first, rows, count, source.query_stride);
  }
  if (source.key_stride == 1) {
    bool shows = false;
    bool hides = false;
    for (std::int64_t row = 0; row < rows && !(shows && hides); ++row) {
      const bool* flags = source.flags + row * source.query_stride + first;
      shows = shows || std::memchr(flags, 1, static_cast<std::size_t>(count)) != nullptr;
      hides = hides || std::memchr(flags, 0, static_cast<std::size_t>(count)) != nullptr;
    }
    return {bias_of<T>(!hides), bias_of<T>(shows)};
  }
  Extremes<T> found{kInfinity<T>, -kInfinity<T>};
  for (std::int64_t key = first; key < first + (source.key_stride == 0 ? 1 : count); ++key) {
    for (std::int64_t row = 0; row < rows; ++row) {
      const T bias = source.at(row, key);
      if (std::isnan(bias)) return {-kInfinity<T>, kInfinity<T>};
      found = {std::min(found.least, bias), std::max(found.greatest, bias)};
    }
  }
  return found;
}

template <class T>
bool Visibility<T>::is_negligible(const KeyBlock<T>& block, std::span<const T> greatest,
                                  std::span<const T> queries) const {
  if (block.greatest_bias >= -kUnderflowGap) return false;
  const auto extremes = problem_.routines->extremes;
  const double gap = static_cast<double>(extremes(greatest.data(), 1, std::ssize(greatest), 0).least) -
                     static_cast<double>(block.greatest_bias);
  if (gap > kHopelessGap) return true;
  const Matrix<const T> keys = problem_.template matrix<T>(call_, problem_.key, panel_.head, block.first);
  if (gap < kUnderflowGap || !keys.columns.contiguous()) return false;
  const double largest_product =
      static_cast<double>(problem_.features) * largest_magnitude(extremes(queries.data(), 1, std::ssize(queries), 0)) *
      largest_magnitude(extremes(keys.data, block.count, problem_.features, keys.rows.stride));
  return gap - largest_product > kUnderflowGap;
}

template <class T>
TileValues<T> Visibility<T>::staged(const Source& source, const KeyBlock<T>& block, T* tile) const {
  if (!source.is_given()) return {&source.otherwise, 0, false};
  const std::int64_t offset = block.first_query * source.query_stride + block.first * source.key_stride;
  if (source.query_stride == 0) {
    if (source.reals != nullptr) return {source.reals + offset, source.key_stride, false};
    write_biases(source.flags + offset, source.key_stride, block.count, tile);
    return {tile, 1, false};
  }
  const std::int64_t queries = panel_.count - block.first_query;
  T* rows = staging_ + 2 * kTileElements;
  for (std::int64_t i = 0; source.flags != nullptr && i < queries; ++i) {
    write_biases(source.flags + offset + i * source.query_stride, source.key_stride, block.count,
                 rows + i * kBlockKeys);
  }
  if (queries % problem_.routines->lanes != 0) std::fill_n(tile, block.count * kPanelQueries, T{0});
  problem_.gemm.copy(source.flags != nullptr
                         ? Matrix<const T>{rows, 1, kBlockKeys}
                         : Matrix<const T>{source.reals + offset, source.key_stride, source.query_stride},
                     block.count, queries, {tile, kPanelQueries});
  return {tile, kPanelQueries, true};
}

template <class T>
template <class Routine>
void Visibility<T>::apply(Routine routine, const Sources& sources, const KeyBlock<T>& block,
                          const ScoreTile<T>& scores) const {
  const auto place = [&](std::int64_t key) {
    return static_cast<T>(std::clamp<std::int64_t>(key - block.first, 0, block.count));
  };
  if (const std::array name{block.first, block.first_query}; std::exchange(placed_, name) != name) {
    for (std::int64_t i = block.first_query; i < panel_.count; ++i) {
      begins_[i - block.first_query] = place(starts_[i]);
      ends_[i - block.first_query] = place(stops_[i]);
    }
  }
  T* second = sources.outside.is_given() ? staging_ + kTileElements : nullptr;
  routine(scores, {staged(sources.inside, block, staging_), staged(sources.outside, block, second), begins_.data(),
                   ends_.data()});
}

template <class T>
void Visibility<T>::mask(const KeyBlock<T>& block, const ScoreTile<T>& scores) const {
  clear_replaced(block, scores);
  if (!block.is_plain) apply(problem_.routines->add_mask, bias_, block, scores);
}

template <class T>
void Visibility<T>::clear_replaced(const KeyBlock<T>& block, const ScoreTile<T>& scores) const {
  if (!block.is_plain && (kept_.inside.is_given() || kept_.outside.is_given())) {
    apply(problem_.routines->clear_masked, kept_, block, scores);
  }
}

template <class T>
void Visibility<T>::mask_row(const KeyBlock<T>& block, std::int64_t query, T* scores) const {
  for (std::int64_t key = block.first; !block.is_plain && key < block.first + block.count; ++key, ++scores) {
    const bool is_inside = key >= starts_[query] && key < stops_[query];
    const T bias = (is_inside ? bias_.inside : bias_.outside).at(query, key);
    const bool is_kept = bias != -kInfinity<T> && (is_inside ? kept_.inside : kept_.outside).at(query, key) == 0;
    *scores = is_kept ? *scores + bias : bias;
  }
}

template class Visibility<float>;
template class Visibility<double>;

}  // namespace dodiff::kernels
