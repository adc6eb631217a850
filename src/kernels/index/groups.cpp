#include "kernels/index/groups.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/elements.hpp"
#include "dodiff/compiler.h"
#include "kernels/common/blocks.hpp"
#include "kernels/index/gather.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/index/groups.cpp"
#include <hwy/foreach_target.h>

#include "kernels/common/reals-inl.hpp"

#ifndef DODIFF_KERNELS_GROUP_TERMS
#define DODIFF_KERNELS_GROUP_TERMS
namespace dodiff::kernels {

// The operands of sum_groups that hold the terms.
struct GroupTerms {
  const GroupSums& sums;
  const void* table;
  const std::int64_t* rows;
  const void* weights;
};
// Writes `start` plus the terms [begin, end) to `total`, which may be `start`.
using AddTerms = void (*)(const GroupTerms& terms, std::int64_t begin, std::int64_t end, const void* start,
                          void* total);

}  // namespace dodiff::kernels
#endif

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

// Sums `kVectors` vectors of columns in registers. A lone vector has only `lanes` lanes.
template <class T, int kVectors>
HWY_INLINE void add_columns(const GroupTerms& terms, std::int64_t begin, std::int64_t end, std::int64_t part,
                            std::int64_t column, std::int64_t lanes, const T* start, T* total) {
  const auto read = [&](const T* row, int i) {
    return kVectors == 1 ? load_first(row + column, lanes) : load(row + column + (i * kLanes<T>));
  };
  const GroupSums::Weighting weighting = terms.sums.weighting;
  Vector<T> sums[kVectors];
  DODIFF_UNROLL(4)
  for (int i = 0; i < kVectors; ++i) {
    // GCC 12 for Windows crashes if a call's result goes straight into an array of one vector.
    const Vector<T> first = read(start, i);
    sums[i] = first;
  }
  for (std::int64_t term = begin; term < end; ++term) {
    const T* const row = static_cast<const T*>(terms.table) + (terms.rows[term] * terms.sums.width);
    const auto weight = splat(weighting == GroupSums::Weighting::none
                                  ? T{1}
                                  : static_cast<const T*>(terms.weights)[(term * terms.sums.parts) + part]);
    DODIFF_UNROLL(4)
    for (int i = 0; i < kVectors; ++i) {
      const auto value = read(row, i);
      const auto product = value * weight;
      sums[i] = sums[i] + (weighting == GroupSums::Weighting::chain ? unless_zero<T>(product, value, weight) : product);
    }
  }
  if constexpr (kVectors == 1) {
    store_first(sums[0], total + column, lanes);
  } else {
    DODIFF_UNROLL(4)
    for (int i = 0; i < kVectors; ++i) store(sums[i], total + column + (i * kLanes<T>));
  }
}

template <class T>
HWY_FLATTEN void add_terms(const GroupTerms& terms, std::int64_t begin, std::int64_t end, const void* start,
                           void* total) {
  constexpr int kMostVectors = 4;
  const auto* const from = static_cast<const T*>(start);
  auto* const to = static_cast<T*>(total);
  const std::int64_t part_width = terms.sums.width / terms.sums.parts;
  for (std::int64_t part = 0; part < terms.sums.parts; ++part) {
    std::int64_t column = part * part_width;
    const std::int64_t last = column + part_width;
    for (; column + (kMostVectors * kLanes<T>) <= last; column += kMostVectors * kLanes<T>)
      add_columns<T, kMostVectors>(terms, begin, end, part, column, kLanes<T>, from, to);
    for (; column < last; column += kLanes<T>)
      add_columns<T, 1>(terms, begin, end, part, column, std::min(kLanes<T>, last - column), from, to);
  }
}

}  // namespace

