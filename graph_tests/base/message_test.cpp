#include "base/message.hpp"

#include <cmath>

#include "support/catch.hpp"

namespace dodiff::testing {

TEST_CASE("messages print numbers, sizes and types") {
  CHECK(message("{} {} {} {}", 0.1, 0.1F, -7, Sizes{2, 3}) == "0.1 0.1 -7 [2, 3]");
  CHECK(message("{:>4}|{}", 12, TensorType{.dtype = int8, .shape = {"n", 2}}) == "  12|int8[n, 2]");
  CHECK(message("{} {}", -NAN, -static_cast<double>(NAN)) == "nan nan");
  CHECK(message("{}", "{}") == "{}");
  CHECK(fixed(2.0 / 3, 3) == "0.667");
  CHECK(join({"", "a", "b"}, "/") == "/a/b");
  CHECK_THROWS_AS(fail("{}", 1), Error);
}

TEST_CASE("a suggestion is the nearest name, if one is near") {
  const std::vector<std::string> names{"relu", "relu6", "matmul", "pool"};
  CHECK(suggestion("relu66", names) == "; did you mean \"relu6\"?");
  CHECK(suggestion("MatMul", names) == "; did you mean \"matmul\"?");
  CHECK(suggestion("polo", names) == "; did you mean \"pool\"?");
  CHECK(suggestion("convolution", names).empty());
  CHECK(suggestion("relu", {}).empty());
  CHECK(suggestion("y", {"a", "b"}).empty());
  CHECK(suggestion("y", {"a", "Y"}) == "; did you mean \"Y\"?");
}

}  // namespace dodiff::testing
