#include "kernels/reduce/cumulative.hpp"

#include <algorithm>
#include <array>

#include "base/elements.hpp"
#include "kernels/common/blocks.hpp"
#include "kernels/common/combine.hpp"
#include "kernels/elementwise/chain.hpp"

namespace dodiff::kernels {
namespace {

constexpr std::int64_t kTile = 64;

// Some neighbouring lines along the axis, which are walked side by side.
struct Lines {
  std::int64_t first;  // the offset of the first line's first element
  std::int64_t step;
  std::int64_t length;
  std::int64_t count;
  std::int64_t index;  // of the first line, among all
};

using Walk = void (*)(const KernelCall& call, const Lines& lines, bool exclusive);

Kernel walking(Walk walk, const AroundAxis& around, bool exclusive, bool reverse) {
  const std::int64_t tiles = ceil_divide(around.inner, kTile);
  const Blocks blocks(around.outer * tiles, static_cast<double>(around.outer * around.size * around.inner));
  const auto run = [=](const KernelCall& call) {
    blocks.for_each_item(call, [&](std::int64_t item, std::byte*) {
      const std::int64_t outer = item / tiles;
      const std::int64_t column = item % tiles * kTile;
      const Lines lines{.first = (outer * around.size + (reverse ? around.size - 1 : 0)) * around.inner + column,
                        .step = reverse ? -around.inner : around.inner,
                        .length = around.size,
                        .count = std::min(kTile, around.inner - column),
                        .index = outer * around.inner + column};
      walk(call, lines, exclusive);
    });
  };
  return {.run = run, .parallel = blocks.parallel()};
}

// Calls `advance(state, offset, position)` along each line, and then `finish(state, index)`.
template <class State, class Advance, class Finish>
void carry(Lines lines, State start, const Advance& advance, const Finish& finish) {
  if (lines.count == 1) {
    for (std::int64_t i = 0; i < lines.length; ++i) advance(start, lines.first + i * lines.step, i);
    finish(start, lines.index);
    return;
  }
  std::array<State, kTile> states;
  std::fill_n(states.begin(), lines.count, start);
  for (std::int64_t i = 0; i < lines.length; ++i) {
    for (std::int64_t k = 0; k < lines.count; ++k) advance(states[k], lines.first + i * lines.step + k, i);
  }
  for (std::int64_t k = 0; k < lines.count; ++k) finish(states[k], lines.index + k);
}

constexpr auto kNoFinish = [](auto, std::int64_t) {};

template <Combine kHow, class T>
void accumulate(const KernelCall& call, const Lines& lines, bool exclusive) {
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;
  const auto advance = [x = call.input<T>(0), y = call.output<T>(), exclusive](Total& total, auto at, auto) {
    const Total before = total;
    total = combined<kHow, Total>(total, x[at]);
    y[at] = static_cast<T>(exclusive ? before : total);
  };
  carry(lines, identity_of<kHow, Total>(), advance, kNoFinish);
}

template <class T>
void recur(const KernelCall& call, const Lines& lines, bool /*exclusive*/) {
  const auto advance = [a = call.input<T>(0), b = call.input<T>(1), y = call.output<T>()](double& state, auto at,
                                                                                          auto) {
    y[at] = static_cast<T>(state);
    state = scalar_chain<double>(state, a[at]) + b[at];
  };
  carry(lines, 0.0, advance, kNoFinish);
}

template <Combine kHow, class T>
void locate(const KernelCall& call, const Lines& lines, bool /*exclusive*/) {
  struct Best {
    T value;
    std::int64_t position;
  };
  const auto advance = [x = call.input<T>(0)](Best& best, std::int64_t at, std::int64_t position) {
    if (displaces<kHow>(x[at], best.value)) best = {x[at], position};
  };
  carry(lines, Best{identity_of<kHow, T>(), 0}, advance,
        [&](const Best& best, std::int64_t index) { call.output<std::int64_t>()[index] = best.position; });
}

}  // namespace

Kernel cumulative(Combine combine, DType dtype, const AroundAxis& around, bool exclusive, bool reverse) {
  const Walk walk = with_number(dtype, [&]<class T>(T) -> Walk {
    if constexpr (std::is_same_v<T, bool>) {
      return nullptr;
    } else {
      // Signed integers wrap as unsigned ones do.
      using U = std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>, std::type_identity<T>>::type;
      return combine == Combine::sum ? accumulate<Combine::sum, U> : accumulate<Combine::product, U>;
    }
  });
  return walking(walk, around, exclusive, reverse);
}

Kernel linear_recurrence(DType dtype, const AroundAxis& around, bool reverse) {
  return walking(with_real(dtype, []<class T>(T) { return recur<T>; }), around, true, reverse);
}

Kernel position_of(Combine combine, DType dtype, const AroundAxis& around) {
  const Walk walk = with_number(dtype, [&]<class T>(T) -> Walk {
    return combine == Combine::max ? locate<Combine::max, T> : locate<Combine::min, T>;
  });
  return walking(walk, around, false, false);
}

}  // namespace dodiff::kernels
