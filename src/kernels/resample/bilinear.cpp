#include "kernels/resample/bilinear.hpp"

#include <algorithm>

#include "base/elements.hpp"
#include "base/sizes.hpp"
#include "dodiff/compiler.h"
#include "kernels/common/blocks.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/resample/bilinear.cpp"
#include <hwy/foreach_target.h>

#include "kernels/common/lines-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

// The positions on either side of a place, and their weights. One that is not on the axis is 0, and one that lies
// outside it also has weight 0.
template <class T>
struct BilinearTaps {
  HWY_INLINE BilinearTaps(Vector<T> place, std::int64_t size) {
    const Vector<T> last = splat(static_cast<T>(size - 1));
    const Vector<T> below = hn::Floor(place);
    DODIFF_UNROLL(2)
    for (int side = 0; side < 2; ++side) {
      const Vector<T> position = below + splat(static_cast<T>(side));
      const Vector<T> weight = side == 0 ? splat<T>(1) - (place - below) : place - below;
      positions[side] = hn::IfThenElseZero(hn::And(position >= splat<T>(0), position <= last), position);
      weights[side] = hn::IfThenZeroElse(hn::Or(position < splat<T>(0), last < position), weight);
    }
  }

  Vector<T> positions[2];
  Vector<T> weights[2];
};

// Reads `count` points of one image, from the `first` on.
template <class T>
HWY_FLATTEN void read_points(const Bilinear& problem, const KernelCall& call, std::int64_t sample, std::int64_t first,
                             std::int64_t count) {
  using Integers = hn::RebindToSigned<Tag<T>>;
  const std::int64_t pixels = problem.height * problem.width;
  const T* image = call.input<T>(0) + sample * problem.channels * pixels;
  const T* rows = call.input<T>(1) + sample * problem.points + first;
  const T* columns = call.input<T>(2) + sample * problem.points + first;
  T* result = call.output<T>() + sample * problem.channels * problem.points + first;
  Row<T>{count}.each([&](auto at) HWY_ATTR {
    const BilinearTaps<T> down(at.read(rows), problem.height);
    const BilinearTaps<T> across(at.read(columns), problem.width);
    hn::Vec<Integers> offsets[4];
    Vector<T> weights[4];
    DODIFF_UNROLL(4)
    for (int tap = 0; tap < 4; ++tap) {
      const Vector<T> start = down.positions[tap / 2] * splat(static_cast<T>(problem.width));
      offsets[tap] = hn::ConvertTo(Integers(), start + across.positions[tap % 2]);
      weights[tap] = vector_chain<T>(down.weights[tap / 2], across.weights[tap % 2]);
    }
    for (std::int64_t channel = 0; channel < problem.channels; ++channel) {
      Vector<T> total = splat<T>(0);
      DODIFF_UNROLL(4)
      for (int tap = 0; tap < 4; ++tap) {
        total =
            total + vector_chain<T>(weights[tap], hn::GatherIndex(Tag<T>(), image + channel * pixels, offsets[tap]));
      }
      at.write(total, result + channel * problem.points);
    }
  });
}

Kernel bind_bilinear(const Bilinear& problem) {
  static constexpr std::int64_t kRun = 1024;
  const std::int64_t runs = ceil_divide(problem.points, kRun);
  const Blocks blocks(problem.batch * runs,
                      3.0 * static_cast<double>(problem.batch * problem.channels * problem.points));
  const auto read = with_real(problem.dtype, []<class T>(T) { return read_points<T>; });
  const auto run = [=](const KernelCall& call) {
    blocks.for_each_item(call, [&](std::int64_t item, std::byte* /*scratch*/) {
      const std::int64_t first = item % runs * kRun;
      read(problem, call, item / runs, first, std::min(problem.points - first, kRun));
    });
  };
  return {.run = run, .parallel = blocks.parallel()};
}

}  // namespace
}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {

HWY_EXPORT(bind_bilinear);

Kernel read_bilinear(const Bilinear& problem) { return HWY_DYNAMIC_DISPATCH(bind_bilinear)(problem); }

}  // namespace dodiff::kernels
#endif
