#include "kernels/linalg/reflections.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/sizes.hpp"

namespace dodiff::kernels {
namespace {

// So many reflections are applied together, as 1 + V T V^T for an upper triangle T.
constexpr std::int64_t kBlockWidth = 32;

// Whether to apply reflections one at a time: they are few, or their target stays in the L1 cache.
bool goes_singly(std::int64_t count, std::int64_t rows, std::int64_t columns) {
  constexpr std::int64_t kCachedElements = 4096;
  return count <= kRowGroup || rows * columns <= kCachedElements;
}

// Applies reflection k to the columns [begin, end).
void reflect_singly(const Workspace& space, const Reflections& reflections, std::int64_t k, const View& target,
                    std::int64_t begin, std::int64_t end) {
  if (reflections.scales[k] == 0 || begin >= end) return;
  const std::int64_t top = group_start(k);
  const View part = target.block(top, begin, padded(reflections.vectors.rows) - top, end - begin);
  space.loops().reflect(part, &reflections.vectors(top, k), reflections.scales[k]);
}

// The reflections from `first` on, which starts a group.
struct Block {
  Block(const Reflections& all, std::int64_t start, std::int64_t count, const View& room)
      : first(start),
        v(all.vectors.block(start, start, all.vectors.rows - start, count)),
        scales(all.scales + start),
        t(room.block(0, 0, count, count)) {}

  void make_triangle(const MatrixSlot& slot, const WorkspaceLoops& loops) const {
    multiply(slot, v, v, t, {.transpose_a = true});
    std::array<double, kBlockWidth> overlaps{};
    for (std::int64_t i = 0; i < t.columns; ++i) {
      for (std::int64_t j = 0; j < i; ++j) overlaps[j] = -scales[i] * t(j, i);
      std::fill_n(t.column(i), padded(t.rows), 0.0);
      loops.add_product(t.block(0, 0, padded(i), i), overlaps.data(), t.column(i));
      t(i, i) = -scales[i];
    }
  }

  // Multiplies the columns [begin, end) of the target, and overwrites those of `room`, which has two blocks' rows.
  void reflect(const MatrixSlot& slot, const View& target, std::int64_t begin, std::int64_t end, const View& room,
               bool transpose) const {
    if (begin >= end) return;
    const View part = target.block(first, begin, v.rows, end - begin);
    const View overlaps = room.block(0, begin, v.columns, end - begin);
    const View factors = room.block(room.rows / 2, begin, v.columns, end - begin);
    multiply(slot, v, part, overlaps, {.transpose_a = true});
    multiply(slot, t, overlaps, factors, {.transpose_a = transpose});
    multiply(slot, v, factors, part, {.accumulate = true});
  }

