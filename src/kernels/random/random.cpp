#include "kernels/random/random.hpp"

#include "base/elements.hpp"
#include "dodiff/compiler.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/random/random.cpp"
#include <hwy/foreach_target.h>

#include <algorithm>
#include <cstring>

#include "kernels/common/blocks.hpp"
#include "kernels/common/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

using Word = std::uint64_t;
using Words = Vector<Word>;

// Elements are made in groups, which are the same on every instruction set: the first words of this many counters,
// and then their second words.
constexpr std::int64_t kGroupCounters = 16;
constexpr std::int64_t kGroupBytes = 2 * kGroupCounters * sizeof(Word);
constexpr int kRounds = 10;

// The 64-bit product of each lane's low half with a constant.
HWY_INLINE Words wide_product(Words x, std::uint32_t factor) {
#if HWY_TARGET == HWY_SCALAR
  return splat(Word{factor} * static_cast<std::uint32_t>(hn::GetLane(x)));
#else
  return hn::MulEven(hn::BitCast(Tag<std::uint32_t>(), x), splat(factor));
#endif
}

struct RoundKeys {
  explicit RoundKeys(Word key) {
    for (Word round = 0; round < kRounds; ++round) {
      keys[round] = {key + (round * 0x9E3779B9), (key >> 32) + (round * 0xBB67AE85)};
    }
  }
  std::array<RandomWords, kRounds> keys{};
};

// One counter in each lane. Only the low half of a lane counts.
class Philox {
 public:
  HWY_INLINE Philox(Words first, Words second)
      : a_(first), b_(hn::ShiftRight<32>(first)), c_(second), d_(hn::ShiftRight<32>(second)) {}

  HWY_INLINE void mix(const RandomWords& key) {
    const Words left = wide_product(a_, 0xD2511F53);
    const Words right = wide_product(c_, 0xCD9E8D57);
    a_ = hn::ShiftRight<32>(right) ^ (b_ ^ splat(key[0]));
    c_ = hn::ShiftRight<32>(left) ^ (d_ ^ splat(key[1]));
    b_ = right;
    d_ = left;
  }

  HWY_INLINE Words first() const { return joined(a_, b_); }
  HWY_INLINE Words second() const { return joined(c_, d_); }

 private:
  static HWY_INLINE Words joined(Words low, Words high) {
    return (low & splat<Word>(0xFFFFFFFF)) | hn::ShiftLeft<32>(high);
  }

  Words a_;
  Words b_;
  Words c_;
  Words d_;
};

void fill_group(const RoundKeys& round_keys, Word nonce, std::int64_t group, Word* words) {
  for (std::int64_t at = 0; at < kGroupCounters; at += 2 * kLanes<Word>) {
    const Words counters = hn::Iota(Tag<Word>(), 0) + splat(static_cast<Word>((group * kGroupCounters) + at));
    Philox lower(counters, splat(nonce));
    Philox upper(counters + splat<Word>(kLanes<Word>), splat(nonce));
    DODIFF_UNROLL(10)
    for (const RandomWords& key : round_keys.keys) {
      lower.mix(key);
      upper.mix(key);
    }
    store(lower.first(), words + at);
    store(upper.first(), words + at + kLanes<Word>);
    store(lower.second(), words + kGroupCounters + at);
    store(upper.second(), words + kGroupCounters + at + kLanes<Word>);
  }
}

// From [0, 1), by the high bits.
template <class T>
HWY_INLINE Vector<T> unit(Vector<Bits<T>> bits) {
  return hn::Or(from_bits<T>(hn::ShiftRight<(8 * sizeof(T)) - kMantissaBits<T>>(bits)), splat<T>(1)) - splat<T>(1);
}

// From (0, 1]. A float takes 31 bits, so that the normal distribution's tails reach 6.6 deviations.
template <class T>
HWY_INLINE Vector<T> positive_unit(Vector<Bits<T>> bits) {
  if constexpr (sizeof(T) == 4) {
    const auto whole = hn::ConvertTo(Tag<T>(), hn::BitCast(Tag<std::int32_t>(), hn::ShiftRight<1>(bits)));
    return hn::MulAdd(whole, splat<T>(0x1p-31), splat<T>(0x1p-32));
  } else {
    return splat<T>(1) - unit<T>(bits);
  }
}

template <class T>
HWY_INLINE Vector<Bits<T>> bits_at(const Word* words, std::int64_t index) {
  Vector<Bits<T>> bits;
  std::memcpy(&bits.raw, reinterpret_cast<const std::byte*>(words) + (index * sizeof(T)), sizeof(bits));
  return bits;
}

template <class T>
void make_uniform(const Word* words, std::int64_t count, T* target) {
  for (std::int64_t at = 0; at < count; at += kLanes<T>) store(unit<T>(bits_at<T>(words, at)), target + at);
}

