#include "kernels/normalize/group_norm.hpp"

#include "base/elements.hpp"
#include "kernels/common/blocks.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/normalize/group_norm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/normalize/row_statistics-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

// One group of one sample. Its planes are numbered through the whole batch.
template <class T, bool kZoomed>
struct ChannelGroup {
  HWY_INLINE ChannelGroup(const GroupNorm& problem, const T* x, std::int64_t index)
      : begin(index * problem.groups.columns / problem.positions),
        end(begin + problem.groups.columns / problem.positions),
        is_measured(measure(problem.groups, x + index * problem.groups.columns, 1, &statistics)) {}

  Statistics<T, kZoomed> statistics{};
  std::int64_t begin;
  std::int64_t end;
  bool is_measured;
};

template <class T, bool kZoomed = false>
HWY_NOINLINE HWY_FLATTEN void normalize_group(const GroupNorm& problem, const KernelCall& call, std::int64_t index) {
  const ChannelGroup<T, kZoomed> group(problem, call.input<T>(0), index);
  if (!group.is_measured) {
    normalize_group<T, true>(problem, call, index);
    return;
  }
  const Statistics<T, kZoomed> own = group.statistics;
  for (std::int64_t plane = group.begin; plane < group.end; ++plane) {
    const T* x = call.input<T>(0) + plane * problem.positions;
    T* y = call.output<T>() + plane * problem.positions;
    const Vector<T> scale = splat(call.input<T>(1)[plane % problem.channels]);
    const Vector<T> bias = splat(call.input<T>(2)[plane % problem.channels]);
    Row<T>{problem.positions}.each([&](auto at)
                                       HWY_ATTR { at.write(hn::MulAdd(own.normalized(at.read(x)), scale, bias), y); });
  }
}

// Products go through `chain`, so that a zero gradient gives zero even in a group that holds a NaN.
template <class T, bool kZoomed = false>
HWY_NOINLINE HWY_FLATTEN void differentiate_group(const GroupNorm& problem, const KernelCall& call,
                                                  std::int64_t index) {
  const ChannelGroup<T, kZoomed> group(problem, call.input<T>(0), index);
  if (!group.is_measured) {
    differentiate_group<T, true>(problem, call, index);
    return;
  }
  const Statistics<T, kZoomed> own = group.statistics;
  const Row<T> row{problem.positions};
  const Vector<T> share = splat(1 / static_cast<T>(problem.groups.columns));
  Vector<T> mean = splat<T>(0);
  Vector<T> slope = splat<T>(0);
  for (std::int64_t plane = group.begin; plane < group.end; ++plane) {
    const T* x = call.input<T>(0) + plane * row.length;
    const T* gradient = call.input<T>(2) + plane * row.length;
    const Vector<T> at_scale =
        row.sum([&](auto at) HWY_ATTR { return vector_chain<T>(at.read(gradient), own.normalized(at.read(x))); });
    const Vector<T> at_bias = row.sum([&](auto at) HWY_ATTR { return at.read(gradient); });
    call.output<T>(1)[plane] = hn::GetLane(at_scale);
    call.output<T>(2)[plane] = hn::GetLane(at_bias);
    const Vector<T> weight = splat(call.input<T>(1)[plane % problem.channels]) * share;
    slope = slope + vector_chain<T>(at_scale, weight);
    mean = mean + vector_chain<T>(at_bias, weight);
  }
  for (std::int64_t plane = group.begin; plane < group.end; ++plane) {
    const T* x = call.input<T>(0) + plane * row.length;
    const T* gradient = call.input<T>(2) + plane * row.length;
    T* result = call.output<T>() + plane * row.length;
    const Vector<T> scale = splat(call.input<T>(1)[plane % problem.channels]);
    row.each([&](auto at) HWY_ATTR {
      const Vector<T> spread = vector_chain<T>(own.normalized(at.read(x)), slope) + mean;
      at.write(vector_chain<T>(vector_chain<T>(at.read(gradient), scale) - spread, own.inverse_deviation), result);
    });
  }
}

Kernel bind_group_norm(const GroupNorm& problem, bool backward) {
  const LayerNorm& groups = problem.groups;
  const auto forwards = with_real(groups.dtype, []<class T>(T) { return normalize_group<T>; });
  const auto backwards = with_real(groups.dtype, []<class T>(T) { return differentiate_group<T>; });
  const double bytes = static_cast<double>(groups.rows * groups.columns) * static_cast<double>(size_of(groups.dtype));
  const Blocks blocks(groups.rows, streaming_nanoseconds((backward ? 5 : 3) * bytes));
  const auto run = [=, work = backward ? backwards : forwards](const KernelCall& call) {
    blocks.for_each_item(call, [&](std::int64_t index, std::byte* /*scratch*/) { work(problem, call, index); });
  };
  return {.run = run, .parallel = blocks.parallel()};
}

}  // namespace
}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {

HWY_EXPORT(bind_group_norm);

Kernel group_norm(const GroupNorm& problem) { return HWY_DYNAMIC_DISPATCH(bind_group_norm)(problem, false); }
Kernel group_norm_bp(const GroupNorm& problem) { return HWY_DYNAMIC_DISPATCH(bind_group_norm)(problem, true); }

}  // namespace dodiff::kernels
#endif
