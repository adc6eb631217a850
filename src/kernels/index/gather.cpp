#include "kernels/index/gather.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "dodiff/compiler.h"
#include "kernels/common/blocks.hpp"
#include "kernels/common/combine.hpp"

namespace dodiff::kernels {
namespace {

// An index that was converted from `dtype`, as a position in [0, size).
std::int64_t position_of(std::int64_t index, DType dtype, std::int64_t size) {
  if (index >= 0 && index < size) return index;
  if (dtype == uint64 || index < -size || index >= size) refuse_index(index, dtype, size);
  return index + size;
}

// Writes the indices as positions.
void resolve(DType dtype, const void* indices, std::span<std::int64_t> positions, std::int64_t size) {
  convert_elements(dtype, indices, int64, positions.data(), std::ssize(positions));
  for (std::int64_t& position : positions) {
    if (position < 0 || position >= size) position = position_of(position, dtype, size);
  }
}

// Whether each index is in [0, size).
bool all_below(const std::int64_t* indices, std::int64_t count, std::int64_t size) {
  const auto last = static_cast<std::uint64_t>(size - 1);
  std::uint64_t signs = 0;
#pragma omp simd reduction(| : signs)
  for (std::int64_t i = 0; i < count; ++i) {
    const auto index = static_cast<std::uint64_t>(indices[i]);
    signs |= index | (last - index);
  }
  return signs >> 63 == 0;
}

// Both kinds of indexing as one: x is [slabs, rows, row_elements], and `picks` rows are picked from each slab. Where
// indices pick elements, each element is a row, and a slab spans the leading axes that x and the picks have in common.
class Picks {
 public:
  explicit Picks(const Indexing& indexing)
      : index_dtype_(indexing.index_dtype), indices_(product(indexing.index_sizes)) {
    const AroundAxis around = around_axis(indexing.sizes, indexing.axis);
    axis_size_ = around.size;
    if (!indexing.elements) {
      const auto shared = static_cast<std::size_t>(indexing.batch_axes);
      slabs = around.outer;
      rows = around.size;
      row_elements = around.inner;
      picks = product(std::span(indexing.index_sizes).subspan(shared));
      slabs_in_batch_ = slabs / std::max<std::int64_t>(1, product(std::span(indexing.sizes).first(shared)));
      return;
    }
    std::size_t shared = 0;
    while (shared < static_cast<std::size_t>(indexing.axis) && indexing.sizes[shared] == indexing.picked_sizes[shared])
      ++shared;
    slabs = product(std::span(indexing.sizes).first(shared));
    rows = product(std::span(indexing.sizes).subspan(shared));
    picks = product(std::span(indexing.picked_sizes).subspan(shared));
    const std::size_t rank = indexing.sizes.size();
    // Along the last axis, with nothing broadcast, the indices are the list already.
    if (shared + 1 == rank && indexing.index_sizes == indexing.picked_sizes) return;
    picked_sizes_ = indexing.picked_sizes;
    index_strides_ = broadcast_strides(indexing.index_sizes, row_major_strides(indexing.index_sizes), rank);
    strides_ = broadcast_strides(indexing.sizes, row_major_strides(indexing.sizes), rank);
    strides_[static_cast<std::size_t>(indexing.axis)] = 0;
    std::fill_n(strides_.begin(), shared, 0);
    axis_stride_ = around.inner;
  }

  std::size_t workspace_bytes() const {
    return aligned(memory_for(indices_ + (picked_sizes_.empty() ? 0 : slabs * picks), sizeof(std::int64_t)));
  }

  // Lists the rows to pick, in the workspace if need be.
  const std::int64_t* list(const KernelCall& call) const {
    auto* const memory = reinterpret_cast<std::int64_t*>(call.workspace);
    const std::int64_t* const positions = positions_of(index_dtype_, call.inputs[1], indices_, axis_size_, memory);
    if (picked_sizes_.empty()) return positions;
    list_elements(0, positions, 0, memory + indices_);
    return memory + indices_;
  }

  // The part of that list for one slab.
  const std::int64_t* of_slab(const std::int64_t* list, std::int64_t slab) const {
    return list + slab / slabs_in_batch_ * picks;
  }

  std::int64_t slabs = 1;
  std::int64_t rows = 0;
  std::int64_t row_elements = 1;
  std::int64_t picks = 0;

