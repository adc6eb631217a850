#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/sizes.hpp"
#include "kernels/attention/problem.hpp"
#include "kernels/attention/score_routines.hpp"
#include "kernels/gemm/gemm.hpp"

// Which keys some queries see, and how their masks change the scores.
namespace dodiff::kernels {

// The scores of this many queries by this many keys fit the first cache.
inline constexpr std::int64_t kPanelQueries = 64;
inline constexpr std::int64_t kBlockKeys = 96;

// Neighbouring queries of one head, at most kPanelQueries.
struct QueryPanel {
  std::int64_t head;
  std::int64_t first;
  std::int64_t count;
};

// Hands out the parts of a block's scratch memory. Without memory, it only counts.
class ScratchParts {
 public:
  explicit ScratchParts(std::byte* memory) : memory_(memory) {}

  template <class T>
  T* take(std::int64_t count) {
    const std::size_t start = bytes_;
    bytes_ = memory_ == nullptr ? aligned(sum_of_bytes({start, memory_for(count, sizeof(T))}))
                                : start + aligned(static_cast<std::size_t>(count) * sizeof(T));
    return memory_ == nullptr ? nullptr : reinterpret_cast<T*>(memory_ + start);
  }
  std::size_t bytes() const { return bytes_; }

 private:
  std::byte* memory_;
  std::size_t bytes_ = 0;
};

// What the attention kernels share. Make it when binding: it picks the instruction set.
template <class T>
struct BoundAttention : Attention {
  BoundAttention(const Attention& problem, DType precision)
      : Attention(problem), heads(product(problem.batch)), gemm(precision) {}

  // Of the forward pass, if the windows are taken to be causal.
  double flops() const {
    const double scores = static_cast<double>(heads * queries) * static_cast<double>(keys);
    const auto earlier = static_cast<double>(causal ? earlier_keys : std::max<std::int64_t>(keys - queries, 0));
    return scores * static_cast<double>(features + values) *
           (causal || stops ? 1 + earlier / static_cast<double>(keys) : 2);
  }

  std::int64_t heads;
  Gemm<T> gemm;
  const ScoreRoutines<T>* routines = &score_routines(T{});
};

template <class T>
struct KeyBlock {
  std::int64_t first;
  std::int64_t count;
  // The queries before this one see none of the keys. It is a multiple of the lanes.
  std::int64_t first_query;
  T greatest_bias;
  // Whether the masks leave every score as it is.
  bool is_plain;
};

template <class T>
class Visibility {
 public:
  Visibility(const BoundAttention<T>& problem, const KernelCall& call, ScratchParts& scratch);

  // Finds the blocks of keys of which the panel may see some, and leaves out those that are wholly hidden.
  void look_from(const QueryPanel& panel);
  // Faint blocks have only large negative biases. They matter only to a query that sees nothing else, so they come
  // last.
  std::span<const KeyBlock<T>> blocks() const { return {blocks_, count_}; }
  std::size_t first_faint() const { return first_faint_; }
  // Whether each weight in a faint block is sure to underflow. `greatest` has the greatest score of each of some
  // queries, whose scaled features are the contiguous elements of `queries`.
  bool is_negligible(const KeyBlock<T>& block, std::span<const T> greatest, std::span<const T> queries) const;

  // The tile has the block's keys and the queries from its `first_query` on.
  void mask(const KeyBlock<T>& block, const ScoreTile<T>& scores) const;
  // Zeroes the gradient of the products that the masks replace.
  void clear_replaced(const KeyBlock<T>& block, const ScoreTile<T>& scores) const;
  // Masks the contiguous scores of one query of the panel.
  void mask_row(const KeyBlock<T>& block, std::int64_t query, T* scores) const;

 private:
  // One part of a mask, from the panel's first query on. With no data, it is `otherwise` everywhere.
  struct Source {
    const T* reals = nullptr;
    const bool* flags = nullptr;
    std::int64_t query_stride = 0;
    std::int64_t key_stride = 0;
    T otherwise = 0;

    bool is_given() const { return reals != nullptr || flags != nullptr; }
    T at(std::int64_t query, std::int64_t key) const;
  };
  struct Sources {
    Source inside;
    Source outside;
  };

  Source source_of(const std::optional<Attention::Operand>& operand, T otherwise) const;
  bool has_masks() const;
  void find_windows();
  void add_blocks(std::int64_t begin, std::int64_t end, std::int64_t most);
  void add_block(std::int64_t first, std::int64_t count);
  Extremes<T> extremes_of(const Source& source, std::int64_t first, std::int64_t count) const;
  TileValues<T> staged(const Source& source, const KeyBlock<T>& block, T* tile) const;
  template <class Routine>
  void apply(Routine routine, const Sources& sources, const KeyBlock<T>& block, const ScoreTile<T>& scores) const;

  const BoundAttention<T>& problem_;
  const KernelCall& call_;
  std::size_t capacity_;
  KeyBlock<T>* blocks_;
  T* staging_;  // three tiles

  QueryPanel panel_{};
  Sources bias_{};
  Sources kept_{};
  std::array<std::int64_t, kPanelQueries> starts_{};
  std::array<std::int64_t, kPanelQueries> stops_{};
  Extremes<std::int64_t> start_range_{};
  Extremes<std::int64_t> stop_range_{};
  // The windows within the block that was masked last, which is named by its first key and its first query.
  mutable std::array<std::int64_t, 2> placed_{-1, 0};
  mutable std::array<T, kPanelQueries> begins_{};
  mutable std::array<T, kPanelQueries> ends_{};
  std::size_t count_ = 0;
  std::size_t first_faint_ = 0;
};

}  // namespace dodiff::kernels
