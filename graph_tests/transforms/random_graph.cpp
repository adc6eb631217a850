#include "transforms/random_graph.hpp"

#include <numbers>
#include <random>

#include "base/sizes.hpp"
#include "dodiff/ops/attention.hpp"
#include "dodiff/ops/convolution.hpp"
#include "dodiff/ops/lrn.hpp"
#include "dodiff/ops/pooling.hpp"
#include "ops/support/shape_rules.hpp"
#include "transforms/helpers.hpp"

namespace dodiff::testing {
namespace {

using Axes = RandomGraph::Axes;
using Extents = std::array<std::int64_t, RandomGraph::kExtents>;

constexpr std::int64_t kMostElements = 60'000;
constexpr int kMostAxes = 4;
// Large graphs and nested loops cost the most, so they are rarer past these seeds, where only a long run goes.
constexpr std::uint64_t kUsualSeeds = 1024;

// Unlike the standard distributions, it draws the same on every platform.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}
  int below(std::integral auto count) { return static_cast<int>(engine_() % static_cast<std::uint64_t>(count)); }
  int between(int least, int most) { return least + below(most - least + 1); }
  bool one_in(int count) { return below(count) == 0; }

 private:
  std::mt19937_64 engine_;
};

bool is_affordable(const Axes& axes, const Extents& sizes) {
  std::int64_t count = 1;
  for (const int extent : axes) count *= sizes.at(extent);
  return axes.size() <= kMostAxes && count <= kMostElements;
}

// Choices are made by `axes`, never by what the graph knows of the variable, which differs from caller to caller.
struct Value {
  Variable variable;
  Axes axes;
  int rank() const { return static_cast<int>(axes.size()); }
  Value with(const Variable& other) const { return {.variable = other, .axes = axes}; }
};

class Writer {
 public:
  Writer(Dice& dice, const Extents& sizes, std::vector<Value> values, int nesting)
      : dice_(dice), sizes_(sizes), values_(std::move(values)), nesting_(nesting) {}

  Value write(int steps) {
    using Step = Value (Writer::*)(const Value&);
    constexpr std::array<Step, 16> kSteps{&Writer::unary,     &Writer::unary,   &Writer::binary,  &Writer::binary,
                                          &Writer::binary,    &Writer::reduce,  &Writer::view,    &Writer::view,
                                          &Writer::rearrange, &Writer::product, &Writer::product, &Writer::along_axis,
                                          &Writer::window,    &Writer::spelled, &Writer::branch,  &Writer::loop};
    for (int step = 0; step < steps; ++step) {
      const Value x = dice_.one_in(4) ? any() : values_.back();
      values_.push_back((this->*kSteps.at(dice_.below(kSteps.size() - (nesting_ > 0 ? 0 : 2))))(x));
    }
    return values_.back();
  }

  Value any() { return values_[dice_.below(values_.size())]; }

 private:
  // x with the given axes, or with 1 in place of those that it lacks. Its other axes are averaged away.
  static Value fitted(const Value& x, const Axes& axes) {
    Value result{.variable = x.variable, .axes = Axes(axes.size(), 0)};
    std::vector<std::pair<std::int64_t, std::int64_t>> moves;  // to, and from among the kept axes
    Sizes dropped;
    for (int from = 0; from < x.rank(); ++from) {
      std::size_t to = 0;
      while (to < axes.size() && (axes[to] != x.axes[from] || axes[to] == result.axes[to])) ++to;
      if (to == axes.size()) {
        dropped.push_back(from);
      } else {
        result.axes[to] = axes[to];
        moves.emplace_back(to, moves.size());
      }
    }
    std::ranges::sort(moves);
    Sizes order;
    for (const auto& move : moves) order.push_back(move.second);
    Sizes added = iota(result.rank());
    std::erase_if(added, [&](std::int64_t axis) { return result.axes[axis] != 0; });
    if (!dropped.empty()) result.variable = mean(result.variable, dropped);
    if (!std::ranges::is_sorted(order)) result.variable = transpose(result.variable, order);
    if (!added.empty()) result.variable = expand_dims(result.variable, added);
    return result;
  }

