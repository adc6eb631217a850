#include "dodiff/tensor.hpp"

#include <array>
#include <cmath>
#include <locale>
#include <numeric>
#include <sstream>

#include "dodiff/error.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {

TEST_CASE("numbers in braces give a tensor their type") {
  CHECK(identical(Tensor({3}, {1., 2., 3.}), Tensor({3}, std::vector<double>{1, 2, 3})));
  CHECK(identical(Tensor({2}, {4, 5}), Tensor({2}, std::vector<int>{4, 5})));
  CHECK(identical(Tensor({}, {2.0F}), Tensor::scalar(2.0F)));
  CHECK_THROWS_AS(Tensor({3}, {1., 2.}), Error);
}

TEST_CASE("a tensor holds aligned elements") {
  const Tensor x({2, 3}, std::vector<float>{1, 2, 3, 4, 5, 6.5});
  CHECK(x.type() == TensorType{.dtype = float32, .shape = {2, 3}});
  CHECK(x.byte_count() == 24);
  CHECK(x.to_vector<int>() == std::vector<int>{1, 2, 3, 4, 5, 6});
  CHECK(Tensor::scalar(3).item<double>() == 3);
  CHECK(Tensor::zeros(float16, {3}).to_vector<float>() == std::vector<float>{0, 0, 0});
  CHECK(Tensor({2}, std::vector<bool>{true, false}).to_vector<int>() == std::vector<int>{1, 0});
  for (std::int64_t size = 0; size < 20; ++size) {
    CHECK(reinterpret_cast<std::uintptr_t>(Tensor::empty(int8, {size}).bytes()) % 64 == 0);
  }
}

TEST_CASE("misusing a tensor is an error") {
  const Tensor x = Tensor::zeros(float32, {2, 3});
  constexpr std::int64_t kHuge = std::int64_t{1} << 40;
  CHECK_THROWS_WITH(Tensor().shape(), says("null"));
  CHECK_THROWS_WITH(Tensor({2, 2}, std::vector<int>{1}), says("needs 4 values, not 1"));
  CHECK_THROWS_WITH(x.data<double>(), says("float32[2, 3] tensor as float64"));
  CHECK_THROWS_WITH(x.item<float>(), says("exactly one"));
  CHECK_THROWS_WITH(x.reshaped({4}), says("cannot reshape"));
  CHECK_THROWS_WITH(x.rows(1, 3), says("out of range"));
  CHECK_THROWS_WITH(Tensor::empty(float32, {2, -1}), says("negative"));
  CHECK_THROWS_WITH(Tensor::empty(float32, {kHuge, kHuge}), says("too large"));
  CHECK_THROWS_WITH(Tensor::empty(float32, {0, kHuge, kHuge}), says("too large"));
  CHECK_THROWS_WITH(Tensor::empty(float32, Sizes(33, 1)), says("at most 32 axes"));
  CHECK_THROWS_WITH(Tensor::borrow(float32, {2}, nullptr), says("null"));
  CHECK_THROWS_WITH(Tensor::borrow(float32, {2}, static_cast<char*>(x.bytes()) + 1), says("aligned"));
  CHECK_THROWS_AS(Tensor::uniform(float32, {2}, 0, 1, 0), Error);
}

TEST_CASE("copies and views share elements, and keep them alive") {
  Tensor x({3, 2}, std::vector<int>{1, 2, 3, 4, 5, 6});
  CHECK(x.is_unique());
  const Tensor clone = x.clone();
  const Tensor view = x.reshaped({6}).rows(2, 5);
  CHECK_FALSE(x.is_unique());
  CHECK_FALSE(view.is_unique());
  x.data<int>()[2] = 30;
  CHECK_FALSE(identical(x, clone));
  x = clone;
  CHECK_FALSE(clone.is_unique());
  CHECK(view.to_vector<int>() == std::vector<int>{30, 4, 5});

  std::array<double, 2> memory{1, 2};
  const Tensor borrowed = Tensor::borrow({2}, memory.data());
  CHECK(borrowed.data<double>() == memory.data());
  CHECK_FALSE(borrowed.is_unique());
}

TEST_CASE("identical compares bits") {
  CHECK(identical(Tensor::scalar(std::nan("")), Tensor::scalar(std::nan(""))));
  CHECK_FALSE(identical(Tensor::scalar(0.0), Tensor::scalar(-0.0)));
  CHECK_FALSE(identical(Tensor::scalar(1), Tensor::scalar(1).reshaped({1})));
}

TEST_CASE("seeded draws follow their distributions") {
  CHECK(identical(Tensor::uniform(float32, {9}, 4), Tensor::uniform(float32, {9}, 4)));
  CHECK_FALSE(identical(Tensor::uniform(float32, {9}, 4), Tensor::uniform(float32, {9}, 5)));
  // The standard gives this engine's 10000th output.
  CHECK(Tensor::uniform(float64, {10000}, 5489).values<double>().back() ==
        static_cast<double>(9981545732273789042U >> 11) * 0x1p-53);
  for (const DType dtype : {bfloat16, int32}) {
    const std::vector<double> draws = Tensor::uniform(dtype, {5000}, 1, -3, 4).to_vector<double>();
    CHECK(std::ranges::min(draws) == -3);
    CHECK(std::ranges::max(draws) >= 3);
    CHECK(std::ranges::max(draws) < 4);
  }
  const std::vector<double> draws = Tensor::normal(float32, {20001}, 2, 1, 3).to_vector<double>();
  CHECK(std::reduce(draws.begin(), draws.end()) / 20001 == Approx(1).margin(0.08));
  CHECK(std::inner_product(draws.begin(), draws.end(), draws.begin(), 0.0) / 20001 == Approx(10).margin(0.4));
}

TEST_CASE("tensors print readably, in any locale") {
  CHECK(to_string(Tensor::scalar(0.1F)) == "float32[] 0.1");
  CHECK(to_string(Tensor({2}, std::vector<bool>{true, false})) == "bool[2] [true, false]");
  CHECK(to_string(Tensor({2, 2}, std::vector<std::int8_t>{1, -20, 3, 4})) == "int8[2, 2]\n[[  1, -20],\n [  3,   4]]");
  CHECK(to_string(Tensor::zeros(int32, {3, 0})) == "int32[3, 0] []");
  CHECK(to_string(Tensor::zeros(int32, {2000})) == "int32[2000] [0, 0, 0, ..., 0, 0, 0]");
  CHECK(to_string(Tensor::zeros(int8, Sizes(20, 2))).size() < 30000);

  struct Comma : std::numpunct<char> {
   protected:
    char do_decimal_point() const override { return ','; }
  };
  std::ostringstream stream;
  stream.imbue(std::locale(std::locale::classic(), new Comma));
  stream << Tensor::scalar(1234.5);
  CHECK(stream.str() == "float64[] 1234.5");
}

}  // namespace dodiff::testing
