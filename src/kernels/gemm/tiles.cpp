#include "kernels/gemm/tiles.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "base/sizes.hpp"
#include "dodiff/compiler.h"
#include "kernels/common/lookahead.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/tiles.cpp"
#include <hwy/foreach_target.h>

#include "kernels/common/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

// A tile's sums, a row of b and an element of a fill the registers. Narrow tiles are taller, so that eight
// independent sums hide the latency of FMA; past eight rows their pointers would spill.
constexpr int kPanelVectors = kVectorRegisters / 8;
constexpr int tile_rows(int vectors) { return vectors == kPanelVectors ? 6 : 8; }
// For the same reason, a tile of one or two rows spans several panels.
constexpr int kLeastSums = 8;

template <class T>
constexpr std::int64_t kPanelColumns = kPanelVectors * kLanes<T>;

// `down` by `across` tiles of one size. The last vector of each row has `last_lanes` lanes.
struct TileGrid {
  std::int64_t row;
  std::int64_t down;
  std::int64_t panel;
  std::int64_t across;
  std::int64_t last_lanes;
};

template <class T>
HWY_NOINLINE void write_partial(const T* sums, std::int64_t rows, T* c, const std::int64_t* c_rows, std::int64_t lanes,
                                bool accumulate) {
  for (std::int64_t i = 0; i < rows; ++i) {
    Vector<T> sum = load(sums + i * kLanes<T>);
    if (accumulate) sum = hn::Add(sum, load_first(c + c_rows[i], lanes));
    store_first(sum, c + c_rows[i], lanes);
  }
}

template <class T, int kRows, int kVectors>
HWY_INLINE void write_tile(Vector<T> (&sums)[kRows][kVectors], T* c, const std::int64_t* c_rows,
                           std::int64_t last_lanes, bool accumulate) {
  const auto write = [&]<int kCount>(std::integral_constant<int, kCount>) HWY_ATTR DODIFF_INLINE_LAMBDA {
    if (accumulate) {
      DODIFF_UNROLL(32)
      for (int n = 0; n < kRows * kCount; ++n) {
        Vector<T>& sum = sums[n / kCount][n % kCount];
        sum = hn::Add(sum, load(c + c_rows[n / kCount] + n % kCount * kLanes<T>));
      }
    }
    DODIFF_UNROLL(8)
    for (int i = 0; i < kRows; ++i) {
      T* row = c + c_rows[i];
      DODIFF_UNROLL(8)
      for (int v = 0; v < kCount; ++v) store(sums[i][v], row + v * kLanes<T>);
    }
  };
  if (last_lanes == kLanes<T>) return write(std::integral_constant<int, kVectors>());
  if constexpr (kVectors > 1) write(std::integral_constant<int, kVectors - 1>());
  T partial[kRows * kLanes<T>];
  DODIFF_UNROLL(8)
  for (int i = 0; i < kRows; ++i) store(sums[i][kVectors - 1], partial + i * kLanes<T>);
  write_partial(partial, kRows, c + (kVectors - 1) * kLanes<T>, c_rows, last_lanes, accumulate);
}

template <bool kPairs, class V>
HWY_INLINE V multiply_add(V left, V right, V sum) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (kPairs) {
    // Highway has no target for AVX512-BF16.
    auto result = sum.raw;
    DODIFF_X86_ACCUMULATE("vdpbf16ps", result, left.raw, right.raw);
    return {result};
  }
#endif
  return hn::MulAdd(left, right, sum);
}

// Adds one term to each sum of the register tile.
template <class T, bool kPairs, int kRows, int kVectors>
HWY_INLINE void add_term(Vector<T> (&sums)[kRows][kVectors], const T* const (&a)[kRows], std::int64_t offset,
                         const T* b, std::int64_t panel_stride) {
  Vector<T> row[kVectors];
  DODIFF_UNROLL(8)
  for (int v = 0; v < kVectors; ++v)
    row[v] = load(b + v / kPanelVectors * panel_stride + v % kPanelVectors * kLanes<T>);
  DODIFF_UNROLL(8)
  for (int i = 0; i < kRows; ++i) {
    const Vector<T> element = splat(a[i][offset]);
    DODIFF_UNROLL(8)
    for (int v = 0; v < kVectors; ++v) sums[i][v] = multiply_add<kPairs>(element, row[v], sums[i][v]);
  }
}