  static Variable exactly_like(const Value& x, const Value& like) {
    const Value narrow = fitted(x, like.axes);
    return narrow.axes == like.axes ? narrow.variable : broadcast_to(narrow.variable, ops::sizes_of(like.variable));
  }

  // Some value that broadcasts to `axes`.
  Variable operand_for(const Axes& axes) {
    const int skipped = dice_.one_in(3) ? dice_.below(axes.size() + 1) : 0;
    return fitted(any(), Axes(axes.begin() + skipped, axes.end())).variable;
  }

  int axis_of(const Value& x) { return dice_.below(x.rank()); }
  int either_sign(int axis, const Value& x) { return dice_.one_in(2) ? axis : axis - x.rank(); }
  double size_of(const Value& x, int axis) const { return static_cast<double>(sizes_.at(x.axes[axis])); }

  Value unary(const Value& x) {
    const Variable& v = x.variable;
    switch (dice_.below(14)) {
      case 0: return x.with(tanh(v));
      case 1: return x.with(sin(v));
      case 2: return x.with(sigmoid(v));
      case 3: return x.with(softplus(v));
      case 4: return x.with(gelu(v, {.approximate = dice_.one_in(2)}));
      case 5: return x.with(relu(v + 0.1));
      case 6: return x.with(relu6(v, -0.3));
      case 7: return x.with(abs(v - 0.2));
      case 8: return x.with(exp(-square(v)));
      case 9: return x.with(log(pow(v, 2) + 1.5));
      case 10: return x.with(v * 0.7 - 0.1);
      case 11: return x.with(v * 1 + zeros_like(v));
      case 12: return x.with(identity(v));
      default: return x.with(-v);
    }
  }

  Value binary(const Value& x) {
    // Both operands may be broadcast: the other one fills an axis of size 1, or adds one in front.
    const Value other = any();
    Axes axes = x.axes;
    if (dice_.one_in(3)) axes.insert(axes.begin(), 0);
    const auto unit = std::ranges::find(axes, 0);
    if (unit != axes.end() && other.rank() > 0) *unit = other.axes[axis_of(other)];
    if (!is_affordable(axes, sizes_)) axes = x.axes;
    const Value fit = fitted(other, axes);
    for (int axis = 0; axis < fit.rank(); ++axis) {
      const int own = axis - (fit.rank() - x.rank());
      axes[axis] = std::max(fit.axes[axis], own < 0 ? 0 : x.axes[own]);
    }
    Variable a = x.variable;
    Variable b = axes == x.axes && dice_.one_in(3) ? operand_for(axes) : fit.variable;
    if (dice_.one_in(2)) std::swap(a, b);
    return {.variable = combine(a, b), .axes = axes};
  }

  Variable combine(const Variable& a, const Variable& b) {
    switch (dice_.below(8)) {
      case 0: return a + b;
      case 1: return a - b;
      case 2: return a * b;
      case 3: return a * tanh(b);
      case 4: return a / (square(b) + 1);
      case 5: return tanh(squared_difference(a, b));
      case 6: return maximum(a, b + 0.05);
      default: return where(a > 0.1234, b, a);
    }
  }

  Value reduce(const Value& x) {
    if (x.rank() == 0) return unary(x);
    const int axis = axis_of(x);
    const int given = either_sign(axis, x);
    const bool keep = dice_.one_in(2);
    Value result = x;
    result.axes[axis] = 0;
    if (!keep) result.axes.erase(result.axes.begin() + axis);
    const Variable& v = x.variable;
    switch (dice_.below(7)) {
      case 0: return result.with(sum(v, given, keep) / size_of(x, axis));
      case 1: return result.with(mean(v, given, keep));
      case 2: return result.with(max(v, given, keep));
      case 3: return result.with(norm2(cos(v) + 1.5, given, keep) / (2 * size_of(x, axis)));
      case 4: return result.with(logsumexp(v, given, keep) * 0.5);
      case 5: return result.with(variance(v, given, {.keep_dims = keep}));
      default: return result.with(prod(1 + tanh(v) / size_of(x, axis), given, keep));
    }
  }

