#include <bit>
#include <cmath>
#include <limits>

#include "base/elements.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <class Half>
double value_of(int bits) {
  return static_cast<float>(std::bit_cast<Half>(static_cast<std::uint16_t>(bits)));
}

// Every finite value converts back to itself, and a value between two goes to the nearer, or on a tie to the even.
template <class Half>
int count_misrounded(int infinity) {
  int wrong = 0;
  for (int bits = 0; bits < infinity; ++bits) {
    const double value = value_of<Half>(bits);
    const double gap = bits + 1 < infinity ? value_of<Half>(bits + 1) - value : value - value_of<Half>(bits - 1);
    const double middle = value + (gap / 2);
    const bool right = gap > 0 && Half(value).bits == bits && Half(-value).bits == (bits | 0x8000) &&
                       Half(middle).bits == bits + (bits % 2) && Half(std::nextafter(middle, 0.0)).bits == bits &&
                       Half(std::nextafter(middle, kInfinity)).bits == bits + 1;
    wrong += right ? 0 : 1;
  }
  return wrong;
}

}  // namespace

TEST_CASE("element types have names and sizes") {
  for (int index = 0; index <= static_cast<int>(float64); ++index) {
    const auto dtype = static_cast<DType>(index);
    CHECK(dtype_named(to_string(dtype)) == dtype);
    with_element(dtype, [&]<class T>(T) {
      CHECK(dtype_of<T> == dtype);
      CHECK(size_of(dtype) == sizeof(T));
    });
  }
  CHECK(to_string(boolean) == "bool");
  CHECK_THROWS_WITH(dtype_named("flaot32"), says("did you mean \"float32\""));
  CHECK_THROWS_WITH(dtype_named("float"), says("the types are") && says("float32, float64"));
}

TEST_CASE("16-bit floats round to the nearest, ties to even") {
  CHECK(value_of<Float16>(0x3c00) == 1);
  CHECK(value_of<Float16>(0x7bff) == 65504);
  CHECK(value_of<Float16>(1) == 0x1p-24);
  CHECK(value_of<BFloat16>(0xc040) == -3);
  CHECK(count_misrounded<Float16>(0x7c00) == 0);
  CHECK(count_misrounded<BFloat16>(0x7f80) == 0);
  for (const double huge : {1e300, kInfinity}) {
    CHECK(static_cast<float>(Float16(-huge)) == -kInfinity);
    CHECK(static_cast<float>(BFloat16(huge)) == kInfinity);
  }
  CHECK(Float16(5e-324).bits == 0);
  CHECK(std::isnan(static_cast<float>(Float16(std::nan("")))));
  CHECK(std::isnan(static_cast<float>(BFloat16(std::nan("")))));
}

TEST_CASE("reals become integers towards zero, saturating") {
  CHECK(convert<std::int32_t>(-2.9) == -2);
  CHECK(convert<std::int32_t>(3e9F) == std::numeric_limits<std::int32_t>::max());
  CHECK(convert<std::int64_t>(-kInfinity) == std::numeric_limits<std::int64_t>::min());
  CHECK(convert<std::uint8_t>(-1.0) == 0);
  CHECK(convert<std::int16_t>(std::nan("")) == 0);
  CHECK(convert<std::uint8_t>(257) == 1);
}

}  // namespace dodiff::testing
