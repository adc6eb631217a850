#include "kernels/conv/bias.hpp"

#include <utility>

#include "dodiff/compiler.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/conv/bias.cpp"
#include <hwy/foreach_target.h>

#include "kernels/common/lines-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

template <class T>
HWY_FLATTEN void add_bias(const KernelCall& call, const Tile& tile, std::int64_t channels, Rectifier rectifier) {
  const RectifierBounds<T> bounds(rectifier);
  const Vector<T> low = splat(bounds.low);
  const Vector<T> high = splat(bounds.high);
  const T* const biases = call.input<T>(2) + tile.column;
  T* const first = call.output<T>() + tile.row * channels + tile.column;
  const std::int64_t size = tile.rows * channels;
  Row<T>{tile.columns}.each([&](auto at) HWY_ATTR {
    const Vector<T> bias = at.read(biases);
    DODIFF_UNROLL(2)
    for (std::int64_t i = 0; i < size; i += channels)
      at.write(at_most<T>(at_least<T>(at.read(first + i) + bias, low), high), first + i);
  });
}

auto bias_loop(DType dtype) { return dtype == float32 ? add_bias<float> : add_bias<double>; }

}  // namespace
}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {

HWY_EXPORT(bias_loop);

namespace {

class BiasEpilogue final : public Epilogue {
 public:
  using Function = void (*)(const KernelCall&, const Tile&, std::int64_t, Rectifier);

  BiasEpilogue(const KernelCall& call, Function loop, std::int64_t channels, Rectifier rectifier)
      : call_(call), loop_(loop), channels_(channels), rectifier_(rectifier) {}

  void run(const Tile& tile) const override {
    loop_(call_, tile, channels_, rectifier_);
    call_.finish(tile);
  }

 private:
  const KernelCall& call_;
  Function loop_;
  std::int64_t channels_;
  Rectifier rectifier_;
};

}  // namespace

Kernel with_bias(Kernel kernel, DType dtype, std::int64_t channels, Rectifier rectifier) {
  kernel.run = [run = std::move(kernel.run), loop = HWY_DYNAMIC_DISPATCH(bias_loop)(dtype), channels,
                rectifier](const KernelCall& call) {
    const BiasEpilogue epilogue(call, loop, channels, rectifier);
    run({call.inputs, call.outputs, call.workspace, call.workers, &epilogue});
  };
  return kernel;
}

}  // namespace dodiff::kernels
#endif