  // Changes the axes.
  Value view(const Value& x) {
    Value result = x;
    const int choice = x.rank() == 0 ? 0 : dice_.below(4);
    if (choice == 0 && x.rank() < kMostAxes) {
      const int axis = dice_.below(x.rank() + 1);
      result.axes.insert(result.axes.begin() + axis, 0);
      return result.with(expand_dims(x.variable, axis));
    }
    const int axis = axis_of(x);
    if (choice == 1) {
      result.axes.erase(result.axes.begin() + axis);
      return result.with(x.axes[axis] == 0 ? squeeze(x.variable, axis) : select(x.variable, axis, -dice_.below(2)));
    }
    Sizes order = iota(x.rank());
    for (int i = 1; i < x.rank(); ++i) std::swap(order[i], order[dice_.below(i + 1)]);
    for (int i = 0; i < x.rank(); ++i) result.axes[i] = x.axes[order[i]];
    return result.with(transpose(x.variable, order));
  }

  // Moves elements about, through other shapes and back.
  Value rearrange(const Value& x) {
    if (x.rank() == 0) return view(x);
    const Variable& v = x.variable;
    const int axis = axis_of(x);
    const Variable other = exactly_like(any(), x);
    switch (dice_.below(8)) {
      case 0: return x.with(flip(v, axis));
      case 1: return x.with(concatenate({slice(v, 1, ops::kToEnd, axis), slice(other, 0, 1, axis)}, axis));
      case 2: return x.with(slice(concatenate({v, other}, axis), dice_.below(2), ops::kToEnd, axis, 2));
      case 3: return x.with(reshape(sin(reshape(transpose(v), -1)), ops::sizes_of(v)));
      case 4: return x.with(gather(v, floor_divide(arange(v.graph(), size_at(v, axis)), 2), axis));
      case 5: return x.with(select(stack({other, v}, axis), axis, 1) - other);
      case 6: {
        const Variables halves = split(tanh(concatenate({other, v}, axis)), 2, axis);
        return x.with(combine(halves[0], halves[1]));
      }
      default: {
        Sizes pads(2 * x.axes.size(), 0);
        pads[axis] = 1;
        return x.with(slice(pad(v, pads), 0, -1, axis));
      }
    }
  }

  // Some value whose last axes are x's `axis` and then any other, and whose leading axes broadcast to x's.
  Value right_factor(const Value& x, int axis) {
    const Value other = any();
    Axes axes(x.axes.begin(), x.axes.begin() + (dice_.one_in(2) ? std::max(x.rank() - 2, 0) : 0));
    axes.insert(axes.end(), {x.axes[axis], other.rank() == 0 ? 0 : other.axes[axis_of(other)]});
    Value factor = fitted(other, axes);
    Axes line(axes.size(), 0);
    line.end()[-2] = x.axes[axis];
    if (factor.axes.end()[-2] != x.axes[axis]) factor.variable = factor.variable + fitted(x, line).variable;
    factor.axes.end()[-2] = x.axes[axis];
    return factor;
  }

  Value product(const Value& x) {
    if (x.rank() == 0) return binary(x);
    const bool transpose_a = x.rank() > 1 && dice_.one_in(3);
    const bool transpose_b = dice_.one_in(3);
    const int inner = x.rank() - (transpose_a ? 2 : 1);
    const Value factor = right_factor(x, inner);
    Value result = x;
    result.axes.erase(result.axes.begin() + inner);
    result.axes.push_back(factor.axes.back());
    if (!is_affordable(result.axes, sizes_)) return unary(x);
    const Variable right = (transpose_b ? move_axis(factor.variable, -1, -2) : factor.variable) / size_of(x, inner);
    result.variable = matmul(x.variable, right, {.transpose_a = transpose_a, .transpose_b = transpose_b});
    return dice_.one_in(2) ? result : unary(result.with(result.variable + operand_for(result.axes)));
  }