template <class T, bool kPairs, int kRows, int kVectors>
HWY_INLINE void sum_tile(Vector<T> (&sums)[kRows][kVectors], const T* const (&a)[kRows], const TileProduct<T>& product,
                         const T* b) {
  if (product.sizes.depth <= 0) DODIFF_UNREACHABLE();
  DODIFF_UNROLL(32)
  for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(Tag<T>());
  const std::int64_t* depth = product.a_depths;
  const std::int64_t* const last = depth + product.sizes.depth;
  const auto [panels, row_stride, panel_stride] = product.b;
  // Other tiles are busy enough with their own loads.
  if constexpr (kVectors == kPanelVectors && kRows >= 4) {
    // Narrower vectors make a term half as long, so they fetch a line with every other one.
    constexpr int kTerms = kPanelVectors == 4 ? 1 : 2;
    while (last - depth >= kTerms) {
      auto [address, step, count] = product.lookahead->take((last - depth) / kTerms);
      if (count == 0) break;
      for (const std::int64_t* end = depth + count * kTerms; depth != end; address += step) {
        DODIFF_UNROLL(2)
        for (int term = 0; term < kTerms; ++term, ++depth, b += row_stride)
          add_term<T, kPairs>(sums, a, *depth, b, panel_stride);
        DODIFF_PREFETCH_TO_L2(reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
      }
    }
  }
  for (; depth != last; ++depth, b += row_stride) add_term<T, kPairs>(sums, a, *depth, b, panel_stride);
}

template <class T, bool kPairs, int kRows, int kVectors>
void run_tiles(const TileProduct<T>& product, const TileGrid& grid) {
  constexpr std::int64_t kPanels = ceil_divide(kVectors, kPanelVectors);
  for (std::int64_t row = grid.row; row < grid.row + grid.down * kRows; row += kRows) {
    const T* a[kRows];
    DODIFF_UNROLL(8)
    for (int i = 0; i < kRows; ++i) a[i] = product.a + product.a_rows[row + i];
    for (std::int64_t panel = grid.panel; panel < grid.panel + grid.across * kPanels; panel += kPanels) {
      Vector<T> sums[kRows][kVectors];
      sum_tile<T, kPairs>(sums, a, product, product.b.data + panel * product.b.panel_stride);
      write_tile<T>(sums, product.c + panel * kPanelColumns<T>, product.c_rows + row, grid.last_lanes,
                    product.accumulate);
    }
  }
}

template <class T>
using RunTiles = void (*)(const TileProduct<T>&, const TileGrid&);

template <class T, bool kPairs, int kVectors, int... kRows>
constexpr std::array<RunTiles<T>, 8> tiles_by_rows(std::integer_sequence<int, kRows...> /*rows*/) {
  return {run_tiles<T, kPairs, kRows + 1, kVectors>...};
}

// Runs tiles of nearly equal heights down all the rows, since a very short one would be slow.
template <class T, bool kPairs, int kVectors = kPanelVectors>
void run_columns(const TileProduct<T>& product, std::int64_t vectors, TileGrid grid) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return run_columns<T, kPairs, kVectors - 1>(product, vectors, grid);
  }
  constexpr int kTallest = tile_rows(kVectors);
  static constexpr auto kTiles = tiles_by_rows<T, kPairs, kVectors>(std::make_integer_sequence<int, kTallest>());
  const std::int64_t tiles = ceil_divide(product.sizes.rows, kTallest);
  std::int64_t height = kTallest;
  while ((height - 1) * tiles >= product.sizes.rows) --height;
  grid.down = product.sizes.rows - (height - 1) * tiles;
  kTiles[height - 1](product, grid);
  if (grid.down == tiles) return;
  grid.row = grid.down * height;
  grid.down = tiles - grid.down;
  kTiles[height - 2](product, grid);
}

// Runs as many tiles of kVectors as fit from `panel` on, and returns the next panel.
template <class T, bool kPairs, int kRows, int kVectors>
std::int64_t run_flat(const TileProduct<T>& product, std::int64_t panel) {
  constexpr std::int64_t kPanels = kVectors / kPanelVectors;
  const std::int64_t across = (product.sizes.columns / kPanelColumns<T> - panel) / kPanels;
  if (across > 0) run_tiles<T, kPairs, kRows, kVectors>(product, {0, 1, panel, across, kLanes<T>});
  return panel + across * kPanels;
}

