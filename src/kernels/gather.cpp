#include "kernels/gather.hpp"

#include <algorithm>
#include <cstring>
#include <span>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "kernels/blocks.hpp"

namespace dodiff::kernels {
namespace {

// Writes the indices as positions in [0, size).
void resolve(DType dtype, const void* indices, std::span<std::int64_t> positions, std::int64_t size) {
  convert_elements(dtype, indices, int64, positions.data(), std::ssize(positions));
  for (std::int64_t& position : positions) {
    if (position < 0 && dtype == uint64) {
      fail("index {} is out of range for an axis of size {}", static_cast<std::uint64_t>(position), size);
    }
    if (position < -size || position >= size) fail("index {} is out of range for an axis of size {}", position, size);
    position += position < 0 ? size : 0;
  }
}

// Both kinds of indexing as one: x is [slabs, rows, row_elements], and `picks` rows are picked from each slab. Where
// indices pick elements, there is one slab and each element is a row.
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
    rows = product(indexing.sizes);
    picks = product(indexing.picked_sizes);
    const std::size_t rank = indexing.sizes.size();
    picked_sizes_ = indexing.picked_sizes;
    index_strides_ = broadcast_strides(indexing.index_sizes, row_major_strides(indexing.index_sizes), rank);
    strides_ = broadcast_strides(indexing.sizes, row_major_strides(indexing.sizes), rank);
    strides_[static_cast<std::size_t>(indexing.axis)] = 0;
    axis_stride_ = around.inner;
  }

  std::size_t workspace_bytes() const {
    return aligned(static_cast<std::size_t>(indices_ + (picked_sizes_.empty() ? 0 : picks)) * sizeof(std::int64_t));
  }

