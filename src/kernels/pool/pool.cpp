#include "kernels/pool/pool.hpp"

#include <algorithm>
#include <limits>

#include "base/elements.hpp"
#include "dodiff/compiler.h"
#include "kernels/pool/pool_bands.hpp"
#include "kernels/pool/pool_planes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/pool/pool.cpp"
#include <hwy/foreach_target.h>

#include "kernels/common/math-inl.hpp"
#include "kernels/common/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

// Some channels of one window: kCount whole vectors, or the first lanes of one.
template <class T, int kCount, bool kPartial>
struct Cells {
  using Element = T;
  struct Vectors {
    Vector<T> parts[kCount];
  };

  const PoolPatch& patch;
  std::int64_t x_first;
  std::int64_t y_first;
  std::int64_t lanes;

  template <class Function>
  static HWY_INLINE void each(const Function& function) {
    DODIFF_UNROLL(4)
    for (int part = 0; part < kCount; ++part) function(part);
  }
  static HWY_INLINE Vectors filled(T value) {
    Vectors result{};
    each([&](int part) { result.parts[part] = splat(value); });
    return result;
  }

  HWY_INLINE Vector<T> get(const void* base, std::int64_t first, int part) const {
    const T* source = static_cast<const T*>(base) + first + part * kLanes<T>;
    return kPartial ? load_first(source, lanes) : load(source);
  }
  HWY_INLINE void put(Vector<T> value, void* base, std::int64_t first, int part) const {
    T* target = static_cast<T*>(base) + first + part * kLanes<T>;
    kPartial ? store_first(value, target, lanes) : store(value, target);
  }

  HWY_INLINE Vector<T> x(std::int64_t offset, int part) const { return get(patch.x, x_first + offset, part); }
  HWY_INLINE Vector<T> value(std::int64_t offset, int part) const { return get(patch.values, x_first + offset, part); }
  HWY_INLINE Vector<T> y_gradient(int part) const { return get(patch.y_gradient, y_first, part); }
  HWY_INLINE void set_y(Vector<T> value, int part) const { put(value, patch.y, y_first, part); }
  // Calls `function(offset, part)` for each of some taps.
  template <class Function>
  HWY_INLINE void each_tap(const Interval& taps, const Function& function) const {
    for (std::int64_t tap = taps.begin; tap < taps.end; ++tap) {
      const std::int64_t offset = patch.offsets[tap];
      each([&](int part) { function(offset, part); });
    }
  }

  // Adds `share(offset, part)` to x's gradient at each tap that the patch writes.
  template <class Share>
  HWY_INLINE void spread(const Share& share) const {
    if (patch.overwrites) {
      each_tap(patch.written, [&](std::int64_t offset, int part) {
        put(share(offset, part), patch.x_gradient, x_first + offset, part);
      });
      return;
    }
    each_tap(patch.written, [&](std::int64_t offset, int part) {
      const Vector<T> earlier = get(patch.x_gradient, x_first + offset, part);
      put(hn::Add(earlier, share(offset, part)), patch.x_gradient, x_first + offset, part);
    });
  }

  // The greatest of `term(x)` over the window, or NaN if any is.
  template <class Term>
  HWY_INLINE Vectors greatest(T least, const Term& term) const {
    Vectors best = filled(least);
    Vectors nans = filled(0);
    each_tap({0, patch.taps}, [&](std::int64_t offset, int part) {
      const Vector<T> value = term(x(offset, part));
      best.parts[part] = hn::Max(best.parts[part], value);
      nans.parts[part] = hn::Or(nans.parts[part], hn::VecFromMask(Tag<T>(), hn::IsNaN(value)));
    });
    each([&](int part) { best.parts[part] = hn::Or(best.parts[part], nans.parts[part]); });
    return best;
  }

  // The sum of `term(x, part)` over the window. Short runs are summed plainly, and their sums with compensation.
  template <class Term>
  HWY_INLINE Vectors sum(const Term& term) const {
    constexpr std::int64_t kRun = 64;
    const auto add_run = [&](Vectors sums, std::int64_t first) {
      each_tap({first, std::min(first + kRun, patch.taps)}, [&](std::int64_t offset, int part) {
        sums.parts[part] = hn::Add(sums.parts[part], term(x(offset, part), part));
      });
      return sums;
    };
    Vectors total = add_run(filled(0), 0);
    Vectors lost = filled(0);
    for (std::int64_t first = kRun; first < patch.taps; first += kRun) {
      const Vectors run = add_run(lost, first);
      each([&](int part) {
        const Vector<T> next = hn::Add(total.parts[part], run.parts[part]);
        const Vector<T> error = hn::Sub(run.parts[part], hn::Sub(next, total.parts[part]));
        lost.parts[part] = hn::IfThenElseZero(hn::IsFinite(next), error);
        total.parts[part] = next;
      });
    }
    return total;
  }
};