template <class T, bool kPairs>
void multiply(const TileProduct<T>& product) {
  std::int64_t panel = 0;
  if (product.sizes.rows == 1)
    panel = run_flat<T, kPairs, 1, kLeastSums / 2>(product, run_flat<T, kPairs, 1, kLeastSums>(product, 0));
  if (product.sizes.rows == 2) panel = run_flat<T, kPairs, 2, kLeastSums / 2>(product, 0);
  const std::int64_t whole = product.sizes.columns / kPanelColumns<T>;
  if (panel < whole) run_columns<T, kPairs>(product, kPanelVectors, {0, 0, panel, whole - panel, kLanes<T>});
  const std::int64_t rest = product.sizes.columns % kPanelColumns<T>;
  if (rest > 0)
    run_columns<T, kPairs>(product, ceil_divide(rest, kLanes<T>), {0, 0, whole, 1, (rest - 1) % kLanes<T> + 1});
}

// The rows of an operand are too short for the processor to prefetch, so packing asks for this many in advance.
constexpr std::int64_t kRowsAhead = 8;

template <class T>
void pack(const Matrix<const T>& source, std::int64_t rows, std::int64_t columns, const Panels<T>& target) {
  const Panels<T> panels = target;
  const std::int64_t step = source.columns.stride;
  // A narrow last layer has so little in each row that the loop below would be all overhead.
  if (step == 1 && columns <= kLanes<T> && source.strided()) {
    const T* from = source.data;
    const std::int64_t stride = source.rows.stride;
    for (std::int64_t row = 0; row < rows; ++row)
      store(load_first(from + row * stride, columns), panels.data + row * panels.row_stride);
    return;
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    const T* from = source.data + source.rows[row];
    T* to = panels.data + row * panels.row_stride;
    std::int64_t left = columns;
    if (step == 1) {
      if (row + kRowsAhead < rows) {
        const T* later = source.data + source.rows[row + kRowsAhead];
        for (std::int64_t j = 0; j < columns; j += kAlignment / sizeof(T)) DODIFF_PREFETCH(later + j);
      }
      for (; left >= kPanelColumns<T>; left -= kPanelColumns<T>, from += kPanelColumns<T>, to += panels.panel_stride) {
        DODIFF_UNROLL(4)
        for (int v = 0; v < kPanelVectors; ++v) store(load(from + v * kLanes<T>), to + v * kLanes<T>);
      }
      for (std::int64_t j = 0; j < left; j += kLanes<T>) {
        store(load_first(from + j, std::min(kLanes<T>, left - j)), to + j);
      }
      continue;
    }
    for (; left > 0; left -= kPanelColumns<T>, to += panels.panel_stride) {
      const std::int64_t count = std::min(left, kPanelColumns<T>);
      store(hn::Zero(Tag<T>()), to + (count - 1) / kLanes<T> * kLanes<T>);
      DODIFF_UNROLL(4)
      for (std::int64_t j = 0; j < count; ++j, from += step) to[j] = *from;
    }
  }
}

template <class T>
void pack_left(const T* source, std::int64_t stride, std::int64_t rows, std::int64_t depth, T* target) {
  const std::int64_t whole = rows / kStripRows * kStripRows;
  for (std::int64_t k = 0; k < depth; ++k, source += stride, target += kStripRows) {
    const T* ahead = source + (k + kRowsAhead < depth ? kRowsAhead * stride : 0);
    for (std::int64_t i = 0; i < rows; i += kAlignment / sizeof(T)) DODIFF_PREFETCH(ahead + i);
    for (std::int64_t i = 0; i < whole; i += kStripRows)
      std::memcpy(target + i * depth, source + i, kStripRows * sizeof(T));
    for (std::int64_t i = whole; i < rows; ++i) target[whole * depth + i - whole] = source[i];
  }
}

constexpr int kDotRows = 4;