  std::int64_t first;
  View v;
  const double* scales;
  View t;
};

std::int64_t block_rows(std::int64_t count) { return padded(std::min(count, kBlockWidth)); }

// Makes the reflections of the columns [begin, end), and applies them to those columns alone. It takes a block at a
// time, and halves each block in turn, so that nearly all the work on tall columns is in products too.
void triangularize_columns(const Workspace& space, const View& a, const View& r, double* scales, std::int64_t begin,
                           std::int64_t end) {
  const std::int64_t rank = std::min(a.rows, a.columns);
  const Reflections reflections{a, scales};
  while (begin < rank && !goes_singly(std::min(end, rank) - begin, a.rows - begin, end - begin)) {
    const std::int64_t middle = begin + (end - begin > kBlockWidth ? kBlockWidth : padded((end - begin) / 2));
    triangularize_columns(space, a, r, scales, begin, middle);
    Workspace own = space;
    const std::int64_t count = std::min(middle, rank) - begin;
    const Block block(reflections, begin, count, own.matrix(count, count));
    block.make_triangle(space.slot(), space.loops());
    const View room = own.matrix(2 * block_rows(count), end);
    const std::int64_t width = end - middle;
    const std::int64_t parts = space.slot().product_parts(width, 4 * static_cast<double>(a.rows * count * width));
    space.slot().in_parts(parts, [&](std::int64_t part, const MatrixSlot& slot) {
      block.reflect(slot, a, middle + (width * part / parts), middle + (width * (part + 1) / parts), room, true);
    });
    begin = middle;
  }
  for (std::int64_t k = begin; k < std::min(end, rank); ++k) {
    std::copy_n(a.column(k), k, r.column(k));
    const Reflection reflection = make_reflection(space, a, k, k);
    scales[k] = reflection.scale;
    r(k, k) = reflection.length;
    reflect_singly(space, reflections, k, a, k + 1, end);
  }
}

}  // namespace

Reflection make_reflection(const Workspace& space, const View& a, std::int64_t column, std::int64_t first) {
  // Terms of a smaller sum of squares may have underflowed, and the elements are far below the matrix's rounding.
  constexpr double kLeastSquares = 1e-290;
  double* v = a.column(column);
  const double head = v[first];
  std::fill(v + std::max<std::int64_t>(first - kBlockWidth, 0), v + first + 1, 0.0);
  Reflection reflection{.scale = 0, .length = head, .factor = 0};
  if (first + 1 == a.rows) {
    v[first] = 1;
    return reflection;
  }
  const View tail = lower_rows(a, group_start(first), column, 1);
  const double squares = space.loops().dot(tail.data, tail.data, tail.rows);
  if (squares > kLeastSquares || std::isnan(squares)) {
    const double norm = std::sqrt((head * head) + squares);
    const double length = head >= 0 ? -norm : norm;
    reflection = {.scale = (length - head) / length, .length = length, .factor = 1 / (head - length)};
  }
  space.loops().scale(tail, reflection.factor);
  v[first] = 1;
  return reflection;
}

void apply(Workspace space, const Reflections& reflections, const View& target, bool is_identity) {
  const std::int64_t count = reflections.vectors.columns;
  const std::int64_t rows = reflections.vectors.rows;
  const std::int64_t columns = target.columns;
  if (goes_singly(count, rows, columns)) {
    for (std::int64_t k = count - 1; k >= 0; --k)
      reflect_singly(space, reflections, k, target, is_identity ? k : 0, columns);
    return;
  }
  const View triangles = space.matrix(block_rows(count), count);
  const View room = space.matrix(2 * block_rows(count), columns);
  const std::int64_t blocks = ceil_divide(count, kBlockWidth);
  const auto block = [&](std::int64_t index) {
    const std::int64_t first = index * kBlockWidth;
    return Block(reflections, first, std::min(kBlockWidth, count - first), triangles.block(0, first, 0, 0));
  };
  space.slot().in_parts(
      blocks, [&](std::int64_t index, const MatrixSlot& slot) { block(index).make_triangle(slot, space.loops()); });
  // A part's columns stay in its cache through all the blocks.
  const std::int64_t parts = space.slot().product_parts(columns, 2 * static_cast<double>(rows * count * columns));
  space.slot().in_parts(parts, [&](std::int64_t part, const MatrixSlot& slot) {
    for (std::int64_t index = blocks - 1; index >= 0; --index) {
      const std::int64_t begin = std::max(columns * part / parts, is_identity ? index * kBlockWidth : 0);
      block(index).reflect(slot, target, begin, columns * (part + 1) / parts, room, false);
    }
  });
}

Reflections triangularize(Workspace& space, const View& a, const View& r) {
  const std::int64_t rank = std::min(a.rows, a.columns);
  double* scales = space.array(rank);
  triangularize_columns(space, a, r, scales, 0, a.columns);
  for (std::int64_t j = rank; j < a.columns; ++j) std::copy_n(a.column(j), rank, r.column(j));
  return {.vectors = a.block(0, 0, a.rows, rank), .scales = scales};
}

std::int64_t reflections_memory(std::int64_t count, std::int64_t columns) {
  if (count <= kRowGroup) return Workspace::memory(count);
  return Workspace::memory(count) + Workspace::memory(block_rows(count), count) +
         Workspace::memory(2 * block_rows(count), columns);
}

}  // namespace dodiff::kernels
