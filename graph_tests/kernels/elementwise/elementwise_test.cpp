#include "kernels/elementwise/elementwise.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <random>

#include "dodiff/tensor.hpp"
#include "support/catch.hpp"
#include "support/instruction_sets.hpp"
#include "support/system.hpp"
#include "train/seeds.hpp"

namespace dodiff::kernels {
namespace {

// MinGW's functions of long double are less accurate than Windows' functions of double.
using Wide = std::conditional_t<testing::kIsWindows, double, long double>;

// Runs a loop on vectors of one length.
Tensor run(const Loop& loop, DType result_type, const std::vector<Tensor>& inputs) {
  Tensor result = Tensor::empty(result_type, inputs[0].shape());
  std::vector<LoopOperand> operands{{.data = result.bytes()}};
  for (const Tensor& input : inputs) operands.push_back({.data = input.bytes()});
  loop.function(operands.data(), 1, result.element_count(), loop.parameters);
  return result;
}

template <class T>
std::vector<T> special_values() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values{Limits::quiet_NaN()};
  for (const T size : {T{0}, Limits::denorm_min(), Limits::min(), T{1e-8F}, std::nextafter(T{0.5}, T{0}), T{0.5}, T{1},
                       T{2}, T{2.5}, T{3}, std::log(Limits::max()), Limits::max(), Limits::infinity()}) {
    values.insert(values.end(), {size, -size});
  }
  return values;
}

// Any bit pattern, multiples of pi/2, and more numbers where functions bend, underflow and overflow.
template <class T>
std::vector<T> arguments() {
  std::vector<T> values = special_values<T>();
  const T widest = std::log(std::numeric_limits<T>::max()) * T{1.2F};
  const std::vector<T> units = Tensor::uniform(dtype_of<T>, {1500}, 1, -1, 1).template to_vector<T>();
  std::mt19937_64 bits(values.size());
  for (const T unit : units) {
    const auto pattern =
        std::bit_cast<T>(static_cast<std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>(bits()));
    const auto quarter_turns = static_cast<T>(static_cast<double>(bits() % 50000) * std::numbers::pi / 2);
    values.insert(values.end(), {unit, 1 + (unit / 64), unit * 4, unit * 30, unit * widest, quarter_turns,
                                 std::isnan(pattern) ? unit : pattern});
  }
  return values;
}

// A wrong sign, NaN or infinity counts as infinitely far.
template <class T>
Wide ulps(T value, Wide exact) {
  constexpr Wide kWrong = std::numeric_limits<Wide>::infinity();
  const auto rounded = static_cast<T>(exact);
  if (std::isnan(value) || std::isnan(rounded)) return std::isnan(value) == std::isnan(rounded) ? 0 : kWrong;
  if (std::signbit(value) != std::signbit(rounded)) return kWrong;
  if (std::isinf(value) || std::isinf(rounded)) return value == rounded ? 0 : kWrong;
  const int exponent = std::ilogb(std::max(std::abs(rounded), std::numeric_limits<T>::min()));
  return std::abs(value - exact) / std::ldexp(Wide{std::numeric_limits<T>::epsilon()}, exponent);
}

template <class T>
void check_accuracy(const char* name, const std::vector<std::vector<T>>& inputs, const std::vector<Wide>& exact,
                    Wide limit) {
  std::vector<Tensor> tensors;
  tensors.reserve(inputs.size());
  for (const std::vector<T>& input : inputs) tensors.emplace_back(Sizes{std::ssize(input)}, input);
  testing::for_each_instruction_set([&] {
    const std::vector<T> results =
        run(elementwise_loop(name, dtype_of<T>), dtype_of<T>, tensors).template to_vector<T>();
    std::vector<Wide> errors(results.size());
    std::ranges::transform(results, exact, errors.begin(), ulps<T>);
    const auto worst = static_cast<std::size_t>(std::ranges::max_element(errors) - errors.begin());
    CAPTURE(name, inputs.front()[worst], inputs.back()[worst], results[worst]);
    CHECK(errors[worst] <= limit);
  });
}

}  // namespace

