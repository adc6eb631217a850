#include "dodiff/parse.hpp"

#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <string>

#include "support/catch.hpp"

namespace dodiff::testing {

TEST_CASE("a real number may lack a side of its point, and may have an exponent", "[parse]") {
  for (const char* text : {"1.5", "001.50", "15e-1", ".15E1", "15.e-01", "0.0015e+3"}) {
    INFO(text);
    CHECK(parse_double(text) == 1.5);
    CHECK(parse_float(std::string("-") + text) == -1.5F);
  }
  CHECK(parse_double(std::string_view("125", 2)) == 12);
  CHECK(std::signbit(parse_double("-0.0").value_or(1)));
  CHECK(parse_double("Infinity") == std::numeric_limits<double>::infinity());
  CHECK(parse_float("-INF") == -std::numeric_limits<float>::infinity());
  for (const char* text : {"nan", "-NaN", "nan()", "nan(0x1_f)"}) CHECK(std::isnan(parse_double(text).value_or(0)));
}

TEST_CASE("text that is not exactly one real number is refused", "[parse]") {
  for (const char* text :
       {"",   "-",  ".",   "-.",    "e5",    ".e5",  "1e", "1e+",     "1e+-1", "1ex",      "+1",      "--1",
        " 1", "1 ", "1,5", "1.2.3", "1e2.0", "0x10", "1f", "infinit", "nan(",  "nan(a b)", "nan(a))", "nano"}) {
    INFO(text);
    CHECK_FALSE(parse_double(text).has_value());
    CHECK_FALSE(parse_float(text).has_value());
  }
  CHECK_FALSE(parse_double(std::string_view("1\0", 2)).has_value());
}

TEST_CASE("subnormal numbers are read, and those beyond the range are not", "[parse]") {
  CHECK(parse_double("2.5e-324") == std::numeric_limits<double>::denorm_min());
  CHECK(parse_float("1e-45") == std::numeric_limits<float>::denorm_min());
  CHECK(parse_double("1.7976931348623158e308") == std::numeric_limits<double>::max());
  CHECK(parse_double("0e99999999999999999999") == 0);
  CHECK(parse_double("0." + std::string(5000, '0') + "1e5001") == 1);
  for (const char* text :
       {"2.4e-324", "-1.7976931348623159e308", "1e99999999999999999999", "1e-99999999999999999999"}) {
    CHECK_FALSE(parse_double(text).has_value());
  }
  for (const char* text : {"7e-46", "3.5e38"}) CHECK_FALSE(parse_float(text).has_value());
}

TEST_CASE("a real number is rounded once, to the nearest", "[parse]") {
  CHECK(parse_double("9007199254740993") == 0x1p53);
  CHECK(parse_double("9007199254740993.0000000000000000000001") == 0x1p53 + 2);
  CHECK(parse_float("16777217.000000000000001") == 16777218.0F);
  std::mt19937_64 bits(1);
  for (int i = 0; i < 2000; ++i) {
    const auto number = std::bit_cast<double>(bits());
    std::array<char, 32> text{};
    const char* const end = std::to_chars(text.data(), text.data() + text.size(), number).ptr;
    if (!std::isnan(number)) REQUIRE(parse_double({text.data(), end}) == number);
  }
}

}  // namespace dodiff::testing