struct Max {
  static constexpr int kUnrolled = 2;

  template <class Window, class T = Window::Element>
  static HWY_INLINE auto of(const Window& window) {
    return window.greatest(-std::numeric_limits<T>::infinity(), [](Vector<T> x) { return x; });
  }

  template <class V>
  static HWY_INLINE auto reaches(V x, V best) {
    return hn::Or(hn::Eq(x, best), hn::IsNaN(x));
  }

  template <class Window>
  static HWY_INLINE void forward(const Window& window) {
    const auto best = of(window);
    Window::each([&](int part) { window.set_y(best.parts[part], part); });
  }

  template <class Window, class T = Window::Element>
  static HWY_INLINE void backward(const Window& window) {
    const auto best = of(window);
    typename Window::Vectors unclaimed{};
    Window::each([&](int part) { unclaimed.parts[part] = window.y_gradient(part); });
    const auto claim = [&](std::int64_t offset, int part) {
      const auto wins = reaches(window.x(offset, part), best.parts[part]);
      const Vector<T> claimed = hn::IfThenElseZero(wins, unclaimed.parts[part]);
      unclaimed.parts[part] = hn::IfThenZeroElse(wins, unclaimed.parts[part]);
      return claimed;
    };
    window.each_tap({0, window.patch.written.begin}, claim);
    window.spread(claim);
  }

  template <class Window>
  static HWY_INLINE void select(const Window& window) {
    const auto best = of(window);
    auto chosen = Window::filled(0);
    // Backwards, so that the first of tied cells stays.
    for (std::int64_t tap = window.patch.taps; tap-- > 0;) {
      window.each_tap({tap, tap + 1}, [&](std::int64_t offset, int part) {
        const auto wins = reaches(window.x(offset, part), best.parts[part]);
        chosen.parts[part] = hn::IfThenElse(wins, window.value(offset, part), chosen.parts[part]);
      });
    }
    Window::each([&](int part) { window.set_y(chosen.parts[part], part); });
  }
};

struct Average {
  static constexpr int kUnrolled = 2;

  template <class Window, class T = Window::Element>
  static HWY_INLINE void forward(const Window& window) {
    const Vector<T> divisor = splat(static_cast<T>(window.patch.divisor));
    const auto sums = window.sum([](Vector<T> x, int /*part*/) { return x; });
    Window::each([&](int part) { window.set_y(hn::Div(sums.parts[part], divisor), part); });
  }

  template <class Window, class T = Window::Element>
  static HWY_INLINE void backward(const Window& window) {
    const Vector<T> divisor = splat(static_cast<T>(window.patch.divisor));
    typename Window::Vectors share{};
    Window::each([&](int part) { share.parts[part] = hn::Div(window.y_gradient(part), divisor); });
    window.spread([&](std::int64_t /*offset*/, int part) { return share.parts[part]; });
  }
};

// The bases that weigh most are near 1, where a logarithm loses nothing.
template <class T>
HWY_NOINLINE Vector<T> any_power(Vector<T> base, T exponent) {
  return vector_exp<T>(hn::Mul(splat(exponent), vector_log<T>(base)));
}

// For a base that is not negative.
template <class T>
HWY_INLINE Vector<T> power(Vector<T> base, double exponent) {
  if (exponent == 2) return hn::Mul(base, base);
  if (exponent == 1) return base;
  if (exponent == 0.5) return hn::Sqrt(base);
  if (exponent == 3) return hn::Mul(hn::Mul(base, base), base);
  return exponent == 0 ? splat(T{1}) : any_power<T>(base, static_cast<T>(exponent));
}

// A window is divided by its greatest magnitude, so that no power overflows or vanishes where the norm would not.
struct PNorm {
  static constexpr int kUnrolled = 1;

  template <class T>
  struct Scaled {
    Vector<T> scale;
    Vector<T> sum;
  };

  template <class Window, class T = Window::Element>
  static HWY_INLINE Scaled<T> of(const Window& window) {
    const Vector<T> greatest = window.greatest(0, [](Vector<T> x) { return hn::Abs(x); }).parts[0];
    const auto usable = hn::And(hn::IsFinite(greatest), hn::Gt(greatest, splat(T{0})));
    const Vector<T> scale = hn::IfThenElse(usable, greatest, splat(T{1}));
    const auto term = [&](Vector<T> x, int /*part*/) { return power<T>(hn::Div(hn::Abs(x), scale), window.patch.p); };
    return {scale, window.sum(term).parts[0]};
  }