TEMPLATE_TEST_CASE("vector math is within 4 ulp over the whole range", "[elementwise]", float, double) {
  const std::vector<TestType> xs = arguments<TestType>();
  const auto check = [&](const char* name, Wide (*function)(Wide), Wide limit = 4) {
    std::vector<Wide> exact(xs.size());
    std::ranges::transform(xs, exact.begin(), function);
    check_accuracy<TestType>(name, {xs}, exact, limit);
  };
  check("exp", [](Wide x) { return std::exp(x); });
  check("expm1", [](Wide x) { return std::expm1(x); });
  check("log", [](Wide x) { return std::log(x); });
  check("log1p", [](Wide x) { return std::log1p(x); });
  check("sin", [](Wide x) { return std::sin(x); });
  check("cos", [](Wide x) { return std::cos(x); });
  check("tan", [](Wide x) { return std::tan(x); });
  check("asin", [](Wide x) { return std::asin(x); });
  check("acos", [](Wide x) { return std::acos(x); });
  check("atan", [](Wide x) { return std::atan(x); });
  check("sinh", [](Wide x) { return std::sinh(x); });
  check("cosh", [](Wide x) { return std::cosh(x); });
  check("asinh", [](Wide x) { return std::asinh(x); });
  check("acosh", [](Wide x) { return std::acosh(x); });
  check("atanh", [](Wide x) { return std::atanh(x); });
  check("tanh", [](Wide x) { return std::tanh(x); });
  check("erf", [](Wide x) { return std::erf(x); });
  check("erfc", [](Wide x) { return std::erfc(x); });
  check("lgamma", [](Wide x) { return std::lgamma(x); });
  check("erfinv", [](Wide x) {
    if (!(std::abs(x) < 1))
      return std::abs(x) == 1 ? x * std::numeric_limits<Wide>::infinity() : std::numeric_limits<Wide>::quiet_NaN();
    // Newton's method rises steadily from 0.
    Wide y = 0;
    for (int step = 0; step < 50; ++step) {
      const Wide short_by = y < 1 ? std::abs(x) - std::erf(y) : std::erfc(y) - (1 - std::abs(x));
      y += short_by * std::exp(y * y) / (2 * std::numbers::inv_sqrtpi_v<Wide>);
    }
    return std::copysign(y, x);
  });
  check("sqrt", [](Wide x) { return std::sqrt(x); });
  check("rsqrt", [](Wide x) { return 1 / std::sqrt(x); });
  check("sigmoid", [](Wide x) { return std::exp(std::min<Wide>(x, 0)) / (1 + std::exp(-std::abs(x))); });
  check("softplus", [](Wide x) { return x > 100 ? x : std::log1p(std::exp(x)); });
  check("abs", [](Wide x) { return std::abs(x); }, 0);
  check("floor", [](Wide x) { return std::floor(x); }, 0);
  check("ceil", [](Wide x) { return std::ceil(x); }, 0);
  check("round", [](Wide x) { return std::nearbyint(x); }, 0);
}

TEMPLATE_TEST_CASE("pow is within 4 ulp, also where the exponent magnifies the logarithm's error", "[elementwise]",
                   float, double) {
  std::vector<TestType> bases = arguments<TestType>();
  std::vector<TestType> exponents =
      Tensor::uniform(dtype_of<TestType>, {std::ssize(bases)}, 2, -1.2, 1.2).template to_vector<TestType>();
  for (std::size_t index = 0; index < bases.size(); ++index) {
    exponents[index] *= std::log(std::numeric_limits<TestType>::max()) / std::log(std::abs(bases[index]));
    if (index % 3 == 0) exponents[index] = std::round(exponents[index]);
  }
  for (const TestType base : special_values<TestType>()) {
    for (const TestType exponent : special_values<TestType>()) {
      bases.push_back(base);
      exponents.push_back(exponent);
    }
  }
  std::vector<Wide> exact(bases.size());
  std::ranges::transform(bases, exponents, exact.begin(), [](Wide x, Wide y) { return std::pow(x, y); });
  check_accuracy<TestType>("pow", {bases, exponents}, exact, 4);
}