  // Lists the rows to pick, in the workspace.
  const std::int64_t* list(const KernelCall& call) const {
    auto* const positions = reinterpret_cast<std::int64_t*>(call.workspace);
    resolve(index_dtype_, call.inputs[1], {positions, static_cast<std::size_t>(indices_)}, axis_size_);
    if (picked_sizes_.empty()) return positions;
    list_elements(0, positions, 0, positions + indices_);
    return positions + indices_;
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

CopyRows row_copier(std::int64_t bytes) {
  switch (bytes) {
    case 1: return copy_rows<1>;
    case 2: return copy_rows<2>;
    case 4: return copy_rows<4>;
    case 8: return copy_rows<8>;
    case 16: return copy_rows<16>;
    default: return copy_rows<0>;
  }
}

// A rough time to move so many picked rows.
double picking_nanoseconds(const Picks& picks, DType dtype) {
  const double row_bytes = static_cast<double>(picks.row_elements) * static_cast<double>(size_of(dtype));
  return static_cast<double>(picks.slabs) * static_cast<double>(picks.picks) *
         (1 + streaming_nanoseconds(2 * row_bytes));
}

// Each task owns some rows of one slab and goes through all of that slab's picks, so no two threads share a sum.
// Sum is T itself, or a wider type whose totals are kept in the workspace.
template <class T, class Sum = T>
Kernel scatter_rows(const Picks& picks) {
  constexpr bool kWidened = !std::is_same_v<T, Sum>;
  // Passing over another task's pick costs about as much as adding this many elements.
  constexpr std::int64_t kSkipCost = 64;
  const std::int64_t elements = picks.slabs * picks.rows * picks.row_elements;
  const double time =
      picking_nanoseconds(picks, dtype_of<T>) + streaming_nanoseconds(2.0 * sizeof(T) * static_cast<double>(elements));
  const std::int64_t affordable = picks.row_elements / kSkipCost + picks.rows / std::max<std::int64_t>(picks.picks, 1);
  const std::int64_t parts =
      std::clamp<std::int64_t>(std::min(ceil_divide(Blocks::worthwhile(time), picks.slabs), affordable), 1, picks.rows);
  const Blocks blocks(picks.slabs * parts, time);

  const auto run_task = [=](const KernelCall& call, const std::int64_t* list, std::int64_t task) {
    const std::int64_t slab = task / parts;
    const std::int64_t width = picks.row_elements;
    const std::int64_t begin = picks.rows * (task % parts) / parts;
    const std::int64_t end = picks.rows * (task % parts + 1) / parts;
    const std::int64_t first = slab * picks.rows * width;
    Sum* const sums =
        (kWidened ? reinterpret_cast<Sum*>(call.workspace + picks.workspace_bytes()) : call.output<Sum>()) + first;
    std::copy_n(call.input<T>(0) + first + begin * width, (end - begin) * width, sums + begin * width);
    const std::int64_t* const rows = picks.of_slab(list, slab);
    const T* update = call.input<T>(2) + slab * picks.picks * width;
    for (std::int64_t pick = 0; pick < picks.picks; ++pick, update += width) {
      if (rows[pick] < begin || rows[pick] >= end) continue;
      Sum* const row = sums + rows[pick] * width;
#pragma omp simd
      for (std::int64_t i = 0; i < width; ++i) row[i] = static_cast<Sum>(row[i] + update[i]);
    }
    if constexpr (kWidened) {
      std::transform(sums + begin * width, sums + end * width, call.output<T>() + first + begin * width,
                     convert<T, Sum>);
    }
  };
  return {
      .run =
          [=](const KernelCall& call) {
            const std::int64_t* const list = picks.list(call);
            call.for_each_block(blocks.count(), [&](std::int64_t block, std::byte* /*scratch*/) {
              for (std::int64_t task = blocks.begin(block); task < blocks.end(block); ++task) {
                run_task(call, list, task);
              }
            });
          },
      .workspace_bytes = picks.workspace_bytes() + (kWidened ? static_cast<std::size_t>(elements) * sizeof(Sum) : 0),
      .parallel = blocks.parallel(),
      .flops = static_cast<double>(picks.slabs * picks.picks * picks.row_elements)};
}

}  // namespace

Kernel gather(const Indexing& indexing) {
  const Picks picks(indexing);
  const std::int64_t bytes = picks.row_elements * static_cast<std::int64_t>(size_of(indexing.dtype));
  const CopyRows copy = row_copier(bytes);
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

Kernel scatter_add(const Indexing& indexing) {
  const Picks picks(indexing);
  if (indexing.dtype == float64) return scatter_rows<double>(picks);
  if (indexing.dtype == float32) {
    // So many picks can make sums that are too long for float32 to keep accurate.
    constexpr std::int64_t kManyPicks = 4096;
    const bool long_sums = picks.picks > kManyPicks && picks.picks > picks.rows;
    return long_sums ? scatter_rows<float, double>(picks) : scatter_rows<float>(picks);
  }
  // Signed integers wrap around as unsigned ones do.
  switch (size_of(indexing.dtype)) {
    case 1: return scatter_rows<std::uint8_t>(picks);
    case 2: return scatter_rows<std::uint16_t>(picks);
    case 4: return scatter_rows<std::uint32_t>(picks);
    default: return scatter_rows<std::uint64_t>(picks);
  }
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
                call.for_each_block(blocks.count(), [&](std::int64_t block, std::byte* /*scratch*/) {
                  const std::int64_t end = blocks.end(block);
                  for (std::int64_t i = blocks.begin(block); i < end; ++i) {
                    std::byte* const row = call.output<std::byte>() + static_cast<std::size_t>(i) * row_bytes;
                    std::memset(row, 0, row_bytes);
                    std::memcpy(row + static_cast<std::size_t>(positions[i]) * bytes, &one, bytes);
                  }
                });
              },
          .workspace_bytes = static_cast<std::size_t>(count) * sizeof(std::int64_t),
          .parallel = blocks.parallel()};
}

}  // namespace dodiff::kernels