 private:
  std::int64_t* list_elements(std::size_t axis, const std::int64_t* positions, std::int64_t first,
                              std::int64_t* next) const {
    const std::int64_t size = picked_sizes_[axis];
    const std::int64_t index_stride = index_strides_[axis];
    const std::int64_t stride = strides_[axis];
    if (axis + 1 == picked_sizes_.size()) {
      for (std::int64_t i = 0; i < size; ++i) next[i] = first + i * stride + positions[i * index_stride] * axis_stride_;
      return next + size;
    }
    for (std::int64_t i = 0; i < size; ++i) {
      next = list_elements(axis + 1, positions + i * index_stride, first + i * stride, next);
    }
    return next;
  }

  DType index_dtype_;
  std::int64_t indices_;
  std::int64_t axis_size_ = 0;
  std::int64_t slabs_in_batch_ = 1;
  Sizes picked_sizes_;
  Sizes index_strides_;
  Sizes strides_;
  std::int64_t axis_stride_ = 0;
};

using CopyRows = void (*)(const std::byte* source, const std::int64_t* rows, std::int64_t count, std::int64_t bytes,
                          std::byte* target);

// A size that is known when compiling, as all but 0 are, makes each copy a single move.
template <std::int64_t kBytes>
void copy_rows(const std::byte* source, const std::int64_t* rows, std::int64_t count, std::int64_t bytes,
               std::byte* target) {
  const std::int64_t size = kBytes == 0 ? bytes : kBytes;
  for (std::int64_t i = 0; i < count; ++i) {
    std::memcpy(target + i * size, source + rows[i] * size, static_cast<std::size_t>(size));
  }
}

// For a table that is too large for a core's caches. It fetches the start of each row a little before it is copied.
void copy_far_rows(const std::byte* source, const std::int64_t* rows, std::int64_t count, std::int64_t bytes,
                   std::byte* target) {
  constexpr std::int64_t kAhead = 12;
  const std::int64_t fetched = std::min<std::int64_t>(bytes, 512);
  for (std::int64_t i = 0; i < count; ++i) {
    const std::byte* const later = source + rows[std::min(i + kAhead, count - 1)] * bytes;
    for (std::int64_t at = 0; at < fetched; at += kAlignment) DODIFF_PREFETCH(later + at);
    std::memcpy(target + i * bytes, source + rows[i] * bytes, static_cast<std::size_t>(bytes));
  }
}

CopyRows row_copier(std::int64_t rows, std::int64_t bytes) {
  constexpr std::int64_t kCachedBytes = std::int64_t{1} << 20;
  switch (bytes) {
    case 1: return copy_rows<1>;
    case 2: return copy_rows<2>;
    case 4: return copy_rows<4>;
    case 8: return copy_rows<8>;
    case 16: return copy_rows<16>;
    default: return rows * bytes > kCachedBytes ? copy_far_rows : copy_rows<0>;
  }
}

// A rough time to move so many picked rows.
double picking_nanoseconds(const Picks& picks, DType dtype) {
  const double row_bytes = static_cast<double>(picks.row_elements) * static_cast<double>(size_of(dtype));
  return static_cast<double>(picks.slabs) * static_cast<double>(picks.picks) *
         (1 + streaming_nanoseconds(2 * row_bytes));
}

// One task's share of a scatter: the picks of a slab that fall in its rows [begin, end).
struct RowUpdates {
  void* slab;
  const void* updates;
  const std::int64_t* rows;
  std::int64_t picks;
  std::int64_t width;
  std::int64_t begin;
  std::int64_t end;