template <class T>
HWY_INLINE void add_dots(const T* const (&a)[kDotRows], const T* b, std::int64_t begin, std::int64_t end,
                         T (&totals)[kDotRows]) {
  Vector<T> even[kDotRows];
  Vector<T> odd[kDotRows];
  DODIFF_UNROLL(4)
  for (int i = 0; i < kDotRows; ++i) even[i] = odd[i] = hn::Zero(Tag<T>());
  std::int64_t k = begin;
  for (; k + 2 * kLanes<T> <= end; k += 2 * kLanes<T>) {
    DODIFF_UNROLL(4)
    for (int i = 0; i < kDotRows; ++i) {
      even[i] = hn::MulAdd(load(a[i] + k), load(b + k), even[i]);
      odd[i] = hn::MulAdd(load(a[i] + k + kLanes<T>), load(b + k + kLanes<T>), odd[i]);
    }
  }
  for (; k < end; k += kLanes<T>) {
    const std::int64_t lanes = std::min(kLanes<T>, end - k);
    const Vector<T> right = load_first(b + k, lanes);
    DODIFF_UNROLL(4)
    for (int i = 0; i < kDotRows; ++i) even[i] = hn::MulAdd(load_first(a[i] + k, lanes), right, even[i]);
  }
  DODIFF_UNROLL(4)
  for (int i = 0; i < kDotRows; ++i) totals[i] += sum_of_lanes<T>(hn::Add(even[i], odd[i]));
}

template <class T>
void dots(const GemmSizes& sizes, const Matrix<const T>& a, const Matrix<const T>& b, const Matrix<T>& c,
          bool accumulate) {
  // Short runs keep a long sum accurate.
  constexpr std::int64_t kRun = 512 * kLanes<T>;
  for (std::int64_t row = 0; row < sizes.rows; row += kDotRows) {
    const std::int64_t count = std::min<std::int64_t>(kDotRows, sizes.rows - row);
    const T* rows[kDotRows];
    DODIFF_UNROLL(4)
    for (int i = 0; i < kDotRows; ++i) rows[i] = a.data + (i < count ? row + i : row) * a.rows.stride;
    for (std::int64_t column = 0; column < sizes.columns; ++column) {
      T totals[kDotRows] = {};
      for (std::int64_t k = 0; k < sizes.depth; k += kRun) {
        add_dots(rows, b.data + column * b.columns.stride, k, std::min(sizes.depth, k + kRun), totals);
      }
      T* target = c.data + row * c.rows.stride + column * c.columns.stride;
      DODIFF_UNROLL(4)
      for (int i = 0; i < kDotRows; ++i, target += c.rows.stride) {
        if (i < count) *target = accumulate ? *target + totals[i] : totals[i];
      }
    }
  }
}

template <class T>
void add_parts(const T* parts, std::int64_t part_count, std::int64_t part_stride, T* target, std::int64_t count) {
  std::int64_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) {
    Vector<T> sum = load(parts + i);
    for (std::int64_t part = 1; part < part_count; ++part) sum = hn::Add(sum, load(parts + part * part_stride + i));
    store(sum, target + i);
  }
  for (; i < count; ++i) {
    T sum = parts[i];
    for (std::int64_t part = 1; part < part_count; ++part) sum += parts[part * part_stride + i];
    target[i] = sum;
  }
}

template <class T>
constexpr decltype(TileRoutines<T>::multiply_pairs) pair_routine() {
  if constexpr (HWY_TARGET == HWY_AVX3 && sizeof(T) == 4) return multiply<T, true>;
  return nullptr;
}

template <class T>
constexpr TileRoutines<T> kRoutines{kLanes<T>,    kPanelColumns<T>, multiply<T, false>, pack<T>,
                                    pack_left<T>, dots<T>,          add_parts<T>,       pair_routine<T>()};

const TileRoutines<float>* float_routines() { return &kRoutines<float>; }
const TileRoutines<double>* double_routines() { return &kRoutines<double>; }

}  // namespace
}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {

HWY_EXPORT(float_routines);
HWY_EXPORT(double_routines);

const TileRoutines<float>& tile_routines(float /*type*/) { return *HWY_DYNAMIC_DISPATCH(float_routines)(); }

const TileRoutines<double>& tile_routines(double /*type*/) { return *HWY_DYNAMIC_DISPATCH(double_routines)(); }

}  // namespace dodiff::kernels
#endif