  Value along_axis(const Value& x) {
    if (x.rank() == 0) return unary(x);
    const int axis = axis_of(x);
    const int given = either_sign(axis, x);
    switch (dice_.below(5)) {
      case 0: return x.with(softmax(x.variable, given));
      case 1: return x.with(log_softmax(x.variable, given) * 0.3);
      case 2: return x.with(cumsum(x.variable, given, {.reverse = dice_.one_in(2)}) / size_of(x, axis));
      case 3: return x.with(lrn(x.variable, {.radius = 1, .axis = given}));
      default: {
        const Variable scale = operand_for({x.axes.back()});
        return x.with(layer_norm(x.variable, scale, operand_for({x.axes.back()}), {.epsilon = 0.5}));
      }
    }
  }

  Value window(const Value& x) {
    if (x.rank() < 3) return product(x);
    const Sizes kernel(x.axes.size() - 2, dice_.between(2, 3));
    const bool last = dice_.one_in(2);
    if (dice_.one_in(3)) {
      const PoolType type = dice_.one_in(2) ? PoolType::max : PoolType::avg;
      return x.with(pool(x.variable, type, kernel, {.same = true, .channels_last = last}));
    }
    const int channels = last ? x.rank() - 1 : 1;
    if (size_of(x, channels) > 32) return unary(x);
    const Variable line = fitted(x, {x.axes[channels]}).variable;
    const Variable mixing = sin(expand_dims(line, 1) * 2 + line + operand_for({x.axes[channels]}));
    const Variable taps = x.variable.graph().constant(drawn(kernel, dice_.below(100))) / (3 * size_of(x, channels));
    const Variable weights = expand_dims(mixing, x.rank() == 3 ? Sizes{2} : Sizes{2, 3}) * taps;
    return unary(x.with(conv(x.variable, weights, line, {.same = true, .channels_last = last})));
  }

  // What idioms match.
  Value spelled(const Value& x) {
    const Variable& v = x.variable;
    const int choice = dice_.below(std::min(x.rank() + 1, 3));
    if (choice == 0) return x.with(v * (erf(v / std::numbers::sqrt2) + 1) * 0.5);
    if (choice == 1) {
      const Variable distance = v - mean(v, -1, true);
      return x.with(distance / sqrt(mean(square(distance), -1, true) + 0.5) * operand_for({x.axes.back()}));
    }
    Axes scores = x.axes;
    scores.back() = scores.end()[-2];
    if (!is_affordable(scores, sizes_)) return unary(x);
    const Variable keys = exactly_like(any(), x);
    const Variable mask = operand_for(scores);
    if (dice_.one_in(2))
      return x.with(
          apply_op("attention", {v, keys, v, mask}, {{"causal", dice_.one_in(2)}, {"alignment", "last_key"}}));
    return x.with(matmul(softmax(matmul(v, move_axis(keys, -1, -2)) / size_of(x, x.rank() - 1) + mask), v));
  }

  // A few steps inside a lambda, which may capture any value so far.
  Value inner(const std::vector<Value>& arguments) {
    std::vector<Value> visible = values_;
    visible.insert(visible.end(), arguments.begin(), arguments.end());
    return Writer(dice_, sizes_, visible, nesting_ - 1).write(dice_.below(4));
  }

  Value branch(const Value& x) {
    if (dice_.one_in(4)) {
      const GraphFunction block = [&](const Variables& in) {
        return Variables{exactly_like(inner({x.with(in[0])}), x)};
      };
      return x.with(checkpoint(block, {x.variable})[0]);
    }
    const std::function<Variable()> side = [&] { return exactly_like(inner({x}), x); };
    return x.with(cond(mean(any().variable) > 0.0321, side, side));
  }

