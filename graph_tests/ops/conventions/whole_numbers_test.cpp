#include <limits>
#include <set>

#include "ops/support/both_ways.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace dodiff::testing {
namespace {

// A double rounds each of these.
constexpr std::int64_t kOdd = 9007199254740993;
constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();
constexpr std::uint64_t kMostUnsigned = std::numeric_limits<std::uint64_t>::max();
constexpr std::int64_t kLeast = std::numeric_limits<std::int64_t>::min();

Tensor signed_row(const Sizes& values) { return {{std::ssize(values)}, values}; }
Tensor unsigned_row(const std::vector<std::uint64_t>& values) { return {{std::ssize(values)}, values}; }

TEST_CASE("a large whole number fills a tensor exactly", "[whole]") {
  const Graph graph;
  const Variable x = stored(graph, signed_row({1}));
  CHECK(comes_to_exactly(full(graph, int64, {1}, kOdd), signed_row({kOdd})));
  CHECK(comes_to_exactly(full(graph, uint64, {1}, kMostUnsigned - 1), unsigned_row({kMostUnsigned - 1})));
  CHECK(comes_to_exactly(full_like(x, -kOdd), signed_row({-kOdd})));
  CHECK(comes_to_exactly(apply_op("full_like", {x}, {{"value", kOdd}}), signed_row({kOdd})));
  CHECK(comes_to_exactly(pad_constant(x, {0, 1}, kOdd), signed_row({1, kOdd})));
  CHECK(comes_to(full(graph, float64, {1}, kOdd), {0x1p53}));
  CHECK(same_bits(init::constant(kOdd)({.shape = {1}, .dtype = int64}), signed_row({kOdd})));
}

TEST_CASE("a large whole number in an attribute survives files", "[whole]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", int64, {"n"});
  graph.set_outputs({(full_like(x, kOdd) + x).named("y"), match_condition(x, "equal", kOdd).named("same")});
  const ScratchFolder scratch;
  for (const char* name : {"graph.json", "graph.onnx"}) {
    CAPTURE(name);
    std::string_view(name).ends_with("onnx") ? save_onnx(graph, scratch.path(name)) : save(graph, scratch.path(name));
    const Graph loaded = load(scratch.path(name));
    CHECK(same_bits(eval(loaded["y"], {{loaded["x"], signed_row({0})}}), signed_row({kOdd})));
    CHECK(eval(loaded["same"], {{loaded["x"], signed_row({kOdd - 1, kOdd})}}).to_vector<int>() == std::vector{0, 1});
  }
  const Graph written = from_json(R"({"format": "dodiff", "version": 1, "variables": [], "outputs": ["y"], "ops": [
    {"op": "full", "inputs": [], "outputs": ["y"],
     "attrs": {"dtype": "uint64", "shape": [1], "value": 18446744073709551613}}]})");
  CHECK(same_bits(eval(written["y"]), unsigned_row({kMostUnsigned - 2})));
}

TEST_CASE("large whole numbers are compared and ordered exactly", "[whole]") {
  const Graph graph;
  const Variable x = stored(graph, signed_row({kOdd, kOdd - 1, kMost, kLeast}));
  CHECK(comes_to(match_condition(x, "equal", kOdd), {1, 0, 0, 0}));
  CHECK(comes_to(match_condition(x, "greater", 0x1p53), {1, 0, 1, 0}));
  CHECK(comes_to(match_condition(x, "less", 0x1p63), {1, 1, 1, 1}));
  CHECK(comes_to(match_condition(x, "less", std::uint64_t{kMost} + 2), {1, 1, 1, 1}));
  CHECK(comes_to(match_condition(x, "abs_greater", kMost), {0, 0, 0, 1}));
  CHECK(comes_to(match_condition(x, "greater", -0.5), {1, 1, 1, 0}));
  CHECK(comes_to(match_condition(stored(graph, unsigned_row({0, kMostUnsigned})), "greater", -kOdd), {1, 1}));
  CHECK(comes_to(match_condition_count(x, "greater_equal", kOdd), {2}));
  CHECK(comes_to(heaviside(x, 0x1p53), {1, 0, 1, 0}));
  CHECK(comes_to(heaviside(x, kMost - 1), {0, 0, 1, 0}));
  CHECK(comes_to(x >= kOdd, {1, 0, 1, 0}));
  CHECK(comes_to(argsort(x), {3, 1, 0, 2}));
  CHECK(comes_to(argmin(slice(x, 0, 2)), {1}));
  CHECK(comes_to(searchsorted(sort(x), x), {2, 1, 3, 0}));
  CHECK(comes_to(unique(x).counts, {1, 1, 1, 1}));
  CHECK(comes_to_exactly(clip(x, kOdd, kOdd + 2), signed_row({kOdd, kOdd, kOdd + 2, kOdd})));
}