TEMPLATE_TEST_CASE("atan2 is within 4 ulp, and quotients and remainders are exact", "[elementwise]", float, double) {
  std::vector<TestType> as = arguments<TestType>();
  std::vector<TestType> bs;
  for (const std::int64_t index : train::shuffled_rows(std::ssize(as), 1)) bs.push_back(as[index]);
  for (const TestType a : special_values<TestType>()) {
    for (const TestType b : special_values<TestType>()) {
      // The second pair's quotient is next to a whole number.
      as.insert(as.end(), {a, a * b * 7});
      bs.insert(bs.end(), {b, b});
    }
  }
  const auto check = [&](const char* name, Wide (*function)(Wide, Wide), Wide limit) {
    std::vector<Wide> exact(as.size());
    std::ranges::transform(as, bs, exact.begin(), function);
    check_accuracy<TestType>(name, {as, bs}, exact, limit);
  };
  check("atan2", [](Wide y, Wide x) { return std::atan2(y, x); }, 4);
  check("fmod", [](Wide a, Wide b) { return std::fmod(a, b); }, 0);
  const auto modulo = [](Wide a, Wide b) {
    const Wide rest = std::fmod(a, b);
    return rest == 0 ? std::copysign(rest, b) : rest + ((rest < 0) == (b < 0) ? 0 : b);
  };
  check("mod", modulo, 0.501L);
  const auto floor_quotient = [](Wide a, Wide b) {
    if (b == 0 || std::isinf(a)) return a / b;
    const Wide rest = std::fmod(a, b);
    return std::copysign(std::round((a - rest) / b), a / b) - (rest == 0 || (rest < 0) == (b < 0) ? 0 : 1);
  };
  // Only a quotient too large to be held exactly is rounded.
  check("floor_divide", floor_quotient, 2);
  for (std::size_t index = 0; index < as.size(); ++index) {
    if (!(std::abs(as[index] / bs[index]) < 0x1p20)) as[index] = bs[index] = 1;
  }
  check("floor_divide", floor_quotient, 0);
}

TEST_CASE("gelu keeps its relative accuracy in the negative tail", "[elementwise]") {
  const std::vector<float> xs = Tensor::uniform(float32, {5000}, 3, -12, 6).to_vector<float>();
  std::vector<Wide> exact(xs.size());
  std::ranges::transform(xs, exact.begin(), [](Wide x) { return x * std::erfc(-x / std::numbers::sqrt2_v<Wide>) / 2; });
  check_accuracy<float>("gelu", {xs}, exact, 6);
}

TEMPLATE_TEST_CASE("a result does not depend on its position or its neighbours", "[elementwise]", float, double) {
  const std::vector<TestType> all = arguments<TestType>();
  const Tensor xs = Tensor({std::ssize(all)}, all).rows(1, 150);
  testing::for_each_instruction_set([&] {
    for (const char* name : {"exp", "log", "log1p", "sin", "cos", "tanh", "gelu"}) {
      const Loop loop = elementwise_loop(name, xs.dtype());
      const Tensor together = run(loop, xs.dtype(), {xs});
      int differences = 0;
      for (std::int64_t index = 0; index < xs.element_count(); ++index) {
        const Tensor alone = run(loop, xs.dtype(), {xs.rows(index, index + 1)});
        differences += identical(alone, together.rows(index, index + 1)) ? 0 : 1;
      }
      CAPTURE(name);
      CHECK(differences == 0);
    }
  });
}

