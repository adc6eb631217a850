#include "kernels/elementwise/conversions.hpp"

#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/elementwise/conversions.cpp"
#include <hwy/foreach_target.h>

#include "kernels/common/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

// Half types are converted by integer arithmetic. Instruction sets differ in NaNs, and some emulations do not round.
using Floats = Vector<float>;
using Words = Vector<std::int32_t>;

HWY_INLINE Words word(std::int32_t value) { return splat(value); }
HWY_INLINE Words words_of(Floats x) { return hn::BitCast(Tag<std::int32_t>(), x); }
HWY_INLINE Floats floats_of(Words x) { return hn::BitCast(Tag<float>(), x); }

struct Half {
  using Stored = std::uint16_t;
  static constexpr std::int32_t kExponentGap = (127 - 15) << 23;

  static HWY_INLINE Floats widened(Words bits) {
    const Words size = bits & word(0x7fff);
    const Words normal =
        hn::ShiftLeft<13>(size) + hn::IfThenElse(size > word(0x7bff), word(2 * kExponentGap), word(kExponentGap));
    const Words subnormal = words_of(hn::ConvertTo(Tag<float>(), size) * splat(0x1p-24F));
    return floats_of(hn::ShiftLeft<16>(bits & word(0x8000)) | hn::IfThenElse(size < word(0x400), subnormal, normal));
  }

  static HWY_INLINE Words narrowed(Floats x) {
    const Words size = words_of(x) & word(0x7fffffff);
    const Words rounded = hn::ShiftRight<13>(size + word(0xfff - kExponentGap) + (hn::ShiftRight<13>(size) & word(1)));
    // The spacing of floats at 0.5 is that of subnormal halves.
    const Words subnormal = words_of(floats_of(size) + splat(0.5F)) - words_of(splat(0.5F));
    const Words number = hn::IfThenElse(size < words_of(splat(0x1p-14F)), subnormal, hn::Min(rounded, word(0x7c00)));
    return (hn::ShiftRight<16>(words_of(x)) & word(0x8000)) |
           hn::IfThenElse(size > word(0x7f800000), word(0x7e00), number);
  }
};

struct BrainHalf {
  using Stored = std::uint16_t;

  static HWY_INLINE Floats widened(Words bits) { return floats_of(hn::ShiftLeft<16>(bits)); }

  static HWY_INLINE Words narrowed(Floats x) {
    const Words size = words_of(x) & word(0x7fffffff);
    const Words number = hn::Min(size, word(0x7f800000));
    const Words rounded = hn::ShiftRight<16>(number + word(0x7fff) + (hn::ShiftRight<16>(number) & word(1)));
    return (hn::ShiftRight<16>(words_of(x)) & word(0x8000)) | hn::IfThenElse(size > number, word(0x7fc0), rounded);
  }
};

template <class T>
struct Whole {
  using Stored = T;

  static HWY_INLINE Floats widened(Words number) { return hn::ConvertTo(Tag<float>(), number); }

  static HWY_INLINE Words narrowed(Floats x) {
    const Floats number = hn::IfThenZeroElse(hn::IsNaN(x), x);
    return hn::ConvertTo(Tag<std::int32_t>(), hn::Min(hn::Max(number, splat<float>(std::numeric_limits<T>::min())),
                                                      splat<float>(std::numeric_limits<T>::max())));
  }
};

template <class Format>
void widen(const void* source, void* target, std::int64_t count) {
  using Stored = Format::Stored;
  for (std::int64_t i = 0; i < count; i += kLanes<float>) {
    const auto stored = hn::LoadU(hn::Rebind<Stored, Tag<float>>(), static_cast<const Stored*>(source) + i);
    if constexpr (sizeof(Stored) == sizeof(float)) {
      store(Format::widened(stored), static_cast<float*>(target) + i);
    } else {
      store(Format::widened(hn::PromoteTo(Tag<std::int32_t>(), stored)), static_cast<float*>(target) + i);
    }
  }
}

template <class Format>
void narrow(const void* source, void* target, std::int64_t count) {
  using Stored = Format::Stored;
  const hn::Rebind<Stored, Tag<float>> tag;
  for (std::int64_t i = 0; i < count; i += kLanes<float>) {
    const Words bits = Format::narrowed(load(static_cast<const float*>(source) + i));
    hn::StoreU(hn::DemoteTo(tag, bits), tag, static_cast<Stored*>(target) + i);
  }
}

using Conversion = void (*)(const void* source, void* target, std::int64_t count);

Conversion conversion_for(DType from, DType to) {
  const bool widens = to == float32;
  if (!widens && from != float32) return nullptr;
  switch (widens ? from : to) {
    case float16: return widens ? widen<Half> : narrow<Half>;
    case bfloat16: return widens ? widen<BrainHalf> : narrow<BrainHalf>;
    case int8: return widens ? widen<Whole<std::int8_t>> : narrow<Whole<std::int8_t>>;
    case uint8: return widens ? widen<Whole<std::uint8_t>> : narrow<Whole<std::uint8_t>>;
    case int32: return widens ? widen<Whole<std::int32_t>> : nullptr;
    default: return nullptr;
  }
}

std::int64_t convert_whole_vectors(DType from, const void* source, DType to, void* target, std::int64_t count) {
  const Conversion convert = kLanes<float> > 1 ? conversion_for(from, to) : nullptr;
  if (convert == nullptr) return 0;
  count -= count % kLanes<float>;
  convert(source, target, count);
  return count;
}

}  // namespace
}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {

HWY_EXPORT(convert_whole_vectors);

std::int64_t convert_vectors(DType from, const void* source, DType to, void* target, std::int64_t count) {
  return HWY_DYNAMIC_DISPATCH(convert_whole_vectors)(from, source, to, target, count);
}

}  // namespace dodiff::kernels
#endif
