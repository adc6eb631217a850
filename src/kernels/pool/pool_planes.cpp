#include "kernels/pool/pool_planes.hpp"

#include <algorithm>
#include <limits>

#include "base/elements.hpp"
#include "kernels/common/blocks.hpp"
#include "kernels/common/finish.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/pool/pool_planes.cpp"
#include <hwy/foreach_target.h>

#include "kernels/common/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

// The windows of one vector of outputs. Each has `count` rows, at `rows` from its first.
template <class D>
struct Windows {
  using T = hn::TFromD<D>;
  using V = hn::Vec<D>;

  const std::int64_t* rows;
  std::int64_t count;

  template <class Visit>
  HWY_INLINE void each_row(const T* x, const Visit& visit) const {
    for (std::int64_t row = 0; row < count; ++row) {
      V left;
      V right;
      hn::LoadInterleaved2(D(), x + rows[row], left, right);
      visit(left, right, rows[row]);
    }
  }

  // NaN if any tap is.
  HWY_INLINE V greatest(const T* x) const {
    V best = hn::Set(D(), -std::numeric_limits<T>::infinity());
    V nans = hn::Zero(D());
    each_row(x, [&](V left, V right, std::int64_t /*row*/) HWY_ATTR {
      best = hn::Max(best, hn::Max(left, right));
      nans = hn::Or(nans, hn::VecFromMask(D(), hn::Or(hn::IsNaN(left), hn::IsNaN(right))));
    });
    return hn::Or(best, nans);
  }

  HWY_INLINE V divisor() const { return hn::Set(D(), static_cast<T>(2 * count)); }

  HWY_INLINE V average(const T* x) const {
    V sum = hn::Zero(D());
    each_row(x, [&](V left, V right, std::int64_t /*row*/) HWY_ATTR { sum = hn::Add(sum, hn::Add(left, right)); });
    return hn::Div(sum, divisor());
  }

  // The first of tied taps takes the gradient.
  HWY_INLINE void give_to_greatest(const T* x, V unclaimed, T* x_gradient) const {
    const V best = greatest(x);
    const auto claim = [&](V tap) HWY_ATTR {
      const auto wins = hn::Or(hn::Eq(tap, best), hn::IsNaN(tap));
      const V claimed = hn::IfThenElseZero(wins, unclaimed);
      unclaimed = hn::IfThenZeroElse(wins, unclaimed);
      return claimed;
    };
    each_row(x, [&](V left, V right, std::int64_t row) HWY_ATTR {
      const V first = claim(left);
      hn::StoreInterleaved2(first, claim(right), D(), x_gradient + row);
    });
  }

  HWY_INLINE void share_out(V gradient, T* x_gradient) const {
    const V share = hn::Div(gradient, divisor());
    for (std::int64_t row = 0; row < count; ++row) hn::StoreInterleaved2(share, share, D(), x_gradient + rows[row]);
  }
};

// Does the slices [begin, end), counted along the output's depth through all planes. A row's last vector overlaps the
// one before it.
template <class D, bool kMax, bool kBackward>
HWY_FLATTEN void pool_slices(const KernelCall& call, const Window& window, const Sizes& rows, Interval slices) {
  using T = hn::TFromD<D>;
  constexpr auto kWidth = static_cast<std::int64_t>(hn::MaxLanes(D()));
  const Windows<D> windows{rows.data(), std::ssize(rows)};
  const std::int64_t height = window.height().output;
  const std::int64_t width = window.width().output;
  const std::int64_t row_step = window.height().kernel * 2 * width;
  const std::int64_t slice_step = window.depth().kernel * height * row_step;
  const T* const x = call.input<T>(0);
  const T* const y_gradient = call.input<T>(kBackward ? 1 : 0);
  T* const result = call.output<T>();
  for (std::int64_t slice = slices.begin; slice < slices.end; ++slice) {
    for (std::int64_t row = 0; row < height; ++row) {
      for (std::int64_t next = 0; next < width; next += kWidth) {
        const std::int64_t column = std::min(next, width - kWidth);
        const std::int64_t input = slice * slice_step + row * row_step + 2 * column;
        const std::int64_t output = (slice * height + row) * width + column;
        if constexpr (!kBackward) {
          hn::StoreU(kMax ? windows.greatest(x + input) : windows.average(x + input), D(), result + output);
        } else if constexpr (kMax) {
          windows.give_to_greatest(x + input, hn::LoadU(D(), y_gradient + output), result + input);
        } else {
          windows.share_out(hn::LoadU(D(), y_gradient + output), result + input);
        }
      }
    }
  }
}