  bool owns(std::int64_t pick) const { return rows[pick] >= begin && rows[pick] < end; }
};
using ApplyUpdates = void (*)(RowUpdates, std::byte* scratch);

template <class Total, class T, Total (*kCombine)(Total, Total)>
void update_row(Total* row, const T* update, std::int64_t width) {
  if (width == 1) {
    *row = kCombine(*row, *update);
    return;
  }
#pragma omp simd
  for (std::int64_t i = 0; i < width; ++i) row[i] = kCombine(row[i], update[i]);
}

template <class T, T (*kCombine)(T, T)>
void apply_updates(RowUpdates task, std::byte* /*scratch*/) {
  const auto* update = static_cast<const T*>(task.updates);
  for (std::int64_t pick = 0; pick < task.picks; ++pick, update += task.width) {
    if (!task.owns(pick)) continue;
    update_row<T, T, kCombine>(static_cast<T*>(task.slab) + task.rows[pick] * task.width, update, task.width);
  }
}

// A float32 sum of up to this many terms stays accurate.
constexpr std::int64_t kShortSum = 256;

// Adds float32 updates, but keeps the totals of each row that has a longer sum in float64. The scratch has room for
// those, for their rows' numbers, and for a mark on each of the task's rows.
void add_long_sums(RowUpdates task, std::byte* scratch) {
  const std::int64_t most = task.picks / kShortSum;
  auto* const totals = reinterpret_cast<double*>(scratch);
  auto* const busy = reinterpret_cast<std::int64_t*>(totals + most * task.width);
  auto* const marks = reinterpret_cast<std::int32_t*>(busy + most);
  auto* const slab = static_cast<float*>(task.slab);

  // A mark counts its row's terms, until it turns into the negative of the number of its totals.
  const bool has_few_picks = task.picks < (task.end - task.begin) / 16;
  std::fill_n(marks, has_few_picks ? 0 : task.end - task.begin, 0);
  for (std::int64_t pick = 0; has_few_picks && pick < task.picks; ++pick) {
    if (task.owns(pick)) marks[task.rows[pick] - task.begin] = 0;
  }
  std::int32_t count = 0;
  for (std::int64_t pick = 0; pick < task.picks; ++pick) {
    if (!task.owns(pick)) continue;
    std::int32_t& mark = marks[task.rows[pick] - task.begin];
    if (mark >= 0) ++mark;
    if (mark <= kShortSum) continue;
    std::copy_n(slab + task.rows[pick] * task.width, task.width, totals + count * task.width);
    busy[count] = task.rows[pick];
    mark = -++count;
  }
  if (count == 0) {
    apply_updates<float, combined<Combine::sum, float>>(task, scratch);
    return;
  }

  const auto* update = static_cast<const float*>(task.updates);
  for (std::int64_t pick = 0; pick < task.picks; ++pick, update += task.width) {
    if (!task.owns(pick)) continue;
    if (const std::int32_t mark = marks[task.rows[pick] - task.begin]; mark < 0) {
      update_row<double, float, combined<Combine::sum, double>>(totals + (-mark - 1) * task.width, update, task.width);
    } else {
      update_row<float, float, combined<Combine::sum, float>>(slab + task.rows[pick] * task.width, update, task.width);
    }
  }
  for (std::int64_t i = 0; i < count; ++i) {
    convert_elements(float64, totals + i * task.width, float32, slab + busy[i] * task.width, task.width);
  }
}

std::size_t long_sum_bytes(const Picks& picks, std::int64_t task_rows) {
  return aligned(memory_for(picks.picks / kShortSum * (picks.row_elements + 1), sizeof(double)) +
                 memory_for(task_rows, sizeof(std::int32_t)));
}

template <class T>
T replaced(T /*old*/, T update) {
  return update;
}

// Unlike `combined`, this has no branch that depends on which is larger.
template <class T, bool kLarger>
T extreme(T old, T update) {
  const T chosen = kLarger ? std::max(old, update) : std::min(old, update);
  if constexpr (std::is_floating_point_v<T>) return std::isnan(update) ? update : chosen;
  return chosen;
}

// Signed integers wrap around as unsigned ones do, and elements of one size are moved alike.
ApplyUpdates updater(DType dtype, ScatterMode mode) {
  const DType bits = is_half(dtype)     ? uint16
                     : dtype == float32 ? uint32
                     : dtype == float64 ? uint64
                     : dtype == boolean ? uint8
                                        : dtype;
  return with_number(mode == ScatterMode::replace ? bits : dtype, [mode]<class T>(T) -> ApplyUpdates {
    if constexpr (!std::is_same_v<T, bool>) {
      using U = std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>, std::type_identity<T>>::type;
      if (mode == ScatterMode::add) return apply_updates<U, combined<Combine::sum, U>>;
      if (mode == ScatterMode::multiply) return apply_updates<U, combined<Combine::product, U>>;
      if (mode == ScatterMode::max) return apply_updates<T, extreme<T, true>>;
      if (mode == ScatterMode::min) return apply_updates<T, extreme<T, false>>;
      if constexpr (std::is_integral_v<T>) return apply_updates<U, replaced<U>>;
    }
    return nullptr;
  });
}

// For a result that is empty.
Kernel check_indices(const Indexing& indexing) {
  const auto count = static_cast<std::size_t>(product(indexing.index_sizes));
  const std::int64_t size = indexing.sizes[static_cast<std::size_t>(indexing.axis)];
  return {.run =
              [=, dtype = indexing.index_dtype](const KernelCall& call) {
                resolve(dtype, call.inputs[1], {reinterpret_cast<std::int64_t*>(call.workspace), count}, size);
              },
          .workspace_bytes = memory_for(product(indexing.index_sizes), sizeof(std::int64_t))};
}

}  // namespace

void refuse_index(std::int64_t index, DType dtype, std::int64_t size) {
  const std::string shown = dtype == uint64 ? message("{}", static_cast<std::uint64_t>(index)) : message("{}", index);
  fail(ErrorKind::out_of_range, "index {} is out of range for an axis of size {}", shown, size);
}

const std::int64_t* positions_of(DType index_dtype, const void* indices, std::int64_t count, std::int64_t size,
                                 std::int64_t* room) {
  const auto* const given = static_cast<const std::int64_t*>(indices);
  if (index_dtype == int64 && all_below(given, count, size)) return given;
  resolve(index_dtype, indices, {room, static_cast<std::size_t>(count)}, size);
  return room;
}

Kernel gather(const Indexing& indexing) {
  if (product(indexing.picked_sizes) == 0) return check_indices(indexing);
  const Picks picks(indexing);
  const std::int64_t bytes = picks.row_elements * static_cast<std::int64_t>(size_of(indexing.dtype));
  const CopyRows copy = row_copier(picks.rows, bytes);
  const Blocks blocks(picks.slabs * picks.picks, picking_nanoseconds(picks, indexing.dtype));
  return {.run =
              [=](const KernelCall& call) {
                const std::int64_t* const list = picks.list(call);
                call.for_each_block(blocks.count(), [&](std::int64_t block, std::byte* /*scratch*/) {
                  const std::int64_t end = blocks.end(block);
                  std::int64_t row = blocks.begin(block);
                  for (std::int64_t slab = row / picks.picks; row < end; ++slab) {
                    const std::int64_t count = std::min(end, (slab + 1) * picks.picks) - row;
                    copy(call.input<std::byte>(0) + slab * picks.rows * bytes,
                         picks.of_slab(list, slab) + (row - slab * picks.picks), count, bytes,
                         call.output<std::byte>() + row * bytes);
                    row += count;
                  }
                });
              },
          .workspace_bytes = picks.workspace_bytes(),
          .parallel = blocks.parallel()};
}

// Each task owns some rows of one slab and goes through all of that slab's picks, so no two threads share a total.
Kernel scatter(const Indexing& indexing, ScatterMode mode) {
  // Passing over another task's pick costs about as much as adding this many elements.
  constexpr std::int64_t kSkipCost = 32;
  if (product(indexing.sizes) == 0) return check_indices(indexing);
  const Picks picks(indexing);
  const bool may_be_long = mode == ScatterMode::add && indexing.dtype == float32 && picks.picks > kShortSum;
  const ApplyUpdates apply = may_be_long ? add_long_sums : updater(indexing.dtype, mode);
  const std::int64_t row_bytes = picks.row_elements * static_cast<std::int64_t>(size_of(indexing.dtype));
  const std::int64_t affordable = picks.row_elements / kSkipCost + picks.rows / std::max<std::int64_t>(picks.picks, 1);
  const auto divided = [&](std::int64_t copied_rows) {
    const double time = picking_nanoseconds(picks, indexing.dtype) +
                        streaming_nanoseconds(static_cast<double>(2 * picks.slabs * copied_rows * row_bytes));
    const std::int64_t parts = std::clamp<std::int64_t>(
        std::min(ceil_divide(Blocks::worthwhile(time), picks.slabs), affordable), 1, picks.rows);
    return std::pair(parts, Blocks(picks.slabs * parts, time));
  };
  // In place there is nothing to copy, and so less work to divide. The results do not depend on the division.
  const auto copying = divided(picks.rows);
  const auto in_place = divided(0);

  const auto run_task = [=](const KernelCall& call, const std::int64_t* list, std::int64_t parts, std::int64_t task,
                            std::byte* scratch) {
    const std::int64_t slab = task / parts;
    const std::int64_t begin = picks.rows * (task % parts) / parts;
    const std::int64_t end = picks.rows * (task % parts + 1) / parts;
    const std::int64_t first = (slab * picks.rows + begin) * row_bytes;
    if (call.inputs[0] != call.outputs[0])
      std::copy_n(call.input<std::byte>(0) + first, (end - begin) * row_bytes, call.output<std::byte>() + first);
    apply({.slab = call.output<std::byte>() + slab * picks.rows * row_bytes,
           .updates = call.input<std::byte>(2) + slab * picks.picks * row_bytes,
           .rows = picks.of_slab(list, slab),
           .picks = picks.picks,
           .width = picks.row_elements,
           .begin = begin,
           .end = end},
          scratch);
  };
  return {.run =
              [=](const KernelCall& call) {
                const std::int64_t* const list = picks.list(call);
                const auto& division = call.inputs[0] == call.outputs[0] ? in_place : copying;
                division.second.for_each_item(call, [&](std::int64_t task, std::byte* scratch) {
                  run_task(call, list, division.first, task, scratch);
                });
              },
          .workspace_bytes = picks.workspace_bytes(),
          .scratch_bytes = may_be_long ? long_sum_bytes(picks, ceil_divide(picks.rows, in_place.first)) : 0,
          .parallel = copying.second.parallel(),
          .flops = static_cast<double>(picks.slabs * picks.picks * picks.row_elements)};
}

Kernel ravel_index(DType index_dtype, std::int64_t count, const Sizes& sizes) {
  return {.run =
              [=](const KernelCall& call) {
                convert_elements(index_dtype, call.inputs[0], int64, call.workspace, count * std::ssize(sizes));
                const auto* index = reinterpret_cast<const std::int64_t*>(call.workspace);
                for (std::int64_t row = 0; row < count; ++row) {
                  std::int64_t position = 0;
                  for (const std::int64_t size : sizes)
                    position = position * size + position_of(*index++, index_dtype, size);
                  call.output<std::int64_t>()[row] = position;
                }
              },
          .workspace_bytes = memory_for(count, sizes.size() * sizeof(std::int64_t))};
}

Kernel invert_permutation(DType index_dtype, std::int64_t count, std::int64_t size) {
  const auto elements = static_cast<std::size_t>(count * size);
  return {.run =
              [=](const KernelCall& call) {
                auto* const positions = reinterpret_cast<std::int64_t*>(call.workspace);
                resolve(index_dtype, call.inputs[0], {positions, elements}, size);
                std::fill_n(call.output<std::int64_t>(), elements, -1);
                for (std::int64_t first = 0; first < count * size; first += size) {
                  for (std::int64_t i = 0; i < size; ++i) {
                    std::int64_t& inverse = call.output<std::int64_t>()[first + positions[first + i]];
                    if (inverse >= 0) fail("{} occurs twice, so this is not a permutation", positions[first + i]);
                    inverse = i;
                  }
                }
              },
          .workspace_bytes = elements * sizeof(std::int64_t)};
}

Kernel one_hot(DType index_dtype, std::int64_t count, std::int64_t depth, DType dtype) {
  const std::size_t bytes = size_of(dtype);
  const std::size_t row_bytes = static_cast<std::size_t>(depth) * bytes;
  const bool set = true;
  std::uint64_t one = 0;
  convert_elements(boolean, &set, dtype, &one, 1);
  const Blocks blocks(count, streaming_nanoseconds(static_cast<double>(count) * static_cast<double>(row_bytes)));
  return {.run =
              [=](const KernelCall& call) {
                auto* const positions = reinterpret_cast<std::int64_t*>(call.workspace);
                resolve(index_dtype, call.inputs[0], {positions, static_cast<std::size_t>(count)}, depth);
                blocks.for_each_item(call, [&](std::int64_t i, std::byte* /*scratch*/) {
                  std::byte* const row = call.output<std::byte>() + static_cast<std::size_t>(i) * row_bytes;
                  std::memset(row, 0, row_bytes);
                  std::memcpy(row + static_cast<std::size_t>(positions[i]) * bytes, &one, bytes);
                });
              },
          .workspace_bytes = memory_for(count, sizeof(std::int64_t)),
          .parallel = blocks.parallel()};
}

}  // namespace dodiff::kernels
