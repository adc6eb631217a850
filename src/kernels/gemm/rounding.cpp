#include "kernels/gemm/rounding.hpp"

#include <algorithm>
#include <array>

#include "dodiff/compiler.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/rounding.cpp"
#include <hwy/foreach_target.h>

#include "kernels/common/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

using Floats = Vector<float>;
constexpr std::int64_t kFloats = kLanes<float>;
constexpr std::uint32_t kUpperHalf = 0xffff0000;

HWY_INLINE Floats load_up_to(const float* source, std::int64_t count) {
  return count >= kFloats ? load(source) : load_first(source, count);
}

// One term in a word: the float32 that equals the nearest bfloat16.
struct Singles {
  static constexpr std::int64_t kTerms = 1;

  static HWY_INLINE Floats rounded(Floats value) {
    const Vector<std::uint32_t> bits = hn::BitCast(Tag<std::uint32_t>(), value);
    const Vector<std::uint32_t> to_even = hn::And(hn::ShiftRight<16>(bits), splat<std::uint32_t>(1));
    const Vector<std::uint32_t> raised = hn::Add(hn::Add(bits, splat<std::uint32_t>(0x7fff)), to_even);
    return hn::IfThenElse(hn::Eq(value, value), hn::BitCast(Tag<float>(), hn::And(raised, splat(kUpperHalf))), value);
  }

  // Writes a vector of words, from up to that many adjacent terms, at a term of the row `words`.
  static HWY_INLINE void write_along(const float* source, std::int64_t count, float* words, std::int64_t term) {
    store(rounded(load_up_to(source, count)), words + term);
  }
  static HWY_INLINE Floats across(Floats first, Floats /*second*/) { return rounded(first); }
};

#if HWY_TARGET == HWY_AVX3
// Two terms in a word, for AVX512-BF16. Highway has no target for it, so its instructions are written out.
struct Pairs {
  static constexpr std::int64_t kTerms = 2;

  static HWY_INLINE __m512i narrowed(Floats lower, Floats upper) {
    __m512i result;
    DODIFF_X86_COMPUTE("vcvtne2ps2bf16", result, upper.raw, lower.raw);
    return result;
  }

  static HWY_INLINE void write_along(const float* source, std::int64_t count, float* words, std::int64_t term) {
    const Floats upper = count > kFloats ? load_up_to(source + kFloats, count - kFloats) : hn::Zero(Tag<float>());
    _mm512_storeu_si512(reinterpret_cast<std::uint16_t*>(words) + term, narrowed(load_up_to(source, count), upper));
  }
  static HWY_INLINE Floats across(Floats first, Floats second) {
    // Word j takes the halves j and 16 + j.
    const __m512i order =
        _mm512_set_epi32(0x1f000f, 0x1e000e, 0x1d000d, 0x1c000c, 0x1b000b, 0x1a000a, 0x190009, 0x180008, 0x170007,
                         0x160006, 0x150005, 0x140004, 0x130003, 0x120002, 0x110001, 0x100000);
    return {_mm512_castsi512_ps(_mm512_permutexvar_epi16(order, narrowed(first, second)))};
  }
};
#endif

// Columns that are adjacent both in the source and in the target.
struct Stretch {
  std::int64_t source;
  std::int64_t target;
  std::int64_t count;
};

// How many columns, from `first` on and up to `most`, are adjacent.
std::int64_t count_adjacent(const Spacing& columns, std::int64_t first, std::int64_t most) {
  if (columns.offsets == nullptr) return columns.stride == 1 ? most : 1;
  std::int64_t count = 1;
  while (count < most && columns.offsets[first + count] == columns.offsets[first] + count) ++count;
  return count;
}

