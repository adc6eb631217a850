#include "kernels/normalize/layer_norm.hpp"

#include <algorithm>
#include <cmath>

#include "base/elements.hpp"
#include "kernels/common/blocks.hpp"
#include "kernels/reduce/reduce.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/normalize/layer_norm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/normalize/row_statistics-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

// Each stage ends in a long chain of dependent instructions, so it is done for several rows before the next.
constexpr std::int64_t kGroup = 4;

template <class T, bool kZoomed = false>
HWY_NOINLINE HWY_FLATTEN void forward(const LayerNorm& problem, const KernelCall& call, std::int64_t begin,
                                      std::int64_t end) {
  const Row<T> row{problem.columns};
  const T* scale = call.input<T>(1);
  const T* bias = problem.is_centered ? call.input<T>(2) : nullptr;
  Statistics<T, kZoomed> statistics[kGroup]{};
  for (; begin < end; begin += kGroup) {
    const std::int64_t rows = std::min(kGroup, end - begin);
    const T* x = call.input<T>(0) + begin * row.length;
    T* y = call.output<T>() + begin * row.length;
    if (!measure(problem, x, rows, statistics)) {
      forward<T, true>(problem, call, begin, begin + rows);
      continue;
    }
    for (std::int64_t r = 0; r < rows; ++r, x += row.length, y += row.length) {
      const Statistics<T, kZoomed> own = statistics[r];
      row.each([&](auto at) HWY_ATTR {
        const Vector<T> shift = bias != nullptr ? at.read(bias) : splat<T>(-0.0);
        at.write(hn::MulAdd(own.normalized(at.read(x)), at.read(scale), shift), y);
      });
    }
  }
}

// Writes x's gradient for some rows, and adds to the sums for the scale's and the bias's.
template <class T, bool kZoomed = false>
HWY_NOINLINE HWY_FLATTEN void backward(const LayerNorm& problem, const KernelCall& call, std::int64_t begin,
                                       std::int64_t end, T* scale_sums, T* bias_sums) {
  const Row<T> row{problem.columns};
  const Vector<T> share = splat(1 / static_cast<T>(row.length));
  const T* scale = call.input<T>(1);
  const T* gradients = call.input<T>(problem.is_centered ? 3 : 2);
  Statistics<T, kZoomed> statistics[kGroup]{};
  for (; begin < end; begin += kGroup) {
    const std::int64_t rows = std::min(kGroup, end - begin);
    if (!measure(problem, call.input<T>(0) + begin * row.length, rows, statistics)) {
      backward<T, true>(problem, call, begin, begin + rows, scale_sums, bias_sums);
      continue;
    }
    Vector<T> means[kGroup];
    Vector<T> slopes[kGroup];
    for (std::int64_t r = 0; r < rows; ++r) {
      const T* x = call.input<T>(0) + (begin + r) * row.length;
      const T* gradient = gradients + (begin + r) * row.length;
      const Statistics<T, kZoomed> own = statistics[r];
      means[r] = !problem.is_centered ? splat<T>(0) : share * row.sum([&](auto at) HWY_ATTR {
        at.write(at.read(bias_sums) + at.read(gradient), bias_sums);
        return at.read(gradient) * at.read(scale);
      });
      slopes[r] = share * row.sum([&](auto at) HWY_ATTR {
        const Vector<T> term =
            hn::IfThenZeroElse(at.read(gradient) == splat<T>(0), at.read(gradient) * own.normalized(at.read(x)));
        at.write(at.read(scale_sums) + term, scale_sums);
        return term * at.read(scale);
      });
    }
    for (std::int64_t r = 0; r < rows; ++r) {
      const T* x = call.input<T>(0) + (begin + r) * row.length;
      const T* gradient = gradients + (begin + r) * row.length;
      T* result = call.output<T>() + (begin + r) * row.length;
      const Statistics<T, kZoomed> own = statistics[r];
      const Vector<T> mean = means[r];
      const Vector<T> slope = slopes[r];
      // A row that nothing depends on has no gradient, even if it or the scale holds a NaN.
      if (!std::isfinite(hn::GetLane(own.inverse_deviation * slope)) &&
          std::all_of(gradient, gradient + row.length, [](T value) { return value == 0; })) {
        std::fill_n(result, row.length, T{0});
        continue;
      }
      row.each([&](auto at) HWY_ATTR {
        const Vector<T> spread = hn::MulAdd(own.normalized(at.read(x)), slope, mean);
        at.write(hn::MulSub(at.read(gradient), at.read(scale), spread) * own.inverse_deviation, result);
      });
    }
  }
}

