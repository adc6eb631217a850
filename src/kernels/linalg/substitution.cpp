#include "kernels/linalg/substitution.hpp"

#include <algorithm>

#include "base/elements.hpp"
#include "kernels/gemm/gemm.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/linalg/substitution.cpp"
#include <hwy/foreach_target.h>

#include "kernels/common/lines-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

// Columns are independent, and are shared out in strips of this many.
constexpr std::int64_t kStrip = 64;
// Up to this many rows are solved one by one. More are halved, which leaves most of the work to matrix products.
constexpr std::int64_t kFewRows = 12;

// One strip. A row that is not yet solved holds the products that have reached it, less its right-hand side.
template <class T>
struct Strip {
  const Gemm<T>& gemm;
  Matrix<const T> triangle;
  Matrix<T> x;
  std::int64_t columns;
  bool forward;
  bool unit_diagonal;
  std::byte* scratch;

  T* row(std::int64_t i) const { return x.data + i * x.rows.stride; }

  HWY_FLATTEN void solve_each(std::int64_t begin, std::int64_t end) const {
    const std::int64_t first = forward ? begin : end - 1;
    const std::int64_t step = forward ? 1 : -1;
    for (std::int64_t done = 0; done < end - begin; ++done) {
      const std::int64_t i = first + done * step;
      const T* factors = triangle.data + i * triangle.rows.stride;
      const Vector<T> divisor = splat(unit_diagonal ? T{-1} : -factors[i * triangle.columns.stride]);
      Row<T>{columns}.each([&](auto at) HWY_ATTR {
        Vector<T> total = at.read(row(i));
        for (std::int64_t j = first; j != i; j += step)
          total = hn::MulAdd(splat(factors[j * triangle.columns.stride]), at.read(row(j)), total);
        // A zero gradient stays zero in a singular matrix too.
        const auto vanishes = hn::And(total == splat<T>(0), divisor == splat<T>(0));
        at.write(hn::IfThenZeroElse(vanishes, total / divisor), row(i));
      });
    }
  }

  void solve(std::int64_t begin, std::int64_t end) const {
    if (end - begin <= kFewRows) {
      solve_each(begin, end);
      return;
    }
    const std::int64_t half = (end - begin) / 2;
    const std::int64_t rest = end - begin - half;
    const std::int64_t early = forward ? begin : begin + rest;
    const std::int64_t late = forward ? begin + half : begin;
    solve(early, early + half);
    gemm.multiply({.rows = rest, .depth = half, .columns = columns}, triangle.from(late, early),
                  Matrix<const T>{row(early), x.rows}, x.from(late, 0), scratch, true);
    solve(late, late + rest);
  }
};

template <class T>
void solve_strip(const Substitution& problem, const Gemm<T>& gemm, const KernelCall& call, std::int64_t matrix,
                 std::int64_t column, std::byte* scratch) {
  const Matrix<const T> stored{call.input<T>(0) + matrix * problem.size * problem.size, problem.size};
  const std::int64_t offset = matrix * problem.size * problem.columns + column;
  const Strip<T> strip{.gemm = gemm,
                       .triangle = problem.transpose ? stored.transposed() : stored,
                       .x = {call.output<T>() + offset, problem.columns},
                       .columns = std::min(kStrip, problem.columns - column),
                       .forward = problem.lower != problem.transpose,
                       .unit_diagonal = problem.unit_diagonal,
                       .scratch = scratch};
  for (std::int64_t i = 0; i < problem.size; ++i) {
    const T* b = call.input<T>(1) + offset + i * problem.columns;
    Row<T>{strip.columns}.each([&](auto at) HWY_ATTR { at.write(hn::Neg(at.read(b)), strip.row(i)); });
  }
  strip.solve(0, problem.size);
}

template <class T>
Kernel bind(const Substitution& problem) {
  const std::int64_t strips = ceil_divide(problem.columns, kStrip);
  const double elements = static_cast<double>(problem.count * problem.size) * static_cast<double>(problem.size);
  const Blocks blocks(problem.count * strips, elements * (0.5 + static_cast<double>(problem.columns) / 50));
  const Gemm<T> gemm;
  const auto run = [=](const KernelCall& call) {
    blocks.for_each_item(call, [&](std::int64_t item, std::byte* scratch) {
      solve_strip(problem, gemm, call, item / strips, item % strips * kStrip, scratch);
    });
  };
  return {.run = run,
          .scratch_bytes = gemm.scratch_bytes({.rows = problem.size, .depth = problem.size, .columns = kStrip}),
          .parallel = blocks.parallel(),
          .flops = elements * static_cast<double>(problem.columns)};
}

Kernel bind_substitution(const Substitution& problem) {
  return with_real(problem.dtype, [&]<class T>(T) { return bind<T>(problem); });
}

}  // namespace
}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {

HWY_EXPORT(bind_substitution);

Kernel substitute(const Substitution& problem) { return HWY_DYNAMIC_DISPATCH(bind_substitution)(problem); }

}  // namespace dodiff::kernels
#endif