// A stretch may write zeros past its end, which the next one replaces.
template <class Words>
void round_along(const Matrix<const float>& source, std::int64_t rows, std::int64_t depth, float* target,
                 std::int64_t stride) {
  constexpr std::int64_t kStep = kFloats * Words::kTerms;
  for (std::int64_t i = 0; depth % Words::kTerms != 0 && i < rows; ++i) target[i * stride + depth / Words::kTerms] = 0;
  std::array<Stretch, kMostRoundedTerms> stretches;
  Stretch* end = stretches.data();
  for (std::int64_t k = 0; k < depth; k += end++->count)
    *end = {source.columns[k], k, count_adjacent(source.columns, k, depth - k)};
  for (std::int64_t i = 0; i < rows; ++i, target += stride) {
    const float* row = source.data + source.rows[i];
    for (const Stretch* stretch = stretches.data(); stretch != end; ++stretch) {
      const auto [offset, term, count] = *stretch;
      std::int64_t k = 0;
      for (; k + kStep <= count; k += kStep) Words::write_along(row + offset + k, kStep, target, term + k);
      if (k < count) Words::write_along(row + offset + k, count - k, target, term + k);
    }
  }
}

// The source is read a row at a time, since its rows may be so far apart that they crowd into a few sets of the cache.
template <class Words>
void round_across(const Matrix<const float>& source, std::int64_t depth, std::int64_t columns,
                  const Panels<float>& target, std::int64_t width) {
  constexpr std::int64_t kVectorsAhead = 64;
  const std::int64_t row_stride = target.row_stride;
  std::array<Stretch, kMostScatteredColumns> stretches;
  for (std::int64_t j = 0, panel = 0, place = 0; j < columns;) {
    Stretch* end = stretches.data();
    for (; j < columns && end != stretches.data() + stretches.size(); j += end++->count) {
      *end = {source.columns[j], panel * target.panel_stride + place,
              count_adjacent(source.columns, j, std::min({kFloats, width - place, columns - j}))};
      place += end->count;
      if (place < width) continue;
      place = 0;
      ++panel;
    }
    float* words = target.data;
    const std::int64_t rows_ahead = std::max<std::int64_t>(2, kVectorsAhead / (end - stretches.data()));
    for (std::int64_t k = 0; k < depth; k += Words::kTerms, words += row_stride) {
      const float* first = source.data + source.rows[k];
      const float* second = Words::kTerms == 2 && k + 1 < depth ? source.data + source.rows[k + 1] : nullptr;
      const std::int64_t ahead = k + rows_ahead + 1 < depth ? k + rows_ahead : k;
      const float* later = source.data + source.rows[ahead];
      const float* last = source.data + source.rows[std::min(ahead + 1, depth - 1)];
      for (const Stretch* stretch = stretches.data(); stretch != end; ++stretch) {
        DODIFF_PREFETCH(later + stretch->source);
        if (Words::kTerms == 2) DODIFF_PREFETCH(last + stretch->source);
        const auto read = [stretch](const float* row) HWY_ATTR {
          return HWY_TARGET == HWY_AVX3 ? load_first(row + stretch->source, stretch->count)
                                        : load_up_to(row + stretch->source, stretch->count);
        };
        store(Words::across(read(first), second != nullptr ? read(second) : hn::Zero(Tag<float>())),
              words + stretch->target);
      }
    }
  }
}

template <class Words>
RoundingRoutines<float> routines_of(void (*multiply)(const TileProduct<float>&)) {
  return {Words::kTerms, multiply, round_along<Words>, round_across<Words>};
}

const RoundingRoutines<float>* chosen_rounding() {
  static const RoundingRoutines<float> routines = []() HWY_ATTR {
    const TileRoutines<float>& tiles = tile_routines(float{});
#if HWY_TARGET == HWY_AVX3
    // Intel's processors take four times as long for vdpbf16ps as for a float32 multiply-add, so they would lose.
    if (DODIFF_CPU_SUPPORTS("avx512bf16") && DODIFF_CPU_IS("amd")) return routines_of<Pairs>(tiles.multiply_pairs);
#endif
    return routines_of<Singles>(tiles.multiply);
  }();
  return &routines;
}

}  // namespace
}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {

HWY_EXPORT(chosen_rounding);

const RoundingRoutines<float>& rounding_routines() { return *HWY_DYNAMIC_DISPATCH(chosen_rounding)(); }

}  // namespace dodiff::kernels
#endif
