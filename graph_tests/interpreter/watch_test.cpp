#include <cmath>
#include <stdexcept>
#include <utility>

#include "dodiff/compile.hpp"
#include "dodiff/control_flow.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/op.hpp"
#include "dodiff/ops/activations.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/normalization.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {
namespace {

using Reals = std::vector<double>;

const EvalOptions kChecked{.check_finite = true};

std::string line(int number) { return "watch_test.cpp:" + std::to_string(number) + ")"; }

// Notes each node as "op(inputs) = outputs", by their first elements.
NodeListener note_in(std::vector<std::string>& notes) {
  return [&notes](const Node& node, const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs) {
    const auto text = [](const std::vector<Tensor>& tensors) {
      std::string all;
      for (const Tensor& tensor : tensors)
        all += (all.empty() ? "" : ", ") + std::to_string(tensor.to_vector<int>()[0]);
      return all;
    };
    notes.push_back(node.op().name + "(" + text(inputs) + ") = " + text(outputs));
  };
}

}  // namespace

TEST_CASE("check_finite names the first bad node, its inputs and its line", "[watch]") {
  const DType dtype = GENERATE(float64, float32, float16);
  const Graph graph;
  const Variable x = graph.parameter("x", Tensor({2, 2}, Reals{1, 2, -3, 4}).cast(dtype));
  const int here = __LINE__ + 1;
  const Variable logarithm = log(x).named("logarithm");
  const Variable y = sum(exp(logarithm));
  CHECK_THROWS_WITH(eval(y, {}, kChecked), says("log \"logarithm\" gave nan at [1, 0]"));
  CHECK_THROWS_WITH(eval(y, {}, kChecked), says(line(here)) && says("input \"x\", -3 there"));
  CHECK_THROWS_WITH(compile({}, {y}, {}, {.check_finite = true})(),
                    says("log \"logarithm\" gave nan") && says(line(here)) && says("input \"x\""));
  CHECK(eval(sum(x), {}, kChecked).item<double>() == 4);
}

TEST_CASE("check_finite finds the elements of inputs that are broadcast", "[watch]") {
  const Graph graph;
  const Variable a = graph.parameter("a", Tensor({2, 1}, Reals{0, -7}));
  const Variable b = graph.parameter("b", Tensor({3}, Reals{1, 2, 7}));
  CHECK_THROWS_WITH(eval(pow(a, 1 / b), {}, kChecked), says("gave nan at [1, 1]") && says("\"a\", -7 there"));
  CHECK_THROWS_WITH(eval(a / (a + b), {}, kChecked), says("gave -inf at [1, 2]") && says(", 0 there"));
}

TEST_CASE("check_finite names the forward op of a derivative, and its line", "[watch]") {
  const Graph graph;
  const Variable x = graph.parameter("x", Tensor({2}, Reals{4, 0}));
  const int here = __LINE__ + 1;
  const Variable root = sqrt(x).named("root");
  const Variable slope = grad(sum(root), x);
  const std::string origin = "in the derivative of sqrt \"root\"";
  CHECK_THROWS_WITH(eval(slope, {}, kChecked), says("gave inf at [1]") && says(origin) && says(line(here)));
  const Function step = compile({}, {}, {{x, x - slope}}, {.check_finite = true});
  CHECK_THROWS_WITH(step(), says(origin) && says(line(here)));
  CHECK(x.value().to_vector<double>() == Reals{4, 0});
}

TEST_CASE("check_finite looks inside loops, and into their gradients", "[watch]") {
  const Graph graph;
  const Variable x = graph.parameter("x", Tensor::scalar(4.0));
  const int here = __LINE__ + 2;
  const auto body = [](const Variables& carries, const Variables& /*slices*/) {
    const Variable root = sqrt(carries[0]);
    return ScanResult{.carries = {root - 2}};
  };
  CHECK_THROWS_WITH(eval(scan(body, {x}, {}, {.length = 3}).carries[0], {}, kChecked),
                    says("sqrt") && says("gave nan") && says(line(here)));
  CHECK_THROWS_WITH(eval(grad(scan(body, {x}, {}, {.length = 2}).carries[0], x), {}, kChecked),
                    says("gave inf") && says("in the derivative of sqrt") && says(line(here)));
}

