#include "kernels/reduce/reduce.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <type_traits>
#include <utility>

#include "base/elements.hpp"

namespace dodiff::kernels {
namespace {

// A part is at most this long, which bounds the number of terms that one accumulator takes.
constexpr std::int64_t kLongestRow = 2048;
constexpr std::int64_t kMostRows = 512;
// A shorter part would leave too much for the next pass.
constexpr std::int64_t kLeastRows = 32;
// Multiples of this fill whole vectors on every instruction set.
constexpr std::int64_t kWholeVectors = 16;
constexpr std::int64_t kWidestTile = 2048;
constexpr std::int64_t kNarrow = 64;

// Neighbouring axes that are all reduced or all kept, as one.
struct Group {
  std::int64_t size;
  std::int64_t stride;
  bool reduced;
};

std::vector<Group> coalesce(const Sizes& sizes, const Sizes& axes) {
  std::vector<Group> groups;
  const Sizes strides = row_major_strides(sizes);
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 1) continue;
    const bool reduced = std::ranges::count(axes, static_cast<std::int64_t>(axis)) != 0;
    if (groups.empty() || groups.back().reduced != reduced) groups.push_back({1, 1, reduced});
    groups.back().size *= sizes[axis];
    groups.back().stride = strides[axis];
  }
  return groups;
}

std::int64_t count_of(const std::vector<Group>& groups, bool reduced) {
  std::int64_t count = 1;
  for (const Group& group : groups) count *= group.reduced == reduced ? group.size : 1;
  return count;
}

// Narrow rows are read several at a time, as one that fills whole vectors. The next pass combines those.
std::int64_t rows_read_as_one(const AroundAxis& around) {
  if (around.inner >= kNarrow) return 1;
  std::int64_t rows = kWholeVectors / std::gcd(kWholeVectors, around.inner);
  while (rows * around.inner < kNarrow / 2) rows *= 2;
  return around.size >= 8 * rows ? rows : 1;
}

ReducePass plan_pass(const AroundAxis& around, std::int64_t wanted_items) {
  const std::int64_t length = around.size * around.inner;
  if (around.inner == 1) {
    return {around.outer, length, 1, kLongestRow, std::max<std::int64_t>(1, ceil_divide(length, kLongestRow)), 1, 1};
  }
  // Threads share out rows before columns, so that each reads the rows that it wrote in the step before.
  const std::int64_t width = around.inner * rows_read_as_one(around);
  const std::int64_t rows = ceil_divide(length, width);
  const std::int64_t part_rows =
      std::clamp(ceil_divide(rows, ceil_divide(wanted_items, around.outer)), kLeastRows, kMostRows);
  const std::int64_t parts = ceil_divide(rows, part_rows);
  const std::int64_t share = ceil_divide(width, ceil_divide(wanted_items, around.outer * parts));
  const std::int64_t tile = std::min(round_up(share, kNarrow), kWidestTile);
  return {around.outer, length, width, part_rows * width, parts, tile, ceil_divide(width, tile)};
}

Kernel kernel_of(Reducer reducer) {
  Kernel kernel{.workspace_bytes = reducer.workspace_bytes(), .parallel = reducer.parallel()};
  kernel.run = [reducer = std::move(reducer)](const KernelCall& call) {
    reducer.run(call, call.inputs[0], call.outputs[0], call.workspace);
  };
  return kernel;
}

// Calls `visit` with each element that the reduced groups among the first `count` span, starting at `x`.
template <class T, class Visit>
void for_each_reduced(const std::vector<Group>& groups, std::size_t count, const T* x, const Visit& visit) {
  while (count > 0 && !groups[count - 1].reduced) --count;
  if (count == 0) return visit(*x);
  const Group& group = groups[count - 1];
  for (std::int64_t i = 0; i < group.size; ++i) {
    if (count == 1 || (count == 2 && !groups[0].reduced)) {
      visit(x[i * group.stride]);
    } else {
      for_each_reduced(groups, count - 1, x + i * group.stride, visit);
    }
  }
}

// Where the terms of the result's element `index` start.
template <class T>
const T* first_term(const std::vector<Group>& groups, const T* x, std::int64_t index) {
  for (std::size_t i = groups.size(); i-- > 0;) {
    if (groups[i].reduced) continue;
    x += index % groups[i].size * groups[i].stride;
    index /= groups[i].size;
  }
  return x;
}

// One element of the mean, for when the float32 sum may have overflowed.
float wide_mean(const std::vector<Group>& groups, const float* x, std::int64_t index) {
  double total = 0;
  for_each_reduced(groups, groups.size(), first_term(groups, x, index), [&](double value) { total += value; });
  return static_cast<float>(total / static_cast<double>(count_of(groups, true)));
}

// One element of sqrt(sum(x²) / divisor), for when the plain sum has overflowed or lost terms to underflow.
template <class T>
T rescaled_norm(const std::vector<Group>& groups, const T* x, std::int64_t index, double divisor = 1) {
  x = first_term(groups, x, index);
  T largest = 0;
  for_each_reduced(groups, groups.size(), x, [&](T value) { largest = std::max(largest, std::abs(value)); });
  if (largest == 0 || std::isinf(largest)) return largest;
  double total = 0;
  for_each_reduced(groups, groups.size(), x, [&](double value) { total += (value / largest) * (value / largest); });
  return static_cast<T>(std::sqrt(total / divisor) * largest);
}

}  // namespace

