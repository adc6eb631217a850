#include <array>
#include <random>
#include <thread>

#include "base/dim_expression.hpp"
#include "base/message.hpp"
#include "base/sizes.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {
namespace {

// The value of an expression of the names "a" and "b".
Dim substitute(Dim dim, Dim a, Dim b) {
  Dim sum = 0;
  for (const DimTerm& term : terms_of(dim)) {
    Dim value = term.coefficient;
    for (const Dim atom : term.atoms) {
      const DimAtom parts = atom_of(atom);
      if (parts.kind == DimAtom::Kind::name) {
        value = value * (atom == Dim("a") ? a : b);
      } else {
        value = value * floor_divide(substitute(parts.operands[0], a, b), substitute(parts.operands[1], a, b));
      }
    }
    sum = sum + value;
  }
  return sum;
}

}  // namespace

TEST_CASE("static sizes are checked integers") {
  CHECK((Dim(7) * 3 - 1 + 2).size() == 22);
  CHECK(floor_divide(-7, 2) == -4);
  CHECK(floor_divide(7, -2) == -4);
  const Dim huge = std::int64_t{1} << 62;
  CHECK_THROWS_WITH(huge + huge, says("too large"));
  CHECK_THROWS_WITH(huge * 2, says("too large"));
  CHECK_THROWS_WITH(0 - huge - 1, says("too large"));
  CHECK_THROWS_WITH(floor_divide("n", 0), says("divided by 0"));
  CHECK_THROWS_AS(Dim("n").size(), NotYetKnown);
  CHECK_THROWS_AS(Dim(""), Error);
}

TEST_CASE("symbolic sizes have one form") {
  const Dim n = "n";
  const Dim m = "m";
  CHECK(floor_divide(n + 2 - 3, 1) + 1 == n);
  CHECK(floor_divide(n * 64 * 7 * 7, n) == 3136);
  CHECK(floor_divide(2 * n + 1, 2) == n);
  CHECK(floor_divide(floor_divide(n, 2) + 1, 2) == floor_divide(n + 2, 4));
  CHECK((n + m) * (n - m) == n * n - m * m);
  CHECK(floor_divide((n - 2) * (m + 1) * 3, n - 2) == 3 * m + 3);
  CHECK(to_string(1 + n * 2) == "2*n+1");
  CHECK(to_string(3 * floor_divide(n + 1, 2) - n * m) == "-m*n+3*((n+1)/2)");
  CHECK(Dim("2*n") != 2 * n);
}

TEST_CASE("simplifying an expression keeps its value") {
  std::mt19937 engine(1);
  const auto draw = [&](int low, int high) { return low + static_cast<int>(engine() % (high - low + 1)); };
  for (int round = 0; round < 1000; ++round) {
    const Dim a = draw(1, 40);
    const Dim b = draw(1, 9);
    Dims symbols{"a", "b"};
    Dims values{a, b};
    for (int step = 0; step < 6; ++step) {
      const int first = draw(0, step + 1);
      const int second = draw(0, step + 1);
      const int constant = draw(0, 2) > 0 ? draw(-5, 6) : 0;
      const int operation = values[second] == 0 ? 0 : draw(0, 4);
      for (Dims* dims : {&symbols, &values}) {
        const Dim x = (*dims)[first];
        const Dim y = constant != 0 ? Dim(constant) : (*dims)[second];
        dims->push_back(operation == 0 ? x + y : operation == 1 ? x - y : operation == 2 ? x * y : floor_divide(x, y));
      }
      if (symbols.back().is_unknown()) break;
      INFO(message("{} at a = {}, b = {}", symbols.back(), a, b));
      REQUIRE(substitute(symbols.back(), a, b) == values.back());
    }
  }
}

