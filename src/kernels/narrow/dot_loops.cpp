#include "kernels/narrow/dot_loops.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "dodiff/compiler.h"
#include "kernels/narrow/byte_loops.hpp"
#include "kernels/narrow/row_loops.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/narrow/dot_loops.cpp"
#include <hwy/foreach_target.h>

#include "kernels/narrow/codes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

// How far the prefetches run ahead of the loads.
constexpr std::int64_t kAheadBytes = 4096;

enum class Arithmetic : std::uint8_t { floats, pairs, vnni };

template <Encoding kEncoding>
void real_dots(const NarrowMatrix& matrix, std::int64_t first, std::int64_t count, const float* x, float* y,
               float* /*scratch*/) {
  constexpr int kSums = 4;
  constexpr std::int64_t kStepBytes = kSums * kWidth * bits_of(kEncoding) / 8;
  const Words flip = hn::Zero(Tag<std::int32_t>());
  const std::int64_t columns = matrix.columns;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::uint8_t* row = matrix.at(first + i, 0);
    Floats sums[kSums];
    DODIFF_UNROLL(4)
    for (Floats& sum : sums) sum = hn::Zero(Tag<float>());
    std::int64_t j = 0;
    for (std::int64_t ahead = kAheadBytes; j + kSums * kWidth <= columns; j += kSums * kWidth, ahead += kStepBytes) {
      DODIFF_UNROLL(4)
      for (std::int64_t line = 0; line < kStepBytes; line += kLineBytes) prefetch(row, ahead + line);
      DODIFF_UNROLL(4)
      for (int s = 0; s < kSums; ++s) {
        sums[s] = hn::MulAdd(decode<kEncoding>(row, j + s * kWidth, flip), load(x + j + s * kWidth), sums[s]);
      }
    }
    Floats sum = hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
    for (; j < columns; j += kWidth) {
      const Floats factors = load_first(x + j, std::min(kWidth, columns - j));
      sum = hn::MulAdd(decode_within<kEncoding>(row, j, columns, flip), factors, sum);
    }
    y[i] = sum_of_lanes<float>(sum);
  }
}

// A vector of words covers a chunk of columns. For each chunk, a prepared x has these vectors:
// - the factors: one for each code of a word, or as bytes, one for each code of a byte;
// - the sum of each lane's factors, for the zero points;
// - with bytes, the scale of each lane.
template <int kBits, Arithmetic kArithmetic>
struct Chunk {
  static constexpr int kCodes = 32 / kBits;
  static constexpr bool kOnIntegers = kArithmetic != Arithmetic::floats;
  static constexpr std::int64_t kColumns = kCodes * kWidth;
  static constexpr std::int64_t kSum = (kOnIntegers ? 8 / kBits : kCodes) * kWidth;
  static constexpr std::int64_t kScale = kSum + kWidth;
  static constexpr std::int64_t kSize = kOnIntegers ? kScale + kWidth : kScale;
};

// Finds the setting of each lane of a chunk.
class LaneBlocks {
 public:
  LaneBlocks(const NarrowMatrix& matrix, int codes)
      : shift_(std::countr_zero(std::bit_ceil(static_cast<std::uint64_t>(matrix.block_columns)))) {
    std::int32_t places[kWidth];
    for (std::int64_t lane = 0; lane < kWidth; ++lane) places[lane] = static_cast<std::int32_t>(lane * codes >> shift_);
    places_ = load(places);
  }

  HWY_INLINE Floats spread(const float* settings, std::int64_t column) const {
    return hn::TableLookupLanes(load(settings + (column >> shift_)), hn::IndicesFromVec(Tag<float>(), places_));
  }

 private:
  int shift_;
  Words places_;
};

