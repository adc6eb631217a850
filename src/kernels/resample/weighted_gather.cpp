#include "kernels/resample/weighted_gather.hpp"

#include <algorithm>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "kernels/common/copy.hpp"
#include "kernels/reduce/row_sums.hpp"

namespace dodiff::kernels {
namespace {

// The offsets, in elements, of what belongs to one point.
struct Point {
  std::int64_t table;
  std::int64_t taps;
  std::int64_t result;
};

// Calls `visit(call, point)` for each point, in order within a run of `together` of them.
template <class Visit>
Kernel for_each_point(const WeightedGather& problem, std::int64_t together, const Visit& visit) {
  const std::int64_t count = problem.batch * problem.points;
  if (count == 0) return {.run = [](const KernelCall& /*call*/) {}};
  const Blocks blocks(count, static_cast<double>(count * problem.taps) * (1 + static_cast<double>(problem.length) / 8),
                      together);
  const auto run = [=](const KernelCall& call) {
    call.for_each_block(blocks.count(), [&](std::int64_t block, std::byte* /*scratch*/) {
      for (std::int64_t next = blocks.begin(block), end = blocks.end(block); next < end;) {
        const std::int64_t sample = next / problem.points;
        const std::int64_t first = sample * problem.points;
        for (const std::int64_t last = std::min(end, first + problem.points); next < last; ++next) {
          const std::int64_t taps = first * problem.taps + next - first;
          for (std::int64_t tap = 0; tap < problem.taps; ++tap) {
            const std::int64_t index = call.input<std::int64_t>(0)[taps + tap * problem.points];
            if (index >= problem.rows)
              fail(ErrorKind::out_of_range, "the index {} is out of range for {} rows", index, problem.rows);
          }
          visit(call,
                Point{.table = sample * problem.rows * problem.length, .taps = taps, .result = next * problem.length});
        }
      }
    });
  };
  return {.run = run, .parallel = blocks.parallel()};
}

template <class T>
WeightedRows<T> rows_of(const WeightedGather& problem, const KernelCall& call, Point point) {
  return {call.input<std::int64_t>(0) + point.taps, call.input<T>(1) + point.taps, problem.taps, problem.points};
}

}  // namespace

Kernel weighted_gather(const WeightedGather& problem) {
  return with_real(problem.dtype, [&]<class T>(T type) {
    return for_each_point(problem, 1, [problem, sums = row_sums(type)](const KernelCall& call, Point point) {
      sums.sum(rows_of<T>(problem, call, point), call.input<T>(2) + point.table, problem.length,
               call.output<T>() + point.result);
    });
  });
}

Kernel weighted_scatter(const WeightedGather& problem) {
  Kernel kernel = with_real(problem.dtype, [&]<class T>(T type) {
    return for_each_point(problem, problem.points,
                          [problem, sums = row_sums(type)](const KernelCall& call, Point point) {
                            sums.spread(rows_of<T>(problem, call, point), call.input<T>(2) + point.result,
                                        problem.length, call.output<T>() + point.table);
                          });
  });
  const std::size_t bytes = byte_count({problem.dtype, {problem.batch, problem.rows, problem.length}});
  kernel.parallel = kernel.parallel || zeroing_blocks(bytes).parallel();
  kernel.run = [bytes, add = std::move(kernel.run)](const KernelCall& call) {
    fill_zeros(call, call.outputs[0], bytes);
    add(call);
  };
  return kernel;
}

Kernel gathered_dots(const WeightedGather& problem) {
  return with_real(problem.dtype, [&]<class T>(T type) {
    return for_each_point(problem, 1, [problem, sums = row_sums(type)](const KernelCall& call, Point point) {
      for (std::int64_t tap = 0, at = point.taps; tap < problem.taps; ++tap, at += problem.points) {
        const std::int64_t index = call.input<std::int64_t>(0)[at];
        call.output<T>()[at] = index < 0 ? 0
                                         : sums.dot(call.input<T>(1) + point.table + index * problem.length,
                                                    call.input<T>(2) + point.result, problem.length);
      }
    });
  });
}

}  // namespace dodiff::kernels