Reducer::Reducer(Combine combine, DType dtype, const Sizes& sizes, const Sizes& axes, Finish finish)
    : finish_(std::move(finish)) {
  std::vector<Group> groups = coalesce(sizes, axes);
  if (const std::int64_t terms = count_of(groups, true); terms <= 1 || count_of(groups, false) == 0) {
    add_steps(combine, dtype, {count_of(groups, false), terms, 1});
    return;
  }
  while (count_of(groups, true) > 1) {
    // The longest goes first, as it leaves the least behind.
    const auto next = std::ranges::max_element(groups, {}, [](const Group& g) { return g.reduced ? g.size : 0; });
    AroundAxis around{1, next->size, 1};
    for (auto group = groups.begin(); group != next; ++group) around.outer *= group->size;
    for (auto group = next + 1; group != groups.end(); ++group) around.inner *= group->size;
    add_steps(combine, dtype, around);
    groups.erase(next);
  }
}

void Reducer::add_steps(Combine combine, DType dtype, AroundAxis around) {
  const auto element_bytes = static_cast<std::int64_t>(size_of(dtype));
  do {
    if (!steps_.empty()) {
      const ReducePass& previous = steps_.back().pass;
      const std::int64_t partials = previous.outer * previous.parts * previous.width;
      workspace_bytes_ = aligned(sum_of_bytes({workspace_bytes_, memory_for(partials * element_bytes)}));
      if (combine == Combine::sum_of_squares) combine = Combine::sum;
    }
    const auto elements = static_cast<double>(around.outer * around.size * around.inner);
    const double streaming = streaming_nanoseconds(elements * static_cast<double>(element_bytes));
    const double nanoseconds = (is_floating(dtype) ? streaming : elements / 2) + 2 * static_cast<double>(around.outer);
    const ReducePass pass = plan_pass(around, Blocks::worthwhile(nanoseconds));
    steps_.push_back({pass, reduce_loop(combine, dtype), Blocks(pass.items(), nanoseconds), workspace_bytes_});
    around.size = pass.parts * pass.width / around.inner;
  } while (around.size > 1);
}

bool Reducer::parallel() const {
  return std::ranges::any_of(steps_, [](const Step& step) { return step.blocks.parallel(); });
}

void Reducer::run(const KernelCall& call, const void* source, void* target, std::byte* workspace) const {
  const void* from = source;
  for (const Step& step : steps_) {
    const bool last = &step == &steps_.back();
    void* to = last ? target : workspace + step.workspace_offset;
    call.for_each_block(step.blocks.count(), [&](std::int64_t block, std::byte*) {
      const std::int64_t begin = step.blocks.begin(block);
      const std::int64_t end = step.blocks.end(block);
      step.loop(step.pass, from, to, begin, end);
      if (last && finish_) finish_(source, target, step.pass.target_offset(begin), step.pass.target_offset(end));
    });
    from = to;
  }
}

Kernel reduce(Combine combine, DType dtype, const Sizes& sizes, const Sizes& axes) {
  return kernel_of(Reducer(combine, dtype, sizes, axes));
}

Kernel mean(DType dtype, const Sizes& sizes, const Sizes& axes) {
  const std::vector<Group> groups = coalesce(sizes, axes);
  const Reducer::Finish divide = with_real(dtype, [&]<class T>(T) -> Reducer::Finish {
    return [groups, count = static_cast<T>(count_of(groups, true))]([[maybe_unused]] const void* source, void* target,
                                                                    std::int64_t begin, std::int64_t end) {
      T* means = static_cast<T*>(target);
      for (std::int64_t i = begin; i < end; ++i) means[i] /= count;
      if constexpr (std::is_same_v<T, float>) {
        for (std::int64_t i = begin; count > 1 && i < end; ++i) {
          if (!std::isfinite(means[i])) means[i] = wide_mean(groups, static_cast<const T*>(source), i);
        }
      }
    };
  });
  return kernel_of(Reducer(Combine::sum, dtype, sizes, axes, divide));
}

Kernel norm2(DType dtype, const Sizes& sizes, const Sizes& axes) {
  const std::vector<Group> groups = coalesce(sizes, axes);
  const Reducer::Finish root = with_real(dtype, [&]<class T>(T) -> Reducer::Finish {
    // From here up, squares that underflow add up to less than a rounding error.
    using Limits = std::numeric_limits<T>;
    const T least = static_cast<T>(count_of(groups, true)) * (Limits::min() / Limits::epsilon());
    return [groups, least](const void* source, void* target, std::int64_t begin, std::int64_t end) {
      T* norms = static_cast<T*>(target);
      for (std::int64_t i = begin; i < end; ++i) {
        const bool doubtful = norms[i] < least || norms[i] > Limits::max();
        norms[i] = doubtful ? rescaled_norm(groups, static_cast<const T*>(source), i) : std::sqrt(norms[i]);
      }
    };
  });
  return kernel_of(Reducer(Combine::sum_of_squares, dtype, sizes, axes, root));
}

Kernel root_mean_square(DType dtype, const Sizes& sizes, const Sizes& axes, double epsilon) {
  const std::vector<Group> groups = coalesce(sizes, axes);
  const Reducer::Finish root = with_real(dtype, [&]<class T>(T) -> Reducer::Finish {
    return [groups, epsilon, count = static_cast<T>(count_of(groups, true))](const void* source, void* target,
                                                                             std::int64_t begin, std::int64_t end) {
      using Limits = std::numeric_limits<T>;
      T* roots = static_cast<T*>(target);
      for (std::int64_t i = begin; i < end; ++i) {
        const T padded = roots[i] / count + static_cast<T>(epsilon);
        const bool doubtful = padded < Limits::min() / Limits::epsilon() || padded > Limits::max();
        roots[i] = doubtful ? static_cast<T>(std::hypot(rescaled_norm(groups, static_cast<const T*>(source), i, count),
                                                        std::sqrt(epsilon)))
                            : std::sqrt(padded);
      }
    };
  });
  return kernel_of(Reducer(Combine::sum_of_squares, dtype, sizes, axes, root));
}

}  // namespace dodiff::kernels