// Leaves element i of the vectors in vector i % kCount.
template <int kCount>
HWY_INLINE void deinterleave([[maybe_unused]] Floats (&vectors)[kCount]) {
#if HWY_TARGET != HWY_SCALAR
  DODIFF_UNROLL(3)
  for (int round = 1; round < kCount; round *= 2) {
    Floats next[kCount];
    DODIFF_UNROLL(4)
    for (int i = 0; i < kCount / 2; ++i) {
      next[i] = hn::ConcatEven(Tag<float>(), vectors[2 * i + 1], vectors[2 * i]);
      next[kCount / 2 + i] = hn::ConcatOdd(Tag<float>(), vectors[2 * i + 1], vectors[2 * i]);
    }
    DODIFF_UNROLL(8)
    for (int i = 0; i < kCount; ++i) vectors[i] = next[i];
  }
#endif
}

template <int kBits, Arithmetic kArithmetic>
void prepare(const NarrowMatrix& matrix, const float* x, const float* scales, float* prepared) {
  using Layout = Chunk<kBits, kArithmetic>;
  const LaneBlocks blocks(matrix, Layout::kCodes);
  for (std::int64_t column = 0; column < matrix.columns; column += Layout::kColumns, prepared += Layout::kSize) {
    Floats factors[Layout::kCodes];
    DODIFF_UNROLL(8)
    for (int i = 0; i < Layout::kCodes; ++i) {
      const std::int64_t first = std::min(matrix.columns, column + i * kWidth);
      factors[i] = load_first(x + first, std::min(kWidth, matrix.columns - first));
    }
    deinterleave(factors);
    Floats sum = hn::Zero(Tag<float>());
    DODIFF_UNROLL(8)
    for (const Floats& factor : factors) sum = hn::Add(sum, factor);
    store(sum, prepared + Layout::kSum);
    if constexpr (Layout::kOnIntegers) {
      constexpr int kHalves = 8 / kBits;
      DODIFF_UNROLL(2)
      for (int half = 0; half < kHalves; ++half) {
        Words bytes = hn::Zero(Tag<std::int32_t>());
        DODIFF_UNROLL(4)
        for (int i = 3; i >= 0; --i) {
          const Words level = hn::ConvertTo(Tag<std::int32_t>(), factors[i * kHalves + half]);
          bytes = hn::Or(hn::ShiftLeft<8>(bytes), hn::And(level, splat<std::int32_t>(0xFF)));
        }
        store(hn::BitCast(Tag<float>(), bytes), prepared + half * kWidth);
      }
      const auto lanes = static_cast<std::size_t>(std::min(kWidth, (matrix.columns - column) / Layout::kCodes));
      store(hn::IfThenElseZero(hn::FirstN(Tag<float>(), lanes), blocks.spread(scales, column)),
            prepared + Layout::kScale);
    } else {
      DODIFF_UNROLL(8)
      for (int i = 0; i < Layout::kCodes; ++i) store(factors[i], prepared + i * kWidth);
    }
  }
}

template <int kBits, int kCode>
HWY_INLINE Floats signed_code(Words words) {
  if constexpr (kBits == 4) return low_nibbles(hn::ShiftRight<4 * kCode>(words));
  return to_floats(hn::ShiftRight<32 - kBits>(hn::ShiftLeft<32 - kBits - kBits * kCode>(words)));
}

