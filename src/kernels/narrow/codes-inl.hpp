// Reading narrow numbers into vectors of floats. It is compiled once for each instruction set.
#if defined(DODIFF_KERNELS_CODES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DODIFF_KERNELS_CODES_INL
#undef DODIFF_KERNELS_CODES_INL
#else
#define DODIFF_KERNELS_CODES_INL
#endif

#include <cstring>
#include <type_traits>

#include "kernels/common/simd-inl.hpp"
#include "kernels/narrow/narrow_matrix.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {

using Floats = Vector<float>;
using Words = Vector<std::int32_t>;
inline constexpr std::int64_t kWidth = kLanes<float>;
inline constexpr std::int64_t kLineBytes = 64;

template <class T>
HWY_INLINE T read_unaligned(const std::uint8_t* source) {
  T value;
  std::memcpy(&value, source, sizeof(T));
  return value;
}

HWY_INLINE Floats to_floats(Words words) { return hn::ConvertTo(Tag<float>(), words); }

// What decode() needs to read a matrix's codes as signed ones.
HWY_INLINE Words flip_to_signed(const NarrowMatrix& matrix) {
  return splat(static_cast<std::int32_t>(matrix.is_signed ? 0 : matrix.sign_bits()));
}

// The lowest four bits of each word, as a signed number.
HWY_INLINE Floats low_nibbles(Words words) {
#if HWY_TARGET == HWY_AVX3
  const __m512 levels = _mm512_setr_ps(0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1);
  return Floats{_mm512_permutexvar_ps(words.raw, levels)};
#else
  return to_floats(hn::ShiftRight<28>(hn::ShiftLeft<28>(words)));
#endif
}

// A vector of a row's elements, from `column` on, which is a multiple of kWidth. Codes are not scaled.
template <Encoding kEncoding>
HWY_INLINE Floats decode(const std::uint8_t* row, std::int64_t column, Words flip) {
  const Tag<std::int32_t> words;
  const std::uint8_t* source = row + static_cast<std::uint64_t>(column) * bits_of(kEncoding) / 8;
  if constexpr (kEncoding == Encoding::floats) {
    return load(reinterpret_cast<const float*>(source));
  } else if constexpr (kEncoding == Encoding::halves) {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
    // Highway's emulation has no infinities.
    float lanes[kWidth];
    for (std::int64_t i = 0; i < kWidth; ++i) lanes[i] = static_cast<float>(read_unaligned<Float16>(source + 2 * i));
    return load(lanes);
#else
    const hn::Rebind<hwy::float16_t, Tag<float>> halves;
    return hn::PromoteTo(Tag<float>(), hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(source)));
#endif
  } else if constexpr (kEncoding == Encoding::bfloats) {
    const auto bits =
        hn::LoadU(hn::Rebind<std::uint16_t, Tag<float>>(), reinterpret_cast<const std::uint16_t*>(source));
    return hn::BitCast(Tag<float>(), hn::ShiftLeft<16>(hn::PromoteTo(words, bits)));
  } else if constexpr (kEncoding == Encoding::bytes) {
    const hn::Rebind<std::int8_t, Tag<float>> bytes;
    const auto codes = hn::LoadU(bytes, reinterpret_cast<const std::int8_t*>(source));
    return to_floats(hn::PromoteTo(words, hn::Xor(codes, hn::Set(bytes, static_cast<std::int8_t>(hn::GetLane(flip))))));
  } else if constexpr (kWidth == 1) {
    return low_nibbles(hn::Xor(splat<std::int32_t>(*source >> (column % 2 * 4)), flip));
  } else {
    using Codes = std::conditional_t<kWidth == 4, std::uint16_t, std::int32_t>;
    Words codes = splat<std::int32_t>(read_unaligned<Codes>(source));
    if constexpr (kWidth == 16) {
      codes = hn::IfThenElse(hn::FirstN(words, 8), codes, splat(read_unaligned<std::int32_t>(source + 4)));
    }
    static constexpr std::int32_t kShifts[] = {0, 4, 8, 12, 16, 20, 24, 28, 0, 4, 8, 12, 16, 20, 24, 28};
    return low_nibbles(hn::Xor(codes, flip) >> load(kShifts));
  }
}

// The same for fewer than kWidth elements. The other lanes are finite.
template <Encoding kEncoding>
HWY_NOINLINE Floats decode_first(const std::uint8_t* row, std::int64_t column, std::int64_t count, Words flip) {
  alignas(kLineBytes) float copy[kLineBytes / sizeof(float)] = {};
  std::memcpy(copy, row + column * bits_of(kEncoding) / 8,
              static_cast<std::size_t>(ceil_divide(count * bits_of(kEncoding), 8)));
  return decode<kEncoding>(reinterpret_cast<const std::uint8_t*>(copy), 0, flip);
}

// `readable` counts the elements from the row's start that may be read.
template <Encoding kEncoding>
HWY_INLINE Floats decode_within(const std::uint8_t* row, std::int64_t column, std::int64_t readable, Words flip) {
  return HWY_LIKELY(column + kWidth <= readable) ? decode<kEncoding>(row, column, flip)
                                                 : decode_first<kEncoding>(row, column, readable - column, flip);
}

template <Encoding kEncoding>
HWY_INLINE void decode_run(const std::uint8_t* source, std::int64_t count, std::int64_t readable, Words flip,
                           float* target) {
  for (std::int64_t i = 0; i < count; i += kWidth)
    store(decode_within<kEncoding>(source, i, readable, flip), target + i);
}

// Writes `count` of a tensor's `total` elements, from `first` on, and fills the last vector. uint8 loses 128.
HWY_NOINLINE inline void read_floats(const void* tensor, DType dtype, std::int64_t total, std::int64_t first,
                                     std::int64_t count, float* target) {
  const auto* source = static_cast<const std::uint8_t*>(tensor) + first * bits_of(encoding_of(dtype)) / 8;
  const Words flip = splat<std::int32_t>(dtype == uint8 ? 0x80 : 0);
  switch (encoding_of(dtype)) {
    case Encoding::floats: decode_run<Encoding::floats>(source, count, total - first, flip, target); break;
    case Encoding::halves: decode_run<Encoding::halves>(source, count, total - first, flip, target); break;
    case Encoding::bfloats: decode_run<Encoding::bfloats>(source, count, total - first, flip, target); break;
    default: decode_run<Encoding::bytes>(source, count, total - first, flip, target); break;
  }
}

// The scales and zero points of `count` of the matrix's `total` blocks, from `first` on, up to a whole vector. The zero
// points are those of the codes as decode() reads them. Whatever the matrix lacks is not written.
HWY_INLINE void read_settings(const NarrowMatrix& matrix, std::int64_t total, std::int64_t first, std::int64_t count,
                              float* scales, float* zeros) {
  if (matrix.scale_type) read_floats(matrix.scales, *matrix.scale_type, total, first, count, scales);
  if (!matrix.zero_type) return;
  read_floats(matrix.zeros, *matrix.zero_type, total, first, count, zeros);
  const std::int64_t shift = (matrix.zero_type == uint8 ? 128 : 0) - (matrix.is_signed ? 0 : matrix.middle());
  for (std::int64_t i = 0; shift != 0 && i < count; i += kWidth) {
    store(hn::Add(load(zeros + i), splat(static_cast<float>(shift))), zeros + i);
  }
}

}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