TEST_CASE("arithmetic on large whole numbers is exact", "[whole]") {
  const Graph graph;
  const Variable x = stored(graph, signed_row({kOdd}));
  CHECK(comes_to_exactly(cast(x, uint64), unsigned_row({kOdd})));
  CHECK(comes_to_exactly(pow(stored(graph, signed_row({3})), 39), signed_row({4052555153018976267})));
  CHECK(comes_to_exactly(matmul(x, ones_like(x)), Tensor::scalar(kOdd)));
  CHECK(comes_to_exactly(cumsum(x), signed_row({kOdd})));

  const Variable pairs = stored(graph, Tensor({4, 2}, Sizes{kOdd, kOdd, kMost, kMost - 1, kLeast, kLeast + 1, -3, 0}));
  const Tensor means = signed_row({kOdd, kMost - 1, kLeast + 1, -1});
  CHECK(comes_to_exactly(mean(pairs, 1), means));
  CHECK(comes_to_exactly(segment_mean(reshape(pairs, -1), floor_divide(arange(graph, 8), 2), 4), means));
  CHECK(comes_to_exactly(mean(stored(graph, unsigned_row({kMostUnsigned, kMostUnsigned - 2}))),
                         Tensor::scalar(kMostUnsigned - 1)));
  CHECK(comes_to(mean(stored(graph, signed_row({}))), {0}));
}

TEST_CASE("uniform draws reach every large whole number", "[whole]") {
  const Sizes near = Tensor::uniform(int64, {200}, 1, 0x1p54, 0x1p54 + 4).to_vector<std::int64_t>();
  constexpr std::int64_t kFirst = std::int64_t{1} << 54;
  CHECK(std::set(near.begin(), near.end()) == std::set{kFirst, kFirst + 1, kFirst + 2, kFirst + 3});
  const Variable any = stored(Graph(), Tensor::uniform(uint64, {2000}, 1, 0, 0x1p64));
  CHECK(comes_to(mean(cast(mod(any, 2), float32)), {0.5}, 0.05));
}

TEST_CASE("a range ends before its stop", "[whole]") {
  const Graph graph;
  CHECK(comes_to_exactly(range(graph, int64, kOdd, kOdd + 2), signed_row({kOdd, kOdd + 1})));
  CHECK(comes_to_exactly(range(graph, int64, kLeast, kMost, kMost), signed_row({kLeast, -1, kMost - 1})));
  CHECK(comes_to_exactly(range(graph, int64, kMost, kLeast, kLeast), signed_row({kMost, -1})));
  CHECK(comes_to_exactly(range(graph, uint64, 1, kMostUnsigned, kMostUnsigned - 2),
                         unsigned_row({1, kMostUnsigned - 1})));
  CHECK(comes_to(range(graph, float64, 1, 1.3, 0.1), {1, 1.1, 1.2}, 1e-15));
  CHECK(comes_to(range(graph, float64, 1, 1.3001, 0.1), {1, 1.1, 1.2, 1.3}, 1e-15));
}

}  // namespace
}  // namespace dodiff::testing
