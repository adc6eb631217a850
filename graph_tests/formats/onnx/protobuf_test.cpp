#include "formats/import/protobuf.hpp"

#include <limits>

#include "support/catch.hpp"

namespace dodiff::testing {

using namespace std::string_literals;

TEST_CASE("protocol buffers are written and read as their specification spells them", "[protobuf]") {
  std::string message;
  append_integer(message, 1, 150);
  append_bytes(message, 2, "testing");
  append_integer(message, 16, -2);
  append_real(message, 3, -1.5F);
  append_bytes(message, 6, "\x03\x8e\x02\x9e\xa7\x05");
  append_bytes(message, (1U << 29U) - 1, "");
  CHECK(message ==
        "\x08\x96\x01\x12\x07testing\x80\x01\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01\x1d\0\0\xc0\xbf"
        "\x32\x06\x03\x8e\x02\x9e\xa7\x05\xfa\xff\xff\xff\x0f\0"s);

  message += "\x39\0\0\0\0\0\0\xf8\x3f"s;
  const std::vector<Field> fields = fields_of(message);
  REQUIRE(fields.size() == 7);
  CHECK(fields[1].bytes() == "testing");
  CHECK(fields[2].number() == 16);
  CHECK(fields[3].real() == -1.5F);
  CHECK(fields[5].number() == (1U << 29U) - 1);
  Sizes integers;
  for (const int place : {0, 2, 4}) fields[place].append_to(integers);
  CHECK(integers == Sizes{150, -2, 3, 270, 86942});
  std::vector<double> reals;
  fields[6].append_to(reals);
  CHECK(reals == std::vector{1.5});
  CHECK_THROWS_WITH(fields[3].append_to(reals), says("wrong encoding"));
}

TEST_CASE("bytes that are no protocol buffer are refused", "[protobuf]") {
  CHECK_THROWS_WITH(fields_of("\0\0"s), says("number is out of range"));
  CHECK_THROWS_WITH(fields_of("\x88\x80\x80\x80\x10\x01"), says("number is out of range"));
  CHECK_THROWS_WITH(fields_of("\x0b\x0c"), says("unknown encoding"));
  CHECK_THROWS_WITH(fields_of("\x08" + std::string(10, '\x80') + "\x01"), says("more than ten bytes"));
  for (const char* cut : {"\x80", "\x08", "\x08\x96", "\x0d\x01\x01\x01", "\x09\x01\x01\x01\x01", "\x0a\x02x"}) {
    CHECK_THROWS_WITH(fields_of(cut), says("truncated"));
  }
  // Neither length may wrap around.
  for (const std::uint64_t length : {std::uint64_t{1} << 32U, std::numeric_limits<std::uint64_t>::max()}) {
    std::string message;
    append_length(message, 1, length);
    CHECK_THROWS_WITH(fields_of(message), says("truncated"));
  }
}

}  // namespace dodiff::testing