  Value loop(const Value& x) {
    const Value start = any();
    const auto next = [&](const Variable& carry, const Value& with) {
      const Variable change = exactly_like(inner({with, start.with(carry)}), start);
      return tanh(change + fitted(with, start.axes).variable * 0.5);
    };
    if (x.rank() == 0 || size_of(x, 0) > 9 || dice_.one_in(3)) {
      // From no iterations to three, as the data decide.
      const Variable limit = sin(mean(x.variable) * 5) * 2 + 0.7321;
      const auto goes_on = [&](const Variables& carries) { return carries[1] < limit; };
      const auto body = [&](const Variables& carries) { return Variables{next(carries[0], x), carries[1] + 1}; };
      return start.with(
          while_loop(goes_on, body, {start.variable, zeros_like(limit)}, {.checkpoint = dice_.one_in(4)})[0]);
    }
    const ScanBody body = [&](const Variables& carries, const Variables& slices) -> ScanResult {
      const Value slice{.variable = slices[0], .axes = {x.axes.begin() + 1, x.axes.end()}};
      const Variable carry = next(carries[0], slice);
      return {.carries = {carry}, .outputs = {slices[0] * fitted(start.with(carry), slice.axes).variable}};
    };
    const ScanResult result =
        scan(body, {start.variable}, {x.variable}, {.reverse = dice_.one_in(3), .checkpoint = dice_.one_in(4)});
    values_.push_back(start.with(result.carries[0]));
    return dice_.one_in(2) ? values_.back() : x.with(result.outputs[0]);
  }

  Dice& dice_;
  const Extents& sizes_;
  std::vector<Value> values_;
  int nesting_;  // how many levels of branches and loops may still be added
};

}  // namespace

RandomGraph::RandomGraph(std::uint64_t seed) : seed_(seed), large_(seed % (seed < kUsualSeeds ? 32 : 256) == 31) {
  Dice dice(seed);
  constexpr std::array<std::pair<int, int>, kExtents> kLarge{{{1, 1}, {2, 9}, {15, 70}, {60, 240}}};
  for (int extent = 1; extent < kExtents; ++extent) {
    sizes_.at(extent) = large_ ? dice.between(kLarge.at(extent).first, kLarge.at(extent).second) : dice.between(1, 4);
    named_.at(extent) = dice.one_in(3);
  }
  const auto count = static_cast<std::size_t>(dice.between(2, 4));
  while (inputs_.size() < count) {
    // The last input, from which the steps start, has at least two axes.
    Axes axes(dice.between(inputs_.size() + 1 == count ? 2 : 0, kMostAxes));
    for (int& extent : axes) extent = dice.one_in(8) ? 0 : dice.between(1, kExtents - 1);
    if (is_affordable(axes, sizes_)) inputs_.push_back(std::move(axes));
  }
}

Shape RandomGraph::shape(std::size_t input) const {
  Dims dims;
  for (const int extent : inputs_[input]) {
    dims.push_back(named_.at(extent) ? Dim("size" + std::to_string(extent)) : Dim(sizes_.at(extent)));
  }
  return dims;
}

Tensor RandomGraph::value(std::size_t input, int variant) const {
  Sizes sizes;
  for (const int extent : inputs_[input]) {
    const std::int64_t size = sizes_.at(extent);
    sizes.push_back(variant != 0 && named_.at(extent) ? 1 + ((size + extent) % (size + 1)) : size);
  }
  return drawn(sizes, (seed_ * 64) + (input * 8) + variant);
}

Variables RandomGraph::operator()(const Variables& inputs) const {
  Dice dice(~seed_);
  std::vector<Value> values;
  values.reserve(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) values.push_back({.variable = inputs[i], .axes = inputs_[i]});
  Writer writer(dice, sizes_, std::move(values), seed_ < kUsualSeeds || seed_ % 5 == 1 ? 2 : 1);
  Variables outputs{writer.write(dice.between(2, 10)).variable};
  for (int more = dice.below(3); more > 0; --more) outputs.push_back(writer.any().variable);
  return outputs;
}

}  // namespace dodiff::testing