// Box and Muller's method: a group's first half gives radii, and its second half angles. An angle lies in one quarter
// of the circle, and two spare bits mirror it into the others. Short passes keep more vectors in flight than one would.
template <class T>
void make_normal(const Word* words, std::int64_t count, T* target) {
  constexpr std::int64_t kHalf = kGroupBytes / sizeof(T) / 2;
  const auto for_each_radius = [count](const auto& visit) {
    for (std::int64_t group = 0; group < count; group += 2 * kHalf) {
      for (std::int64_t at = group; at < group + kHalf; at += kLanes<T>) visit(at);
    }
  };
  for_each_radius([&](std::int64_t at) {
    store(log_of(split_normal<T>(positive_unit<T>(bits_at<T>(words, at)))) * splat<T>(-2), target + at);
  });
  for_each_radius([&](std::int64_t at) {
    const auto bits = bits_at<T>(words, at + kHalf);
    const auto angle = (unit<T>(bits) - splat<T>(0.5)) * splat<T>(std::numbers::pi_v<T> / 2);
    const auto radius = hn::Xor(hn::Sqrt(load(target + at)), from_bits<T>(hn::ShiftLeft<(8 * sizeof(T)) - 1>(bits)));
    const auto swapped = hn::RebindMask(Tag<T>(), hn::TestBit(bits, splat<Bits<T>>(2)));
    const auto sine = small_sin<T>(angle);
    const auto cosine = small_cos<T>(angle);
    store(radius * hn::IfThenElse(swapped, sine, cosine), target + at);
    store(radius * hn::IfThenElse(swapped, cosine, sine), target + at + kHalf);
  });
}

}  // namespace

RandomWords philox_once(const RandomWords& counter, std::uint64_t key) {
  Philox state(splat(counter[0]), splat(counter[1]));
  for (const RoundKeys round_keys(key); const RandomWords& round_key : round_keys.keys) state.mix(round_key);
  return {hn::GetLane(state.first()), hn::GetLane(state.second())};
}

namespace {

// Elements [begin, end) of one key's row; `begin` starts a group.
template <class T>
void draw_row(const Draws& draws, const RandomWords& key, std::int64_t begin, std::int64_t end, T* target) {
  constexpr std::int64_t kGroup = kGroupBytes / sizeof(T);
  constexpr std::int64_t kGroups = 8;
  const auto [own_key, nonce] = philox_once(key, static_cast<Word>(draws.stream));
  const RoundKeys round_keys(own_key);
  const auto make = draws.distribution == Distribution::normal ? make_normal<T> : make_uniform<T>;
  HWY_ALIGN Word words[kGroups * 2 * kGroupCounters];
  HWY_ALIGN T last[kGroups * kGroup];
  for (; begin < end;) {
    const std::int64_t count = std::min(end - begin, kGroups * kGroup);
    for (std::int64_t group = 0; group * kGroup < count; ++group) {
      fill_group(round_keys, nonce, (begin / kGroup) + group, words + (group * 2 * kGroupCounters));
    }
    const bool whole = count % kGroup == 0;
    make(words, count, whole ? target : last);
    if (!whole) std::copy_n(last, count, target);
    begin += count;
    target += count;
  }
}

template <class T>
Kernel bind_draws(const Draws& draws) {
  constexpr std::int64_t kGroup = kGroupBytes / sizeof(T);
  const std::int64_t row_groups = ceil_divide(draws.count, kGroup);
  const std::int64_t groups = draws.keys * row_groups;
  const Blocks blocks(groups, static_cast<double>(groups) * (draws.distribution == Distribution::normal ? 70 : 35));
  const auto run = [=](const KernelCall& call) {
    call.for_each_block(blocks.count(), [&](std::int64_t block, std::byte* /*scratch*/) {
      const std::int64_t end = blocks.end(block);
      for (std::int64_t group = blocks.begin(block); group < end;) {
        const std::int64_t row = group / row_groups;
        const std::int64_t start = row * row_groups;
        const Word* key = call.input<Word>(0) + (2 * row);
        draw_row(draws, {key[0], key[1]}, (group - start) * kGroup, std::min(draws.count, (end - start) * kGroup),
                 call.output<T>() + (row * draws.count) + ((group - start) * kGroup));
        group = start + row_groups;
      }
    });
  };
  return {.run = run, .parallel = blocks.parallel()};
}

}  // namespace

void draw_floats(const RandomWords& key, std::int64_t stream, std::int64_t first, std::int64_t count, float* target) {
  static_assert(kFloatsInGroup * sizeof(float) == kGroupBytes);
  draw_row({Distribution::uniform, float32, stream, 1, count}, key, first, first + count, target);
}

Kernel bind_random(const Draws& draws) {
  return with_real(draws.dtype, [&]<class T>(T) { return bind_draws<T>(draws); });
}

}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {

HWY_EXPORT(philox_once);
HWY_EXPORT(bind_random);
HWY_EXPORT(draw_floats);

RandomWords philox(const RandomWords& counter, std::uint64_t key) {
  return HWY_DYNAMIC_DISPATCH(philox_once)(counter, key);
}

Kernel random_kernel(const Draws& draws) { return HWY_DYNAMIC_DISPATCH(bind_random)(draws); }

void draw_uniform_floats(const RandomWords& key, std::int64_t stream, std::int64_t first, std::int64_t count,
                         float* target) {
  HWY_DYNAMIC_DISPATCH(draw_floats)(key, stream, first, count, target);
}

Kernel random_fold_kernel(std::int64_t keys, bool one_index) {
  return {.run = [=](const KernelCall& call) {
    for (std::int64_t row = 0; row < keys; ++row) {
      const std::uint64_t* key = call.input<std::uint64_t>(0) + (2 * row);
      // The complement keeps an index apart from the stream of the same number.
      const RandomWords folded = philox({key[0], key[1]}, ~call.input<std::uint64_t>(1)[one_index ? 0 : row]);
      std::ranges::copy(folded, call.output<std::uint64_t>() + (2 * row));
    }
  }};
}

}  // namespace dodiff::kernels
#endif