double nanoseconds_of(const LayerNorm& problem) {
  const auto bytes = static_cast<double>(problem.columns) * static_cast<double>(size_of(problem.dtype));
  return static_cast<double>(problem.rows) * (10 + streaming_nanoseconds(2 * bytes));
}

Kernel bind_layer_norm(const LayerNorm& problem) {
  const Blocks blocks(problem.rows, nanoseconds_of(problem));
  const auto run = [=, rows = with_real(problem.dtype, []<class T>(T) { return forward<T>; })](const KernelCall& call) {
    call.for_each_block(blocks.count(), [&](std::int64_t block, std::byte*) {
      rows(problem, call, blocks.begin(block), blocks.end(block));
    });
  };
  return {.run = run, .parallel = blocks.parallel()};
}

template <class T>
Kernel bind_backward(const LayerNorm& problem) {
  // Each part has sums of its own, of few enough rows to stay accurate.
  constexpr std::int64_t kMostRows = 256;
  constexpr std::int64_t kLeastRows = 4;
  const double nanoseconds = 2 * nanoseconds_of(problem);
  const std::int64_t part_rows =
      std::clamp(ceil_divide(problem.rows, Blocks::worthwhile(nanoseconds)), kLeastRows, kMostRows);
  const std::int64_t parts = ceil_divide(problem.rows, part_rows);
  const Blocks blocks(parts, nanoseconds);
  const Reducer total(Combine::sum, problem.dtype, {parts, problem.columns}, {0});
  const std::size_t sums_bytes = aligned(memory_for(parts * problem.columns, sizeof(T)));
  const auto run = [=](const KernelCall& call) {
    T* scale_sums = reinterpret_cast<T*>(call.workspace);
    T* bias_sums = reinterpret_cast<T*>(call.workspace + sums_bytes);
    blocks.for_each_item(call, [&](std::int64_t part, std::byte*) {
      std::fill_n(scale_sums + part * problem.columns, problem.columns, T{0});
      std::fill_n(bias_sums + part * problem.columns, problem.columns, T{0});
      backward(problem, call, part * part_rows, std::min(problem.rows, (part + 1) * part_rows),
               scale_sums + part * problem.columns, bias_sums + part * problem.columns);
    });
    total.run(call, scale_sums, call.outputs[1], call.workspace + 2 * sums_bytes);
    if (problem.is_centered) total.run(call, bias_sums, call.outputs[2], call.workspace + 2 * sums_bytes);
  };
  return {.run = run,
          .workspace_bytes = sum_of_bytes({sums_bytes, sums_bytes, total.workspace_bytes()}),
          .parallel = blocks.parallel() || total.parallel()};
}

Kernel bind_layer_norm_bp(const LayerNorm& problem) {
  return with_real(problem.dtype, [&]<class T>(T) { return bind_backward<T>(problem); });
}

}  // namespace
}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {

HWY_EXPORT(bind_layer_norm);
HWY_EXPORT(bind_layer_norm_bp);

Kernel layer_norm(const LayerNorm& problem) { return HWY_DYNAMIC_DISPATCH(bind_layer_norm)(problem); }
Kernel layer_norm_bp(const LayerNorm& problem) { return HWY_DYNAMIC_DISPATCH(bind_layer_norm_bp)(problem); }

}  // namespace dodiff::kernels
#endif
