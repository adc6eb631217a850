#include "kernels/attention/rotary.hpp"

#include "base/elements.hpp"
#include "dodiff/compiler.h"
#include "kernels/common/blocks.hpp"

namespace dodiff::kernels {
namespace {

// Pair i of a row is first[i * step] and second[i * step].
template <class T>
struct Pairs {
  T* first;
  T* second;
  std::int64_t step;
};

// The matrix is [[cos a, -sign sin a], [sign sin b, cos b]].
template <class T, bool kChained = false>
DODIFF_ALWAYS_INLINE void rotate_pairs(std::int64_t count, Pairs<const T> x, Pairs<const T> cosines,
                                       Pairs<const T> sines, T sign, T* DODIFF_RESTRICT first,
                                       T* DODIFF_RESTRICT second, std::int64_t step) {
  const auto times = [](T a, T b) { return kChained && (a == 0 || b == 0) ? 0 : a * b; };
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) {
    const T a = x.first[i * x.step];
    const T b = x.second[i * x.step];
    first[i * step] = times(a, cosines.first[i * cosines.step]) - times(b, sign * sines.first[i * sines.step]);
    second[i * step] = times(b, cosines.second[i * cosines.step]) + times(a, sign * sines.second[i * sines.step]);
  }
}

template <class T>
void rotate_row(const Rotary& problem, const KernelCall& call, const std::array<std::int64_t, 3>& offsets, T* result) {
  const std::int64_t count = problem.sizes.back() / 2;
  const auto pairs_of = [&](std::size_t input) -> Pairs<const T> {
    const T* row = call.input<T>(input) + offsets[input];
    const std::int64_t stride = problem.strides[input].back();
    if (input > 0 && problem.by_pair) return {row, row, stride};
    return problem.interleaved ? Pairs<const T>{row, row + stride, 2 * stride}
                               : Pairs<const T>{row, row + count * stride, stride};
  };
  const Pairs<const T> x = pairs_of(0);
  const Pairs<const T> cosines = pairs_of(1);
  Pairs<const T> sines = pairs_of(2);
  if (problem.transposed) std::swap(sines.first, sines.second);
  const T sign = problem.transposed ? -1 : 1;
  T* second = result + (problem.interleaved ? 1 : count);
  const std::int64_t step = problem.interleaved ? 2 : 1;
  if (!problem.interleaved && x.step == 1 && cosines.step == 1 && sines.step == 1) {
    // With the steps in sight, the compiler vectorises the loop.
    rotate_pairs<T>(count, {x.first, x.second, 1}, {cosines.first, cosines.second, 1}, {sines.first, sines.second, 1},
                    sign, result, second, 1);
  } else {
    rotate_pairs(count, x, cosines, sines, sign, result, second, step);
  }
  if (!problem.chained) return;
  // Only a NaN can be wrong, and the sum shows whether there is one.
  T sum = 0;
#pragma omp simd reduction(+ : sum)
  for (std::int64_t i = 0; i < 2 * count; ++i) sum += result[i] * 0;
  if (sum != 0) rotate_pairs<T, true>(count, x, cosines, sines, sign, result, second, step);
}

template <class T>
void rotate_rows(const Rotary& problem, const KernelCall& call, std::int64_t begin, std::int64_t end) {
  const std::size_t axes = problem.sizes.size() - 1;
  const std::int64_t run = axes == 0 ? 1 : problem.sizes[axes - 1];
  std::array<std::int64_t, 3> offsets{};
  for (std::int64_t row = begin, left = 0; row < end; ++row, --left) {
    if (left > 0) {
      for (std::size_t input = 0; input < offsets.size(); ++input) offsets[input] += problem.strides[input][axes - 1];
    } else {
      left = run - row % run;
      offsets = {};
      std::int64_t rest = row;
      for (std::size_t axis = axes; axis-- > 0; rest /= problem.sizes[axis]) {
        for (std::size_t input = 0; input < offsets.size(); ++input) {
          offsets[input] += rest % problem.sizes[axis] * problem.strides[input][axis];
        }
      }
    }
    rotate_row(problem, call, offsets, call.output<T>() + row * problem.sizes.back());
  }
}

}  // namespace

Kernel rotary(const Rotary& problem) {
  const std::int64_t count = product(problem.sizes);
  const Blocks blocks(count / problem.sizes.back(), static_cast<double>(count) / 4);
  const auto rows = with_real(problem.dtype, []<class T>(T) { return rotate_rows<T>; });
  const auto run = [=](const KernelCall& call) {
    call.for_each_block(blocks.count(), [&](std::int64_t block, std::byte*) {
      rows(problem, call, blocks.begin(block), blocks.end(block));
    });
  };
  return {.run = run, .parallel = blocks.parallel()};
}

}  // namespace dodiff::kernels
