#include "kernels/elementwise/adam.hpp"

#include "base/elements.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/elementwise/adam.cpp"
#include <hwy/foreach_target.h>

#include "kernels/common/blocks.hpp"
#include "kernels/common/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

template <class T>
HWY_FLATTEN void update(const KernelCall& call, const AdamSettings& settings, std::int64_t begin, std::int64_t end) {
  const auto beta1 = splat(static_cast<T>(settings.beta1));
  const auto beta2 = splat(static_cast<T>(settings.beta2));
  const auto gain1 = splat(static_cast<T>(1 - settings.beta1));
  const auto gain2 = splat(static_cast<T>(1 - settings.beta2));
  const auto epsilon = splat(static_cast<T>(settings.epsilon));
  const auto step_size = splat(*call.input<T>(4));
  const auto correction = splat(*call.input<T>(5));
  const T* const inputs[] = {call.input<T>(0), call.input<T>(1), call.input<T>(2), call.input<T>(3)};
  T* const outputs[] = {call.output<T>(0), call.output<T>(1), call.output<T>(2)};

  const auto step = [&](std::int64_t at, const auto& read, const auto& write) {
    const auto parameter = read(inputs[0] + at);
    const auto gradient = read(inputs[3] + at);
    const auto first = hn::MulAdd(beta1, read(inputs[1] + at), gain1 * gradient);
    const auto second = hn::MulAdd(beta2, read(inputs[2] + at), gain2 * gradient * gradient);
    write(first, outputs[1] + at);
    write(second, outputs[2] + at);
    write(hn::NegMulAdd(step_size, first / hn::MulAdd(hn::Sqrt(second), correction, epsilon), parameter),
          outputs[0] + at);
  };
  for (; begin + kLanes<T> <= end; begin += kLanes<T>) {
    step(begin, [](const T* source) { return load(source); }, [](Vector<T> value, T* target) { store(value, target); });
  }
  if (const std::int64_t rest = end - begin; rest > 0) {
    step(
        begin, [rest](const T* source) { return load_first(source, rest); },
        [rest](Vector<T> value, T* target) { store_first(value, target, rest); });
  }
}

}  // namespace

AdamUpdate adam_update(DType dtype) {
  return with_real(dtype, []<class T>(T) { return update<T>; });
}

}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {

HWY_EXPORT(adam_update);

AdamUpdate adam_loop(DType dtype) { return HWY_DYNAMIC_DISPATCH(adam_update)(dtype); }

Kernel adam_kernel(DType dtype, std::int64_t count, const AdamSettings& settings) {
  const AdamUpdate update = adam_loop(dtype);
  const auto elements = static_cast<double>(count);
  const Blocks blocks(count, streaming_nanoseconds(4 * elements * static_cast<double>(size_of(dtype))), 16);
  return {.run =
              [=](const KernelCall& call) {
                call.for_each_block(blocks.count(), [&](std::int64_t block, std::byte* /*scratch*/) {
                  update(call, settings, blocks.begin(block), blocks.end(block));
                });
              },
          .parallel = blocks.parallel(),
          .flops = 13 * elements};
}

}  // namespace dodiff::kernels
#endif