AddTerms choose_add_terms(DType dtype) {
  return with_real(dtype, []<class T>(T) { return add_terms<T>; });
}

}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {

HWY_EXPORT(choose_add_terms);

namespace {

// Sums the groups of some rows, and fetches the table's rows a little before it reads them.
class GroupAdder {
 public:
  GroupAdder(const GroupTerms& terms, AddTerms add_terms, std::int64_t first_term)
      : terms_(terms),
        add_(add_terms),
        row_bytes_(terms.sums.width * static_cast<std::int64_t>(size_of(terms.sums.dtype))),
        fetched_(first_term) {}

  // `wide` has room for a row of float64.
  void sum(std::int64_t begin, std::int64_t end, const void* start, void* total, double* wide) {
    if (terms_.sums.dtype == float64 || end - begin <= kShortSum) {
      add(begin, end, start, total);
      return;
    }
    const std::int64_t width = terms_.sums.width;
    auto* const partial = static_cast<float*>(total);
    convert_elements(float32, start, float64, wide, width);
    for (; begin < end; begin += kBatch) {
      std::fill_n(partial, width, 0);
      add(begin, std::min(end, begin + kBatch), partial, partial);
#pragma omp simd
      for (std::int64_t i = 0; i < width; ++i) wide[i] += partial[i];
    }
    convert_elements(float64, wide, float32, total, width);
  }

 private:
  // A float32 sum of up to this many terms stays accurate.
  static constexpr std::int64_t kShortSum = 256;
  static constexpr std::int64_t kBatch = 16;
  // The processor finds the rest of a longer row by itself.
  static constexpr std::int64_t kMostFetchedBytes = 512;

  void add(std::int64_t begin, std::int64_t end, const void* start, void* total) {
    do {
      const std::int64_t next = std::min(end, begin + kBatch);
      fetch_up_to(std::min(next + kBatch, terms_.sums.terms));
      add_(terms_, begin, next, std::exchange(start, total), total);
      begin = next;
    } while (begin < end);
  }

  void fetch_up_to(std::int64_t term) {
    const std::int64_t bytes = std::min(row_bytes_, kMostFetchedBytes);
    for (; fetched_ < term; ++fetched_) {
      const std::byte* const row = static_cast<const std::byte*>(terms_.table) + (terms_.rows[fetched_] * row_bytes_);
      for (std::int64_t at = 0; at < bytes; at += kAlignment) DODIFF_PREFETCH(row + at);
    }
  }

  const GroupTerms& terms_;
  AddTerms add_;
  std::int64_t row_bytes_;
  std::int64_t fetched_;
};

// The first row before which there is at least this much work. A row costs as much as one term.
std::int64_t row_after(std::int64_t work, const std::int64_t* starts, std::int64_t rows) {
  const auto is_before = [&](const std::int64_t& start) { return start + (&start - starts) < work; };
  return std::partition_point(starts, starts + rows, is_before) - starts;
}

}  // namespace

// A counting sort, in which each block counts and places a range of the indices.
Kernel group_indices(DType index_dtype, std::int64_t count, std::int64_t rows) {
  constexpr double kNanosecondsPerIndex = 3;
  // Each block has a counter for every row, and one thread adds those up.
  const std::int64_t affordable = std::bit_floor<std::uint64_t>(std::clamp<std::int64_t>(count / (4 * rows), 1, 16));
  const std::int64_t blocks =
      std::min(affordable, Blocks::worthwhile(kNanosecondsPerIndex * static_cast<double>(count)));
  const auto run = [=](const KernelCall& call) {
    auto* const counters = reinterpret_cast<std::int64_t*>(call.workspace);
    const std::int64_t* const positions =
        positions_of(index_dtype, call.inputs[0], count, rows, counters + (blocks * rows));
    call.for_each_block(blocks, [&](std::int64_t block, std::byte* /*scratch*/) {
      std::int64_t* const own = counters + (block * rows);
      std::fill_n(own, rows, 0);
      for (std::int64_t i = count * block / blocks, end = count * (block + 1) / blocks; i < end; ++i)
        ++own[positions[i]];
    });
    auto* const starts = call.output<std::int64_t>(0);
    std::int64_t placed = 0;
    for (std::int64_t row = 0; row < rows; ++row) {
      starts[row] = placed;
      for (std::int64_t block = 0; block < blocks; ++block)
        placed += std::exchange(counters[(block * rows) + row], placed);
      call.output<bool>(2)[row] = placed > starts[row];
    }
    starts[rows] = placed;
    call.for_each_block(blocks, [&](std::int64_t block, std::byte* /*scratch*/) {
      std::int64_t* const own = counters + (block * rows);
      auto* const order = call.output<std::int64_t>(1);
      for (std::int64_t i = count * block / blocks, end = count * (block + 1) / blocks; i < end; ++i)
        order[own[positions[i]]++] = i;
    });
  };
  return {
      .run = run, .workspace_bytes = memory_for((blocks * rows) + count, sizeof(std::int64_t)), .parallel = blocks > 1};
}

// Blocks have equal numbers of terms. Where they end depends on the indices, but no row's sum depends on that.
Kernel sum_groups(const GroupSums& sums) {
  const AddTerms add = HWY_DYNAMIC_DISPATCH(choose_add_terms)(sums.dtype);
  const auto element_bytes = static_cast<std::int64_t>(size_of(sums.dtype));
  const std::int64_t row_bytes = sums.width * element_bytes;
  const std::int64_t work = sums.rows + sums.terms;
  const Blocks blocks(work, static_cast<double>(work) * (2 + streaming_nanoseconds(static_cast<double>(row_bytes))));
  const std::size_t wide_bytes = aligned(memory_for(sums.width, sizeof(double)));
  const auto run = [=](const KernelCall& call) {
    const auto* const starts = call.input<std::int64_t>(1);
    const GroupTerms terms{.sums = sums,
                           .table = call.inputs[2],
                           .rows = positions_of(sums.index_dtype, call.inputs[3], sums.terms, sums.table_rows,
                                                reinterpret_cast<std::int64_t*>(call.workspace)),
                           .weights = sums.weighting == GroupSums::Weighting::none ? nullptr : call.inputs[4]};
    call.for_each_block(blocks.count(), [&](std::int64_t block, std::byte* scratch) {
      const auto* const base = call.input<std::byte>(0);
      std::byte* const filled = scratch + wide_bytes;
      for (std::int64_t at = 0; sums.has_one_base && at < row_bytes; at += element_bytes)
        std::copy_n(base, element_bytes, filled + at);
      std::int64_t row = row_after(blocks.begin(block), starts, sums.rows);
      GroupAdder adder(terms, add, starts[row]);
      for (const std::int64_t end = row_after(blocks.end(block), starts, sums.rows); row < end; ++row) {
        adder.sum(starts[row], starts[row + 1], sums.has_one_base ? filled : base + (row * row_bytes),
                  call.output<std::byte>() + (row * row_bytes), reinterpret_cast<double*>(scratch));
      }
    });
  };
  return {.run = run,
          .workspace_bytes = memory_for(sums.terms, sizeof(std::int64_t)),
          .scratch_bytes = 2 * wide_bytes,
          .parallel = blocks.parallel(),
          .flops = static_cast<double>(sums.terms * sums.width)};
}

}  // namespace dodiff::kernels
#endif