  template <class Window, class T = Window::Element>
  static HWY_INLINE void forward(const Window& window) {
    const Scaled<T> norm = of(window);
    window.set_y(hn::Mul(norm.scale, power<T>(norm.sum, 1 / window.patch.p)), 0);
  }

  template <class Window, class T = Window::Element>
  static HWY_INLINE void backward(const Window& window) {
    const double p = window.patch.p;
    const Scaled<T> norm = of(window);
    const Vector<T> zero = splat(T{0});
    const Vector<T> gradient = window.y_gradient(0);
    const Vector<T> factor = hn::Div(gradient, power<T>(norm.sum, 1 - 1 / p));
    window.spread([&](std::int64_t offset, int part) {
      const Vector<T> x = window.x(offset, part);
      const Vector<T> slope = hn::CopySign(power<T>(hn::Div(hn::Abs(x), norm.scale), p - 1), x);
      const auto flat = hn::Or(hn::Eq(x, zero), hn::Eq(gradient, zero));
      return hn::IfThenZeroElse(flat, hn::Mul(slope, factor));
    });
  }
};

template <class Type, PoolPass kPass, class Window>
HWY_INLINE void reduce(const Window& window) {
  if constexpr (kPass == PoolPass::backward) {
    Type::backward(window);
  } else if constexpr (kPass == PoolPass::select) {
    Type::select(window);
  } else {
    Type::forward(window);
  }
}

template <class T, class Type, PoolPass kPass>
HWY_FLATTEN void pool_patch(const PoolPatch& given) {
  // A copy that no store can alias stays in registers.
  const PoolPatch patch = given;
  constexpr std::int64_t kWide = Type::kUnrolled * kLanes<T>;
  for (std::int64_t depth = 0; depth < patch.counts[0]; ++depth) {
    for (std::int64_t row = 0; row < patch.counts[1]; ++row) {
      std::int64_t x = depth * patch.x_steps[0] + row * patch.x_steps[1];
      std::int64_t y = depth * patch.y_steps[0] + row * patch.y_steps[1];
      for (std::int64_t column = 0; column < patch.counts[2]; ++column, x += patch.x_steps[2], y += patch.y_steps[2]) {
        std::int64_t done = 0;
        for (; done + kWide <= patch.channels; done += kWide) {
          reduce<Type, kPass>(Cells<T, Type::kUnrolled, false>{patch, x + done, y + done, kLanes<T>});
        }
        if (Type::kUnrolled > 1 && done + kLanes<T> <= patch.channels) {
          reduce<Type, kPass>(Cells<T, 1, false>{patch, x + done, y + done, kLanes<T>});
          done += kLanes<T>;
        }
        if (kLanes<T> > 1 && done < patch.channels) {
          reduce<Type, kPass>(Cells<T, 1, true>{patch, x + done, y + done, patch.channels - done});
        }
      }
    }
  }
}

template <class Type, PoolPass kPass>
PoolLoop loop_of(DType dtype) {
  return with_real(dtype, []<class T>(T) { return pool_patch<T, Type, kPass>; });
}

template <PoolPass kPass>
PoolLoop loop_of(const Pooling& pooling) {
  if (pooling.type == PoolType::max) return loop_of<Max, kPass>(pooling.dtype);
  if (pooling.type == PoolType::avg) return loop_of<Average, kPass>(pooling.dtype);
  return loop_of<PNorm, kPass>(pooling.dtype);
}

}  // namespace

PoolLoop pool_loop(const Pooling& pooling, PoolPass pass) {
  if (pass == PoolPass::select) return loop_of<Max, PoolPass::select>(pooling.dtype);
  return pass == PoolPass::backward ? loop_of<PoolPass::backward>(pooling) : loop_of<PoolPass::forward>(pooling);
}

}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {

HWY_EXPORT(pool_loop);

namespace {

Kernel banded(const Pooling& pooling, PoolPass pass) {
  return pool_in_bands(pooling, pass, HWY_DYNAMIC_DISPATCH(pool_loop)(pooling, pass));
}

}  // namespace

Kernel pool(const Pooling& pooling) {
  if (std::optional<Kernel> kernel = pool_in_planes(pooling, false)) return std::move(*kernel);
  return banded(pooling, PoolPass::forward);
}

Kernel pool_bp(const Pooling& pooling) {
  if (std::optional<Kernel> kernel = pool_in_planes(pooling, true)) return std::move(*kernel);
  return banded(pooling, PoolPass::backward);
}

Kernel max_pool_select(DType dtype, const Window& window) {
  return banded({.dtype = dtype, .window = window, .type = PoolType::max}, PoolPass::select);
}

}  // namespace dodiff::kernels
#endif