using SliceLoop = void (*)(const KernelCall&, const Window&, const Sizes&, Interval);

// With the widest vectors that fit in a row, down to 128 bits.
template <class T, std::size_t kWidth = kLanes<T>>
SliceLoop loop_of(std::int64_t width, bool is_max, bool backward) {
  if constexpr (kWidth * sizeof(T) < 16) {
    return nullptr;
  } else {
    using D = hn::CappedTag<T, kWidth>;
    if (width < std::int64_t{kWidth}) return loop_of<T, kWidth / 2>(width, is_max, backward);
    if (is_max) return backward ? pool_slices<D, true, true> : pool_slices<D, true, false>;
    return backward ? pool_slices<D, false, true> : pool_slices<D, false, false>;
  }
}

}  // namespace

SliceLoop slice_loop(const Pooling& pooling, bool backward) {
  const std::int64_t width = pooling.window.width().output;
  const bool is_max = pooling.type == PoolType::max;
  return with_real(pooling.dtype, [&]<class T>(T) { return loop_of<T>(width, is_max, backward); });
}

}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {

HWY_EXPORT(slice_loop);

std::optional<Kernel> pool_in_planes(const Pooling& pooling, bool backward) {
  // Longer windows need a compensated sum.
  constexpr std::int64_t kMostTaps = 64;
  const Window& window = pooling.window;
  const auto tiles = [](const WindowAxis& axis) {
    return axis.stride == axis.kernel && axis.span() == axis.kernel && axis.pad_before == 0 &&
           axis.input == axis.output * axis.kernel;
  };
  if (window.channels_last || pooling.type == PoolType::pnorm || window.width().kernel != 2 ||
      window.taps() > kMostTaps || !std::ranges::all_of(window.axes, tiles)) {
    return std::nullopt;
  }
  const auto loop = HWY_DYNAMIC_DISPATCH(slice_loop)(pooling, backward);
  if (loop == nullptr) return std::nullopt;

  Sizes rows;
  for (std::int64_t depth = 0; depth < window.depth().kernel; ++depth) {
    for (std::int64_t row = 0; row < window.height().kernel; ++row)
      rows.push_back((depth * window.height().input + row) * window.width().input);
  }
  const std::int64_t slices = window.batch * window.channels * window.depth().output;
  const std::int64_t outputs = window.height().output * window.width().output;
  const std::int64_t written = backward ? outputs * window.taps() : outputs;
  const std::int64_t columns = backward ? window.width().input : window.width().output;
  const auto operations = static_cast<double>(slices * outputs * window.taps());
  const Blocks blocks(slices, streaming_nanoseconds(2 * operations * static_cast<double>(size_of(pooling.dtype))));
  // What is written stays in the L1 cache for the epilogue.
  const std::int64_t run = ceil_divide(4096, written);
  const auto run_block = [=](const KernelCall& call, std::int64_t block) {
    for (std::int64_t begin = blocks.begin(block); begin < blocks.end(block); begin += run) {
      const std::int64_t end = std::min(begin + run, blocks.end(block));
      loop(call, window, rows, {begin, end});
      finish_elements(call, columns, begin * written, end * written);
    }
  };
  return Kernel{.run =
                    [=](const KernelCall& call) {
                      call.for_each_block(blocks.count(),
                                          [&](std::int64_t block, std::byte* /*scratch*/) { run_block(call, block); });
                    },
                .parallel = blocks.parallel(),
                .flops = operations};
}

}  // namespace dodiff::kernels
#endif
