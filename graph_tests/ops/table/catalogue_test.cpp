#include <cmath>
#include <limits>
#include <numbers>

#include "base/sizes.hpp"
#include "dodiff/compile.hpp"
#include "dodiff/eval.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/bitwise.hpp"
#include "dodiff/ops/conditions.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/dense.hpp"
#include "dodiff/ops/distributions.hpp"
#include "dodiff/ops/einsum.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/losses.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/pooling.hpp"
#include "dodiff/ops/random.hpp"
#include "dodiff/ops/ranges.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/resize.hpp"
#include "dodiff/ops/scatter.hpp"
#include "dodiff/ops/segments.hpp"
#include "dodiff/ops/shape.hpp"
#include "dodiff/ops/sorting.hpp"
#include "dodiff/ops/special.hpp"
#include "dodiff/ops/statistics.hpp"
#include "dodiff/ops/subscripts.hpp"
#include "dodiff/ops/tiling.hpp"
#include "ops/support/non_finite.hpp"
#include "ops/table/verdicts.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"

// What the op table cannot show of the mathematical families: kinks, extremes, errors, and functions that are no op.
namespace dodiff::testing {
namespace {

using Values = std::vector<double>;

struct Constants {
  Variable of(const Values& values, DType dtype = float64) const {
    return graph.constant(Tensor({std::ssize(values)}, values).cast(dtype));
  }
  Variable longs(const Values& values) const { return of(values, int64); }
  Variable counting(const Sizes& shape) const {
    return graph.constant(Tensor(shape, iota(product(shape))).cast(float64));
  }
  Graph graph;
};

TEST_CASE_METHOD(Constants, "scatters apply repeated indices in order, and their gradients follow", "[catalogue]") {
  const Variable x = of({2, 7});
  const Variable at = longs({0, 0, 0});
  const Variable updates = of({5, 0, -3});
  CHECK(holds(scatter(x, at, updates), {-3, 7}));
  CHECK(holds(grad(scatter(x, at, updates), updates), {0, 0, 1}));
  const Variable slopes = grad(scatter_multiply(x, at, updates), updates);
  CHECK(holds(slopes, {0, -30, 0}));
  CHECK(holds(grad(slopes, updates), {-6, 4, 10}));
  const Variable tied = of({2, 1, 2});
  CHECK(holds(grad(scatter_max(x, at, tied), tied), {1.0 / 3, 0, 1.0 / 3}));
  CHECK(holds(grad(scatter_max(x, at, tied), x), {1.0 / 3, 1}));
  CHECK(holds(scatter_min(x, at, of({1, kNaN, 0})), {kNaN, 7}));
  CHECK(holds(scatter_subtract(x, at, tied), {-3, 7}));
  CHECK(holds(scatter_divide(x, at, tied), {0.5, 7}));
  CHECK(holds(scatter_elements(x, at, tied, 0, ScatterMode::add), {7, 7}));
  CHECK(holds(dynamic_update_slice(tied, squeeze(longs({1}), 0), x), {2, 2, 7}));
}

TEST_CASE_METHOD(Constants, "segments count their ids, and keep long sums accurate", "[catalogue]") {
  const Variable x = of({1, 2, 4});
  const Variable ids = of({2, 0, 2}, uint8);
  CHECK(holds(segment_sum(x, ids), {2, 0, 5}));
  CHECK(holds(segment_mean(x, ids), {2, kNaN, 2.5}));
  CHECK(holds(grad(segment_mean(x, ids), x), {0.5, 1, 0.5}));
  CHECK(holds(segment_prod(x, ids, 4), {2, 1, 4, 1}));
  CHECK(holds(segment_max(x, ids), {2, -kInfinity, 4}));
  CHECK(holds(segment_min(of({}), longs({})), {}));
  CHECK(holds(bincount(ids), {1, 0, 2}));
  CHECK(holds(dynamic_stitch(dynamic_partition(longs({0, 1, 2}), ids, 3), dynamic_partition(x, ids, 3)), {1, 2, 4}));
  const Variable tenths = graph.constant(Tensor::full(float32, {1000000}, 0.1));
  CHECK(holds(segment_sum(tenths, cast(tenths, int32), 1), {100000}, 1e-5));
}

TEST_CASE_METHOD(Constants, "sorting is stable, with NaN greatest and both zeros equal", "[catalogue]") {
  for (const DType dtype : {float64, float32, float16}) {
    const Variable x = of({kNaN, 0.0, -kInfinity, -0.0, kInfinity, -1}, dtype);
    CHECK(holds(argsort(x), {2, 5, 1, 3, 4, 0}));
    CHECK(holds(argsort(x, 0, {.descending = true}), {0, 4, 1, 3, 5, 2}));
    CHECK(holds(top_k(tile(x, 20), 3).indices, {0, 6, 12}));
    CHECK(holds(slice(argsort(tile(x, 20)), 39, 43), {119, 1, 3, 7}));
    CHECK(holds(is_in(x, of({kNaN, 0}, dtype)), {0, 1, 0, 1, 0, 0}));
  }
  const Variable extremes =
      graph.constant(Tensor({3}, std::vector{~std::uint64_t{0}, std::uint64_t{1}, std::uint64_t{1} << 63U}));
  CHECK(holds(searchsorted(sort(extremes), extremes, {.right = true}), {3, 1, 2}));
  const Variable many = sort(graph.constant(Tensor::normal(float32, {100000}, 1)));
  CHECK(holds(is_non_decreasing(many), {1}));
}

TEST_CASE_METHOD(Constants, "subscripts read what NumPy's do", "[catalogue]") {
  const Variable x = counting({2, 3, 4});
  const Variable pair = longs({0, -1});
  const auto check = [&](const std::vector<Subscript>& subscripts, const Sizes& shape, const Values& expected) {
    CHECK(eval(subscript(x, subscripts)).shape() == shape);
    CHECK(holds(subscript(x, subscripts), expected));
  };
  check({1, -1, 2}, {}, {22});
  check({-1, Slice{.step = -2}, new_axis, Slice{1, -1}}, {2, 1, 2}, {21, 22, 13, 14});
  check({new_axis, ellipsis, 1, new_axis}, {1, 2, 3, 1}, {1, 5, 9, 13, 17, 21});
  check({Slice{.start = 5}}, {0, 3, 4}, {});
  check({Slice{.stop = longs({1})}, Slice{}, pair}, {1, 3, 2}, {0, 3, 4, 7, 8, 11});
  check({Slice{}, expand_dims(pair, 1), longs({1, 2, 3})}, {2, 2, 3}, {1, 2, 3, 9, 10, 11, 13, 14, 15, 21, 22, 23});
  check({1, Slice{}, pair}, {2, 3}, {12, 16, 20, 15, 19, 23});
  check({Slice{}, subscript(x, {0}) > 9}, {2, 2}, {10, 11, 22, 23});
  check({x > 21}, {2}, {22, 23});
  const Variable symbolic = graph.placeholder("rows", float32, {"batch", 8, 5});
  CHECK(subscript(symbolic, {ellipsis, Slice{.step = 3}, 0}).shape() == Shape{"batch", 3});
}

TEST_CASE_METHOD(Constants, "updates write where subscripts read", "[catalogue]") {
  const Variable x = counting({2, 3});
  CHECK(holds(subscript_update(x, {ellipsis}, 9), {9, 9, 9, 9, 9, 9}));
  CHECK(holds(subscript_update(x, {1, Slice{.step = -2}}, of({10, 20})), {0, 1, 2, 20, 4, 10}));
  CHECK(holds(subscript_update(x, {Slice{}, new_axis, 1}, 10, ScatterMode::multiply), {0, 10, 2, 3, 40, 5}));
  CHECK(holds(subscript_update(x, {Slice{.start = 1}, longs({0, 0, 2})}, 10, ScatterMode::add), {0, 1, 2, 23, 4, 15}));
  CHECK(holds(subscript_update(x, {x > 3}, 0), {0, 1, 2, 3, 0, 0}));
  CHECK(holds(subscript_update(counting({2, 2, 2}), {Slice{}, longs({0, 1}), 1}, 10 + counting({2, 2})),
              {0, 10, 2, 11, 4, 12, 6, 13}));
  const Variable values = of({kNaN, 5});
  const Variable y = subscript_update(x, {Slice{}, 0}, values);
  CHECK(holds(grad(y, x, x), {0, 1, 2, 0, 4, 5}));
  CHECK(holds(grad(y, values, x), {0, 3}));
}

TEST_CASE_METHOD(Constants, "composites keep named sizes", "[catalogue]") {
  const Variable x = graph.placeholder("x", float32, {"batch", "time", 4});
  const Variable w = graph.placeholder("w", float32, {4, 2, 3});
  CHECK(einsum("btd,dhk->bhtk", {x, w}).shape() == Shape{"batch", 2, "time", 3});
  CHECK(tensordot(x, w, 1).shape() == Shape{"batch", "time", 2, 3});
  CHECK(tile(x, {2, 1}).shape() == Shape{"batch", Dim("time") * 2, 4});
  CHECK(pad_border(x, {0, 1, 0, 0, 2, 0}, Border::edge).shape() == Shape{"batch", Dim("time") + 3, 4});
  CHECK(top_k(x, 2).values.shape() == Shape{"batch", "time", 2});
  CHECK(unstack(x, -1).back().shape() == Shape{"batch", "time"});
}

TEST_CASE("einsum multiplies the cheap pair first", "[catalogue]") {
  const Graph graph;
  // The product of the first two would take 160 GB.
  const Variable tall = graph.constant(Tensor::full(float32, {200000, 2}, 1));
  CHECK(holds(max(einsum("ij,kj,k", {tall, tall, select(tall, 1, 0)})), {400000}));
}

TEST_CASE_METHOD(Constants, "ranges end where NumPy's do", "[catalogue]") {
  CHECK(range(graph, float32, 0, 1, 0.1).shape() == Shape{10});
  CHECK(holds(range(graph, int32, 5, 0, -2), {5, 3, 1}));
  CHECK(holds(range(graph, uint8, 5, 0), {}));
  for (const DType dtype : {int32, float64}) {
    const Variable step = graph.placeholder("", dtype, {});
    const Function ranged = compile({step}, {cast(range(graph, dtype, 7, 2, step), int64)});
    CHECK(ranged(Tensor::full(dtype, {}, -2))[0].to_vector<std::int64_t>() == Sizes{7, 5, 3});
    CHECK(ranged(Tensor::full(dtype, {}, 2))[0].element_count() == 0);
    CHECK_THROWS(ranged(Tensor::full(dtype, {}, 0)));
  }
  CHECK(holds(slice(linspace(graph, float64, 0.1, 0.7, 50), 0, 50, 0, 49), {0.1, 0.7}, 0));
  CHECK(holds(sequence_mask(longs({1, 2})), {1, 0, 1, 1}));
}

TEST_CASE_METHOD(Constants, "special functions hold at their poles and ends", "[catalogue]") {
  using std::numbers::pi;
  CHECK(holds(lgamma(of({0, -2, 1, kInfinity, kNaN})), {kInfinity, kInfinity, 0, kInfinity, kNaN}));
  CHECK(holds(digamma(of({1, 0, -1, kInfinity, kNaN, 1e-300})),
              {-std::numbers::egamma, -kInfinity, kNaN, kInfinity, kNaN, -1e300}, 1e-15));
  CHECK(holds(polygamma(of({1, 0.5, -3, kInfinity, -1e15 + 0.5}), 1), {pi * pi / 6, pi * pi / 2, kInfinity, 0, pi * pi},
              1e-14));
  CHECK(holds(erfinv(of({-1, 0, 1, 1.5, kNaN})), {-kInfinity, 0, kInfinity, kNaN, kNaN}));
  for (const auto& [dtype, tolerance] : {std::pair{float64, 1e-13}, {float32, 2e-5}}) {
    const Variable small = of({1e-30, 1e-3, 0.06, 0.4}, dtype);
    CHECK(holds(erf(erfinv(small)) / small, {1, 1, 1, 1}, tolerance));
    const Variable tails = of({0.25, 0x1p-10, dtype == float64 ? 0x1p-53 : 0x1p-24}, dtype);
    CHECK(holds(erfc(erfinv(1 - tails)) / tails, {1, 1, 1}, tolerance));
  }
  const Variable a = of({-kInfinity, -kInfinity, 1000, kNaN});
  const Variable total = logaddexp(a, of({-kInfinity, 0, 1000, kInfinity}));
  CHECK(holds(total, {-kInfinity, 0, 1000 + std::numbers::ln2, kNaN}));
  CHECK(holds(slice(grad(total, a), 0, 3), {0, 0, 0.5}));
  const Variable x = of({0, 1e30, kNaN}, float32);
  CHECK(holds(rational_tanh(x), {0, 1.7159, kNaN}, 1e-6));
  CHECK(holds(slice(grad(rational_tanh(x), x), 0, 2), {1.7159 * 2 / 3, 0}, 1e-6));
  CHECK(holds(truncate_divide(of({1, -1}), 0.1), {9, -9}));
  CHECK(holds(fmod(of({-128, -7}, int8), of({-1, 2}, int8)), {0, -1}));
  CHECK(holds(right_shift(left_shift(longs({1, 1, 3}), longs({63, 64, 40})), 40), {-0x1p23, 0, 3}));
  CHECK(holds(rotate_right(of({1}, uint64), 1), {0x1p63}));
}

TEST_CASE_METHOD(Constants, "norms and distances have derivative 0 at 0, and do not cancel", "[catalogue]") {
  const Variable zero = of({0, 0});
  const Variable other = of({3, 4});
  for (const Variable& y :
       {norm1(zero), norm_max(zero), euclidean_distance(zero + other, other), cosine_similarity(zero, other),
        jaccard_distance(zero, zero), sum(standardize(zero + 5) * other)}) {
    CHECK(holds(y, {0}));
    CHECK(holds(grad(y, zero), {0, 0}));
    CHECK(holds(grad(grad(y, zero), zero, other), {0, 0}));
  }
  CHECK(holds(grad(clip_by_norm(zero, 1), zero), {1, 1}));
  CHECK(holds(clip_by_norm(other, 0), {0, 0}));
  CHECK(holds(shannon_entropy(of({0.5, 0, 0.5})), {1}));
  CHECK(holds(norm_max(of({})), {0}));
  CHECK(holds(cosine_similarity(of({3e30, 4e30}, float32), of({4e30, 3e30}, float32)), {0.96}, 1e-6));
  CHECK(holds(moments(of({30000, 30001, 30005}, float32)).variance, {14.0 / 3}, 1e-6));
  CHECK(holds(squared_norm(of({200, 100}, float16)), {50000}, 1e-3));
  CHECK(holds(grad(max_n({zero, of({0, 1}), of({0, -1})}), zero), {1.0 / 3, 0}));
  CHECK(holds(is_max(of({1, kNaN, 2, kNaN})), {0, 1, 0, 0}));
  CHECK(holds(stack({first_index(other > 9), last_index(of({}) > 0), last_index(other > 0)}), {-1, -1, 1}));
}

TEST_CASE_METHOD(Constants, "distributions have their means and variances", "[catalogue]") {
  constexpr std::int64_t kDraws = 100000;
  const auto check = [](const Variable& draws, double expected_mean, double expected_variance) {
    const Moments found = moments(cast(draws, float64));
    const std::vector<Tensor> values = eval({found.mean, found.variance});
    CHECK(std::abs(values[0].item<double>() - expected_mean) <= 5 * std::sqrt(expected_variance / kDraws));
    CHECK(std::abs(values[1].item<double>() - expected_variance) <= 0.04 * expected_variance);
  };
  check(random_exponential(graph, float32, kDraws, 4), 0.25, 0.0625);
  check(random_log_normal(graph, float64, kDraws, 1, 0.25), std::exp(1.03125), std::expm1(0.0625) * std::exp(2.0625));
  const Variable truncated = random_truncated_normal(graph, float32, kDraws, 1, 3);
  check(truncated, 1, 9 * 0.773741);
  CHECK(holds(norm_max(truncated - 1), {6}, 1e-3));
  check(random_binomial(graph, int32, kDraws, 10, 0.3), 3, 2.1);
  check(random_binomial(graph, int64, kDraws, 1000000000, 0.25), 2.5e8, 1.875e8);
  check(random_binomial(graph, float32, kDraws, 7, 1), 7, 0);
  check(random_binomial(graph, float32, kDraws, 7, 0), 0, 0);
  check(random_categorical(log(of({1, 0, 3, 0})), kDraws), 1.5, 0.75);
  CHECK(holds(any(equal(random_exponential(graph, float64, 9), random_exponential(graph, float64, 9))), {0}));
}

TEST_CASE_METHOD(Constants, "bad arguments are named at the call, and leave nothing behind", "[catalogue]") {
  const Variable x = graph.placeholder("x", float64, {2, 3});
  const Variable ids = graph.placeholder("ids", int64, {4});
  const std::size_t variables = graph.variables().size();
  CHECK_THROWS_WITH(einsum("ij,jk", {x, x}), says(R"('j' has the size 3 in "x" float64[2, 3], but 2 in)"));
  CHECK_THROWS_WITH(einsum("ijk", {x}), says("does not fit the 2 axes"));
  CHECK_THROWS_WITH(einsum("ij->iz", {x}), says("'z' in the result"));
  CHECK_THROWS_WITH(einsum("i..j", {x}), says("only letters"));
  CHECK_THROWS_WITH(einsum("ij,jk", {x}), says("2 operands, but 1"));
  CHECK_THROWS_WITH(einsum("ii", {x}), says("differ in size"));
  CHECK_THROWS_WITH(tensordot(x, x, 1), says("differ in size"));
  CHECK_THROWS_WITH(
      top_k(x, 4),
      says(R"(": cannot take 4 elements from an axis of size 3 (given "x" float64[2, 3]))") && !says("top_k_indices"));
  CHECK_THROWS_WITH(sort(x, 2), says("axis 2"));
  CHECK_THROWS_WITH(tile(x, -1), says("must not be negative"));
  CHECK_THROWS_WITH(repeat(x, {1, 2}, 1), says("one for each position"));
  CHECK_THROWS_WITH(roll(x, {1, 2}), says("one shift"));
  CHECK_THROWS_WITH(split_sizes(x, {1, 1}, 1), says("do not add up"));
  CHECK_THROWS_WITH(pad_border(x, {1, 1}, Border::wrap), says("two pads for each axis"));
  CHECK_THROWS_WITH(gather_nd(x, ids), says("more coordinates"));
  CHECK_THROWS_WITH(segment_sum(x, ids), says("leading axes"));
  CHECK_THROWS_WITH(subscript(x, {Slice{1, 2}, 3}), says("index 3 is out of range for axis 1"));
  CHECK_THROWS_WITH(subscript(x, {0, 0, 0}), says("fewer than the 3 axes"));
  CHECK_THROWS_WITH(subscript_update(x, {0}, x), says("cannot broadcast"));
  CHECK_THROWS_WITH(bitwise_not(x), says("integer type"));
  CHECK_THROWS_WITH(lgamma(ids), says("floating type"));
  CHECK_THROWS_WITH(polygamma(x, -1), says("order"));
  CHECK_THROWS_WITH(match_condition(x, "below"), says("greater_equal"));
  CHECK_THROWS_WITH(range(graph, int32, 0, 5, 0), says("step"));
  CHECK_THROWS_WITH(random_binomial(graph, int32, 3, 5, 1.5), says("probability"));
  CHECK_THROWS_WITH(random_exponential(graph, int32, 3), says("floating"));
  CHECK(graph.variables().size() == variables);
}

TEST_CASE_METHOD(Constants, "bad data is an error when the graph runs", "[catalogue]") {
  const Variable x = counting({2, 3});
  CHECK_THROWS_WITH(eval(gather_nd(x, longs({0, 3}))), says("index 3 is out of range for an axis of size 3"));
  CHECK_THROWS_WITH(eval(segment_max(x, longs({0, 5}), 2)), says("index 5"));
  CHECK_THROWS_WITH(eval(segment_sum(x, longs({0, 0}), 0)), says("out of range"));
  CHECK_THROWS_WITH(eval(segment_min(x, longs({0, 0}), 0)), says("out of range"));
  CHECK_THROWS_WITH(eval(segment_sum(x, longs({0, -1}), 2)), says("an id is negative"));
  CHECK_THROWS_WITH(eval(bincount(longs({2, -1}))), says("an id is negative"));
  CHECK_THROWS_WITH(eval(confusion_matrix(longs({-1}), longs({0}), 2)), says("an id is negative"));
  CHECK_THROWS_WITH(eval(dynamic_partition(x, longs({0, -1}), 2)), says("an id is negative"));
  CHECK_THROWS_WITH(eval(dropout(x, of({-0.5}))), says("probability"));
  CHECK_THROWS_WITH(eval(random_bernoulli(graph, float64, 2, of({0.5, 2}))), says("probability"));
  CHECK_THROWS_WITH(eval(random_exponential(graph, float64, 2, of({1, 0}))), says("rate"));
  for (const double logit : {kNaN, kInfinity, -kInfinity}) {
    CHECK_THROWS_WITH(eval(random_categorical(of({logit, -kInfinity}), 2)), says("a row of logits"));
  }
  CHECK_THROWS_WITH(eval(invert_permutation(longs({1, 1}))), says("1 occurs twice"));
  CHECK_THROWS_WITH(eval(reverse_sequence(x, longs({1, 4}))), says("out of range"));
  CHECK_THROWS_WITH(eval(reverse_sequence(x, longs({1, -1}))), says("out of range"));
  CHECK_THROWS_WITH(eval(dynamic_update_slice(x, squeeze(longs({1}), 0), x)), says("out of range"));
  CHECK_THROWS_WITH(eval(fmod(longs({1}), 0)), says("division by zero"));
  CHECK_THROWS_WITH(eval(truncate_divide(longs({1}), 0)), says("division by zero"));
}

TEST_CASE_METHOD(Constants, "sums at one repeated place stay accurate, however many other places there are",
                 "[catalogue]") {
  constexpr std::int64_t kTerms = 30000;
  const std::int64_t width = GENERATE(1, 3, 80);
  // Rows 7 and 39000 each have a long sum, and row 5 a short one.
  Sizes ids(2 * kTerms, 7);
  std::fill_n(ids.begin(), kTerms, 39000);
  ids.push_back(5);
  const Variable table = full(graph, float32, {40000, width}, 1);
  const Variable places = graph.constant(Tensor({std::ssize(ids)}, ids));
  const Variable sums = scatter_add(table, places, full(graph, float32, {ids.size(), width}, 0.1));
  CHECK(holds(gather(select(sums, 1, -1), longs({4, 5, 7, 39000})), {1, 1.1, 3001, 3001}, 1e-6));

  const Variable pixel = full(graph, float32, {1, width, 1, 1}, 1);
  const Variable read = grid_sample(pixel, full(graph, float32, {1, kTerms, 2}, 0));
  CHECK(holds(select(grad(read * 0.1, pixel), 1, -1), {3000}, 1e-6));
}

TEST_CASE_METHOD(Constants, "results that fit their type do not overflow on the way", "[catalogue]") {
  CHECK(holds(mean_squared_error(of({512, 0, 0, 0, 0, 0, 0, 0}, float16), of({0}, float16)), {32768}));
  const Variable tied = full(graph, float16, 1 << 17, 1);
  CHECK(holds(select(grad(max(tied), tied), 0, 0), {0x1p-17}));
  CHECK(holds(select(grad(segment_max(tied, full(graph, int64, 1 << 17, 0), 1), tied), 0, 0), {0x1p-17}));
  for (const double size : {0x1p-100, 0x1p100}) {
    const Variable y = of({size, 0}, float32);
    CHECK(holds(grad(atan2(y, of({size, 0}, float32)), y) * size, {0.5, 0}));
  }
}

TEST_CASE_METHOD(Constants, "a NaN takes the gradient of a segment's extreme, as it does of max", "[catalogue]") {
  const Variable x = of({kNaN, 1, 2});
  CHECK(holds(grad(segment_max(x, longs({0, 0, 1})), x), {1, 0, 1}));
}

TEST_CASE_METHOD(Constants, "the least int64 keeps its value through the ops that follow sizes", "[catalogue]") {
  constexpr std::int64_t kLeast = std::numeric_limits<std::int64_t>::min();
  const Tensor value({2}, Sizes{kLeast, 3});
  const Variable x = graph.constant(value);
  const Variable listed = add_node(graph, "integers", {}, {{"values", Sizes{kLeast, 3}}}).front();
  for (const Variable& same : {reshape(x, -1), concatenate({slice(x, 0, 1), slice(x, 1, 2)}), listed}) {
    CHECK(same_bits(eval(same), value));
    CHECK(same_bits(compile({}, {same})()[0], value));
  }
}

TEST_CASE_METHOD(Constants, "a segment of infinities takes the whole gradient of its extreme", "[catalogue]") {
  const Variable x = of({-kInfinity, -kInfinity, -kInfinity, 2});
  const Variable ids = longs({0, 1, 1, 3});
  CHECK(holds(grad(segment_max(x, ids, 4), x), {1, 0.5, 0.5, 1}));
  CHECK(holds(grad(segment_min(-x, ids, 4), x), {-1, -0.5, -0.5, -1}));
}

TEST_CASE_METHOD(Constants, "a partition may have many parts", "[catalogue]") {
  const Variables parts = dynamic_partition(of({1, 2, 4, 8}), longs({69, 0, 64, 69}), 70);
  REQUIRE(parts.size() == 70);
  CHECK(holds(parts[0], {2}));
  CHECK(holds(parts[63], {}));
  CHECK(holds(parts[64], {4}));
  CHECK(holds(parts[69], {1, 8}));
}

TEST_CASE_METHOD(Constants, "logarithms are exact at the powers of their base", "[catalogue]") {
  const DType dtype = GENERATE(float32, float64);
  Values exponents;
  Values twos;
  Values tens;
  for (int k = -30; k <= 30; ++k) {
    exponents.push_back(k);
    twos.push_back(std::ldexp(1.0, k));
    tens.push_back(std::pow(10.0, k));
  }
  CHECK(holds(log2(of(twos, dtype)), exponents, 0));
  CHECK(holds(log10(of(tens, dtype)), exponents, 0));
  CHECK(holds(log2(of({0, -1, kInfinity, kNaN}, dtype)), {-kInfinity, kNaN, kInfinity, kNaN}));
}

TEST_CASE_METHOD(Constants, "integers are pooled and upsampled exactly", "[catalogue]") {
  const Variable image = reshape(of({-16777217, -16777219, 5, 3}, int32), {1, 1, 4});
  CHECK(max_pool(image, 2).dtype() == int32);
  CHECK(holds(max_pool(image, 2, {.strides = 2}), {-16777217, 5}));
  CHECK(holds(max_pool_with_indices(image, 2, {.strides = 2}).values, {-16777217, 5}));
  CHECK_THROWS_WITH(max_pool(cast(image, int64), 2), says("at most 32 bits"));
  const Variable large = reshape(longs({0x1p60, 0x1p60}) + longs({1, 2}), {1, 1, 2});
  CHECK(holds(upsample(large, 2) - 0x1p60, {1, 1, 2, 2}));
}

}  // namespace
}  // namespace dodiff::testing