TEST_CASE("unknown sizes spread, and expressions stay small") {
  const Dim unknown = Dim::unknown();
  CHECK((unknown + 1).is_unknown());
  CHECK((Dim("n") * unknown).is_unknown());
  CHECK(floor_divide(4, unknown).is_unknown());
  CHECK_FALSE(provably_equal(unknown, unknown));
  CHECK_FALSE(provably_different(unknown, 1));
  Dim product = 1;
  Dim nested = "n";
  for (int index = 0; index < 200; ++index) {
    product = product * (Dim(message("n{}", index)) + 1);
    nested = floor_divide(nested * 3, 2);
  }
  CHECK(product.is_unknown());
  CHECK(nested.is_unknown());
}

TEST_CASE("sizes differ only if they must") {
  const Dim n = "n";
  CHECK(provably_different(n, n + 1));
  CHECK(provably_different(2 * n, 7));
  CHECK_FALSE(provably_different(2 * n, 8));
  CHECK_FALSE(provably_different(n, "m"));
  CHECK(provably_different(Shape{n}, Shape{n, 1}));
  CHECK_FALSE(provably_different(Shape::unknown_rank(), Shape{n}));
  CHECK_FALSE(provably_equal(Shape::unknown_rank(), Shape::unknown_rank()));
}

TEST_CASE("sizes and shapes broadcast") {
  const Dim n = "n";
  const Dim m = "m";
  CHECK(broadcast(n, 3) == 3);
  CHECK(broadcast(n, 1) == n);
  CHECK(broadcast(Dim::unknown(), 0) == 0);
  CHECK(broadcast(n, m) == broadcast(m, n));
  CHECK(broadcast(broadcast(n, m), n) == broadcast(n, m));
  CHECK(broadcast(broadcast(n, m), "k") == broadcast(n, broadcast("k", m)));
  CHECK(atom_of(broadcast(n, m)).operands == Dims{m, n});
  CHECK(broadcast(Shape{n, 1, 3}, Shape{4, 1}) == Shape{n, 4, 3});
  CHECK_FALSE(broadcast(Shape{2}, Shape::unknown_rank()).has_rank());
  CHECK_THROWS_WITH(broadcast(Shape{2}, Shape{n, 3}), says("[2] with [n, 3]: 2 != 3"));
}

TEST_CASE("a shape tells what it knows") {
  const Shape shape{"n", 3, Dim::unknown()};
  CHECK(to_string(shape) == "[n, 3, ?]");
  CHECK(shape[-2] == 3);
  CHECK(Shape{0, Dim::unknown()}.element_count() == 0);
  CHECK(Shape().element_count() == 1);
  CHECK_THROWS_WITH(shape[3], says("out of range"));
  CHECK_THROWS_AS(shape.sizes(), NotYetKnown);
  CHECK_THROWS_AS(Shape::unknown_rank().rank(), NotYetKnown);
}

TEST_CASE("threads intern the same expressions") {
  std::array<Dims, 4> results;
  std::vector<std::thread> threads;
  threads.reserve(results.size());
  for (Dims& result : results) {
    threads.emplace_back([&result] {
      for (int index = 0; index < 300; ++index) result.push_back(Dim(message("t{}", index)) * "t" + index);
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (const Dims& result : results) CHECK(result == results[0]);
}

TEST_CASE("strides and axes") {
  CHECK(row_major_strides({2, 3, 4}) == Sizes{12, 4, 1});
  CHECK(is_row_major({2, 1, 4}, {4, 99, 1}));
  CHECK_FALSE(is_row_major({2, 4}, {1, 2}));
  CHECK(broadcast_strides({3, 1}, {1, 1}, 3) == Sizes{0, 1, 0});
  CHECK(normalize_axes({-1, 0}, 3) == Sizes{2, 0});
  CHECK_THROWS_WITH(normalize_axes({-1, 2}, 3), says("repeated"));
  CHECK(inverse_permutation({1, 2, 0}) == Sizes{2, 0, 1});
  CHECK(around_axis({2, 3, 4, 5}, -3).inner == 20);
}

}  // namespace dodiff::testing