// The sum of each lane's signed codes times their factors.
template <int kBits, int... kCodes>
HWY_INLINE Floats float_lane_sums(Words words, const float* chunk,
                                  std::integer_sequence<int, 0, 1, kCodes...> /*all*/) {
  Floats sums[] = {hn::Mul(signed_code<kBits, 0>(words), load(chunk)),
                   hn::Mul(signed_code<kBits, 1>(words), load(chunk + kWidth))};
  ((sums[kCodes % 2] = hn::MulAdd(signed_code<kBits, kCodes>(words), load(chunk + kCodes * kWidth), sums[kCodes % 2])),
   ...);
  return hn::Add(sums[0], sums[1]);
}

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
// The same for unsigned codes and factors that are signed bytes.
template <int kBits, Arithmetic kArithmetic>
HWY_INLINE Floats integer_lane_sums(Words words, const float* chunk) {
  const Words mask = splat<std::int32_t>(0x0F0F0F0F);
  const auto low = (kBits == 4 ? hn::And(words, mask) : words).raw;
  const auto high = hn::And(hn::ShiftRight<4>(words), mask).raw;
  const auto first = hn::BitCast(Tag<std::int32_t>(), load(chunk)).raw;
  const auto second = hn::BitCast(Tag<std::int32_t>(), load(chunk + kWidth)).raw;
  Words sums = hn::Zero(Tag<std::int32_t>());
  if constexpr (kArithmetic == Arithmetic::vnni) {
    // An intrinsic would need a target of its own for all the code around it.
    DODIFF_X86_ACCUMULATE("vpdpbusd", sums.raw, low, first);
    if constexpr (kBits == 4) DODIFF_X86_ACCUMULATE("vpdpbusd", sums.raw, high, second);
  } else {
    static_assert(kBits == 4, "the sums of pairs of larger products would saturate");
#if HWY_TARGET == HWY_AVX3
    const auto pairs = _mm512_add_epi16(_mm512_maddubs_epi16(low, first), _mm512_maddubs_epi16(high, second));
    sums.raw = _mm512_madd_epi16(pairs, _mm512_set1_epi16(1));
#else
    const auto pairs = _mm256_add_epi16(_mm256_maddubs_epi16(low, first), _mm256_maddubs_epi16(high, second));
    sums.raw = _mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
#endif
  }
  return to_floats(sums);
}
#else
template <int kBits, Arithmetic kArithmetic>
Floats integer_lane_sums(Words words, const float* chunk);
#endif

// The first `count` words, and zeros.
HWY_INLINE Words load_words(const std::uint8_t* source, std::int64_t count) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  const auto* words = reinterpret_cast<const std::int32_t*>(source);
  return count == kWidth ? load(words) : load_first(words, count);
#else
  std::int32_t words[kWidth] = {};
  std::memcpy(words, source, static_cast<std::size_t>(count) * sizeof(std::int32_t));
  return load(words);
#endif
}

template <int kBits, Arithmetic kArithmetic>
void code_dots(const NarrowMatrix& matrix, std::int64_t first, std::int64_t count, const float* prepared, float* y,
               float* scratch) {
  using Layout = Chunk<kBits, kArithmetic>;
  const std::int64_t across = matrix.blocks_across();
  const std::int64_t first_block = first / matrix.block_rows;
  const std::int64_t settings = ((first + count - 1) / matrix.block_rows + 1 - first_block) * across;
  float* scales = scratch;
  float* zeros = scratch + dot_scratch_size(matrix) / 2;
  store(hn::Zero(Tag<float>()), scales + settings);
  store(hn::Zero(Tag<float>()), zeros + settings);
  read_settings(matrix, matrix.block_count(), first_block * across, settings, scales, zeros);

  // Integer instructions take unsigned codes, and the conversion to floats takes signed ones.
  const Words flip = splat(static_cast<std::int32_t>(matrix.is_signed == Layout::kOnIntegers ? matrix.sign_bits() : 0));
  const Floats middle = splat(static_cast<float>(matrix.middle()));
  const LaneBlocks blocks(matrix, Layout::kCodes);
  const bool has_zeros = matrix.zero_type.has_value();
  const std::int64_t scale_bytes = bits_of(encoding_of(matrix.scale_type.value_or(float32))) / 8;
  const std::int64_t zero_bytes = bits_of(encoding_of(matrix.zero_type.value_or(uint8))) / 8;
  const std::int64_t whole = matrix.columns / Layout::kColumns * Layout::kColumns;
  const std::int64_t last_lanes = (matrix.columns - whole) / Layout::kCodes;
  const auto add_chunk = [&](Floats sum, const std::uint8_t* codes, const float* chunk, std::int64_t column,
                             std::int64_t lanes) HWY_ATTR DODIFF_INLINE_LAMBDA {
    prefetch(codes, kAheadBytes);
    const Words words = hn::Xor(load_words(codes, lanes), flip);
    Floats scale = blocks.spread(scales, column);
    Floats terms;
    if constexpr (Layout::kOnIntegers) {
      terms = hn::NegMulAdd(middle, load(chunk + Layout::kSum), integer_lane_sums<kBits, kArithmetic>(words, chunk));
      scale = hn::Mul(scale, load(chunk + Layout::kScale));
    } else {
      terms = float_lane_sums<kBits>(words, chunk, std::make_integer_sequence<int, Layout::kCodes>());
    }
    if (has_zeros) terms = hn::NegMulAdd(blocks.spread(zeros, column), load(chunk + Layout::kSum), terms);
    const Floats added = hn::MulAdd(terms, scale, sum);
    return lanes == kWidth ? added
                           : hn::IfThenElse(hn::FirstN(Tag<float>(), static_cast<std::size_t>(lanes)), added, sum);
  };
  for (std::int64_t i = 0, next_block = (first_block + 1) * matrix.block_rows - first; i < count; ++i) {
    if (i == next_block) {
      scales += across;
      zeros += across;
      next_block += matrix.block_rows;
    }
    // The next call reads its settings all at once.
    const std::int64_t later = (first + i + kMostDotRows) * across;
    for (std::int64_t j = 0; matrix.block_rows == 1 && j < across; j += kLineBytes / 4) {
      prefetch(matrix.scales, (later + j) * scale_bytes);
      if (has_zeros) prefetch(matrix.zeros, (later + j) * zero_bytes);
    }
    const std::uint8_t* codes = matrix.data + (first + i) * matrix.row_bytes;
    const float* chunk = prepared;
    Floats sum = hn::Zero(Tag<float>());
    for (std::int64_t j = 0; j < whole; j += Layout::kColumns, codes += 4 * kWidth, chunk += Layout::kSize) {
      sum = add_chunk(sum, codes, chunk, j, kWidth);
    }
    if (last_lanes > 0) sum = add_chunk(sum, codes, chunk, whole, last_lanes);
    y[i] = sum_of_lanes<float>(sum);
  }
}