TEST_CASE("loops follow row strides and repeats, and write nothing past a row", "[elementwise]") {
  constexpr std::int64_t kRows = 3;
  constexpr std::int64_t kStride = 70;
  const DType dtype = GENERATE(float32, float64, int32);
  const Tensor conditions = Tensor::uniform(float64, {kRows * kStride}, 1, 0, 2).cast(int32).cast(boolean);
  const Tensor values = Tensor::uniform(float64, {kRows * kStride}, 2, 1, 99).cast(dtype);
  const std::vector<double> numbers = values.to_vector<double>();
  testing::for_each_instruction_set([&] {
    const Loop loop = elementwise_loop("where", dtype);
    for (const std::int64_t columns : {1, 2, 3, 7, 8, 13, 16, 31, 32, 49, 70}) {
      for (unsigned layout = 0; layout < 16; ++layout) {
        const Tensor result = Tensor::zeros(dtype, {kRows * kStride});
        const auto operand = [&](const Tensor& tensor, unsigned bits) {
          return LoopOperand{
              .data = tensor.bytes(), .row_stride = (bits & 1U) != 0 ? 0 : kStride, .repeated = (bits & 2U) != 0};
        };
        const std::array operands{operand(result, 0), operand(conditions, layout), operand(values, layout / 4),
                                  operand(values, 3)};
        loop.function(operands.data(), kRows, columns, loop.parameters);

        std::vector<double> expected(numbers.size());
        for (std::int64_t index = 0; index < kRows * kStride; ++index) {
          const auto at = [&](const LoopOperand& input) {
            return static_cast<std::size_t>((index / kStride * input.row_stride) +
                                            (input.repeated ? 0 : index % kStride));
          };
          if (index % kStride < columns)
            expected[at(operands[0])] = numbers[conditions.data<bool>()[at(operands[1])] ? at(operands[2]) : 0];
        }
        CAPTURE(dtype, columns, layout);
        CHECK(result.to_vector<double>() == expected);
      }
    }
  });
}

TEST_CASE("vector casts round every half, every tie and its neighbours as single casts do", "[elementwise]") {
  constexpr std::int64_t kPatterns = 1 << 16;
  const DType half = GENERATE(float16, bfloat16);
  const Tensor halves = Tensor::empty(half, {kPatterns});
  for (std::int64_t i = 0; i < kPatterns; ++i)
    static_cast<std::uint16_t*>(halves.bytes())[i] = static_cast<std::uint16_t>(i);
  const Tensor wide = halves.cast(float32);
  const std::vector<float> values = wide.to_vector<float>();
  std::vector<float> numbers{65519.99F, 65520, 1e30F, std::numeric_limits<float>::max(), -127.5F, 254.9F, -0.9F};
  for (std::size_t i = 0; i + 1 < values.size(); ++i) {
    const auto tie = static_cast<float>((double{values[i]} + double{values[i + 1]}) / 2);
    numbers.insert(numbers.end(), {values[i], tie, std::nextafter(tie, values[i]), std::nextafter(tie, values[i + 1])});
  }
  const Tensor reals({std::ssize(numbers)}, numbers);
  testing::for_each_instruction_set([&] {
    CHECK(identical(run(cast_loop(half, float32), float32, {halves}), wide));
    for (const DType narrow : {half, int8, uint8}) {
      const Tensor rounded = reals.cast(narrow);
      CHECK(identical(run(cast_loop(float32, narrow), narrow, {reals}), rounded));
      CHECK(identical(run(cast_loop(narrow, float32), float32, {rounded}), rounded.cast(float32)));
    }
  });
}

// Most casts share Tensor::cast's conversion, so for them this checks addressing.
TEST_CASE("every cast's loop agrees with Tensor::cast", "[elementwise]") {
  std::vector<double> numbers = special_values<double>();
  numbers.insert(numbers.end(), {300, -129, 65520, 1e10, -1e19, 1e39, 1e-40});
  const Tensor source({std::ssize(numbers)}, numbers);
  testing::for_each_instruction_set([&] {
    for (int from = 0; from <= static_cast<int>(float64); ++from) {
      const Tensor input = source.cast(static_cast<DType>(from));
      for (int index = 0; index <= static_cast<int>(float64); ++index) {
        const auto to = static_cast<DType>(index);
        const Loop loop = cast_loop(input.dtype(), to);
        const Tensor result = run(loop, to, {input});
        CAPTURE(input, result);
        CHECK(identical(result, input.cast(to)));

        const Tensor three = input.rows(19, 20);
        const std::array operands{LoopOperand{.data = result.bytes()},
                                  LoopOperand{.data = three.bytes(), .repeated = true}};
        loop.function(operands.data(), 1, result.element_count(), loop.parameters);
        CHECK(identical(result, Tensor::full(to, result.shape(), three.item<double>())));
      }
    }
  });
}

}  // namespace dodiff::kernels