TEST_CASE("check_finite lets masked values and intended infinities pass", "[watch]") {
  const Graph graph;
  const Variable x = graph.parameter("x", Tensor({3}, Reals{0, 1, 2}));
  const Variable masked = sum(where(x > 0, x / x, 0));
  const Variable mask = graph.constant(Tensor({3}, Reals{0, -HUGE_VAL, 0}));
  const ScanBody body = [](const Variables&, const Variables& in) { return ScanResult{.outputs = {in[0] / in[0]}}; };
  const Variable looped = sum(where(x > 0, scan(body, {}, {x}).outputs[0], 0));
  for (const Variable& y : {masked, looped, square(softmax(x + mask)), square(softmax(log(x)))}) {
    CHECK_NOTHROW(eval({y, grad(y, x)}, {}, kChecked));
    CHECK_NOTHROW(compile({}, {y}, {{x, x - 0 * grad(y, x)}}, {.check_finite = true})());
  }
  const Variable shifted = (x + mask).named("shifted");
  CHECK_THROWS_WITH(eval(shifted * 2, {}, kChecked), says("add \"shifted\" gave -inf at [1]"));
  CHECK_THROWS_WITH(eval(sum((shifted * 0).named("product")), {}, kChecked), says("multiply \"product\" gave nan"));
  CHECK_THROWS_WITH(eval(mask, {}, kChecked), says("holds -inf at [1]"));
}

TEST_CASE("check_finite names the node whose value got through, not one that was masked", "[watch]") {
  const Graph graph;
  const Variable x = graph.parameter("x", Tensor({3}, Reals{0, 1, 2}));
  const auto both = [](const Variable& v) {
    const Variable harmless = (v / v).named("harmless");
    return harmless + sqrt(1 - v).named("culprit");
  };
  const auto check = [&](const Variable& y) {
    CHECK_THROWS_WITH(eval(sum(y), {}, kChecked), says("sqrt \"culprit\" gave nan"));
  };
  SECTION("where") { check(where(x > 0, both(x), 0)); }
  SECTION("a slice") { check(slice(reshape(both(x), {3, 1}), 1, 3)); }
  SECTION("a reduction") { check(where(x > 0, sum(stack({both(x), x}), 0), 0)); }
  SECTION("a branch") {
    check(where(x > 0, cond(sum(x) > 0, [&] { return both(x); }, [&] { return identity(x); }), 0));
  }
  SECTION("a block") {
    check(where(x > 0, checkpoint([&](const Variables& in) { return Variables{both(in[0])}; }, {x})[0], 0));
  }
  SECTION("a scan's outputs") {
    const ScanBody body = [&](const Variables&, const Variables& in) { return ScanResult{.outputs = {both(in[0])}}; };
    check(where(x > 0, scan(body, {}, {x}).outputs[0], 0));
  }
  SECTION("a scan's slices") {
    const ScanBody body = [](const Variables& total, const Variables& in) {
      return ScanResult{.carries = {total[0] + where(in[0] > 0, in[1], 0)}};
    };
    check(scan(body, {sum(x)}, {x, both(x)}).carries[0]);
  }
  SECTION("a while loop's last trip") {
    const double trips = GENERATE(1, 2, 3);
    const auto step = [&](const Variables& c) { return Variables{c[0] + 1, both(where(c[0] + 1 < trips, 0 * x, x))}; };
    check(where(x > 0, while_loop([&](const Variables& c) { return c[0] < trips; }, step, {0 * sum(x), x})[1], 0));
  }
}

TEST_CASE("a listener sees every node of the user's, in order, on every run", "[watch]") {
  const Graph graph;
  // float16 is computed through casts, which are not the user's nodes.
  const Variable x = graph.parameter("x", Tensor::full(float16, {2}, 3));
  const Variable y = sum(square(x) + 1);
  const std::vector<std::string> expected{"square(3) = 9", "add(9, 1) = 10", "sum(10) = 20"};
  eval(y);
  std::vector<std::string> notes;
  const Function function = compile({}, {y}, {}, {.listener = note_in(notes)});
  for (int run = 0; run < 2; ++run) {
    eval(y, {}, {.listener = note_in(notes)});
    CHECK(std::exchange(notes, {}) == expected);
    function();
    CHECK(std::exchange(notes, {}) == expected);
  }
}

TEST_CASE("a listener sees the branch taken, and each step of a loop", "[watch]") {
  const Graph graph;
  const Variable x = graph.parameter("x", Tensor::scalar(2.0));
  const auto body = [](const Variables& carries, const Variables& /*slices*/) {
    const Variable& value = carries[0];
    return ScanResult{.carries = {cond(value < 10, [&] { return square(value); }, [&] { return -value; })}};
  };
  std::vector<std::string> notes;
  eval(scan(body, {x}, {}, {.length = 3}).carries[0], {}, {.listener = note_in(notes)});
  std::erase_if(notes, [](const std::string& note) { return !note.starts_with("sq") && !note.starts_with("neg"); });
  CHECK(notes == std::vector<std::string>{"square(2) = 4", "square(4) = 16", "negative(16) = -16"});
}

TEST_CASE("a listener's exception stops the run, and reaches the caller as it is", "[watch]") {
  const Variable y = Graph().parameter("x", Tensor::scalar(2.0)) + 1;
  const NodeListener stop = [](const Node&, const auto&, const auto&) { throw std::range_error("enough"); };
  CHECK_THROWS_AS(eval(y, {}, {.listener = stop}), std::range_error);
  CHECK(eval(y).item<double>() == 3);
}

}  // namespace dodiff::testing
