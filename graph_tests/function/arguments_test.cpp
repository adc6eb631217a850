// Plain numbers as arguments, structured bindings, and what a function says about itself.
#include <sstream>

#include "dodiff/dodiff.hpp"
#include "function/allocations.hpp"
#include "support/catch.hpp"
#include "support/tensors.hpp"

namespace dodiff::testing {

TEST_CASE("a plain number takes the type of its input", "[arguments]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {});
  const Variable n = graph.placeholder("n", uint8, {1});
  const Variable v = graph.placeholder("v", float64, {"size"});
  const Function f = compile({x, n, v}, {x, n, v * cast(x, float64)});
  const Tensor vs = reals({1, 2});
  const Results first = f(0.1, 255.0, vs);
  CHECK(f(3, true, vs)[2].to_vector<double>() == std::vector<double>{3, 6});
  CHECK(identical(first[0], Tensor::scalar(0.1F)));
  CHECK(identical(first[1], Tensor::full(uint8, {1}, 255)));
  CHECK(vs.is_unique());

  CHECK_THROWS_WITH(f(1, 256, vs), says("\"n\" uint8[1] cannot hold the number 256"));
  CHECK_THROWS_WITH(f(1, -1, vs), says("cannot hold the number -1"));
  CHECK_THROWS_WITH(f(1, 0.5, vs), says("cannot hold the number 0.5"));
  CHECK_THROWS_WITH(f(1e300, 1, vs), says("\"x\" float32[] cannot hold"));
  CHECK_THROWS_WITH(f(1, 1, 1), says("\"v\" float64[size] needs a tensor"));
  CHECK_THROWS_WITH(f(1), says("takes 3 inputs"));

  const Variable big = graph.placeholder("big", int64, {});
  const Function same = compile({big}, {big}, {}, {.optimize = false});
  const Tensor odd = same(9007199254740993)[0];
  CHECK(same(2)[0].item<int>() == 2);
  CHECK(odd.item<std::int64_t>() == 9007199254740993);
  CHECK_THROWS_WITH(same(0x1p63), says("cannot hold"));
  CHECK_THROWS_WITH(same(std::uint64_t{1} << 63U), says("cannot hold"));
}

TEST_CASE("a steady call with numbers and a structured binding allocates nothing", "[arguments]") {
  const Variable x = Graph().placeholder("x", float64, {});
  const Function f = compile({x}, {x * x, grad(x * x, x)}, {}, {.threads = 1});
  f(1.0);
  double total = 0;
  const std::size_t before = allocations().count;
  for (int i = 1; i <= 3; ++i) {
    auto [loss, gradient] = f(i);
    total += loss.item<double>() + gradient.item<double>();
  }
  const std::size_t after = allocations().count;
  CHECK(after == before);
  CHECK(total == 26);
}

TEST_CASE("results bind to as many names as there are outputs", "[arguments]") {
  const Variable x = Graph().placeholder("x", float64, {});
  auto f = compile({x}, {x, x + 1, x + 2});
  const auto [a, b, c] = f(1);
  CHECK(a.item<double>() + b.item<double>() + c.item<double>() == 6);
  CHECK(f(std::vector{Tensor::scalar(1.0)}).size() == 3);

  const Function erased = f;
  const auto& [first, second, third] = erased(10).unpack<3>();
  CHECK(first.item<double>() + second.item<double>() + third.item<double>() == 33);
  const auto bind_two = [&] { [[maybe_unused]] const auto [p, q] = erased(1); };
  CHECK_THROWS_WITH(bind_two(), says("has 3 outputs, but they are bound to 2 names"));
  CHECK_THROWS_WITH(erased(1).unpack<4>(), says("bound to 4 names"));

  // The count in the type does not keep functions apart.
  CHECK((x.defined() ? compile({x}, {x, x, x}) : compile({x}, {x, x, x, x}))(1).size() == 3);
  CHECK((x.defined() ? compile({x}, {x}) : f)(1).size() == 1);
  f = compile({x}, {x});
  const auto bind_three = [&] { [[maybe_unused]] const auto [p, q, r] = f(1); };
  CHECK_THROWS_WITH(bind_three(), says("has 1 outputs"));
}

TEST_CASE("a function may start undefined, and tells its signature", "[arguments]") {
  Function f;
  CHECK(!f.defined());
  CHECK_THROWS_WITH(f(), says("never given a value"));
  CHECK_THROWS_WITH(f(1.0), says("never given a value"));
  CHECK_THROWS_WITH(f.signature(), says("never given a value"));

  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {"batch", 3});
  const Variable loss = sum(x * graph.parameter("w", 1.0F)).named("loss");
  f = compile({x}, {loss}, {{graph["w"], loss}});
  CHECK(f.defined());
  CHECK(f.signature().inputs.at(0).type == x.type());
  std::ostringstream text;
  text << f.signature();
  CHECK(text.str() == R"(("x" float32[batch, 3]) -> ("loss" float32[]), updates ("w" float32[]))");
}

}  // namespace dodiff::testing