template <int kBits, Arithmetic kArithmetic>
DotLoops code_loops() {
  return {prepare<kBits, kArithmetic>, code_dots<kBits, kArithmetic>, kArithmetic != Arithmetic::floats};
}

DotLoops choose_loops(Encoding encoding, [[maybe_unused]] bool is_rounded) {
  if (encoding == Encoding::floats) return {nullptr, real_dots<Encoding::floats>, false};
  if (encoding == Encoding::halves) return {nullptr, real_dots<Encoding::halves>, false};
  if (encoding == Encoding::bfloats) return {nullptr, real_dots<Encoding::bfloats>, false};
  const bool has_nibbles = encoding == Encoding::nibbles;
#if HWY_TARGET == HWY_AVX3
  if (is_rounded && uses_vnni())
    return has_nibbles ? code_loops<4, Arithmetic::vnni>() : code_loops<8, Arithmetic::vnni>();
#endif
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  if (is_rounded && has_nibbles) return code_loops<4, Arithmetic::pairs>();
#endif
  return has_nibbles ? code_loops<4, Arithmetic::floats>() : code_loops<8, Arithmetic::floats>();
}

}  // namespace
}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {
namespace {
HWY_EXPORT(choose_loops);
}  // namespace

bool suits_dots(const NarrowMatrix& matrix) {
  if (!matrix.has_codes()) return true;
  const std::int64_t codes = 32 / bits_of(matrix.encoding);
  const bool has_even_blocks =
      matrix.block_columns >= codes && std::has_single_bit(static_cast<std::uint64_t>(matrix.block_columns));
  return matrix.scale_type && matrix.columns % codes == 0 && (has_even_blocks || matrix.blocks_across() == 1);
}

// No chunk is wider than 128 columns, or has more than five floats for four columns.
std::int64_t prepared_size(const NarrowMatrix& matrix) { return round_up(matrix.columns, 128) / 4 * 5; }

std::int64_t dot_scratch_size(const NarrowMatrix& matrix) {
  return matrix.has_codes() ? 2 * (kMostDotRows * matrix.blocks_across() + kColumnUnit) : 0;
}

DotLoops dot_loops(const NarrowMatrix& matrix, bool is_rounded) {
  return HWY_DYNAMIC_DISPATCH(choose_loops)(matrix.encoding, is_rounded);
}

}  // namespace dodiff::kernels
#endif
