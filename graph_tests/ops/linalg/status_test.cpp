#include <limits>

#include "ops/support/both_ways.hpp"
#include "ops/table/verdicts.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {
namespace {

constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();

struct Variant {
  const char* name;
  // A matrix for which it fails.
  std::vector<double> bad;
  // The results, and for `tried` then the status.
  Variables (*tried)(const Variable& a, const Variable& b);
  Variables (*plain)(const Variable& a, const Variable& b);
};

Variables listed(const Attempt<Variable>& attempt) { return {attempt.value, attempt.ok}; }

std::vector<Variant> variants() {
  using In = const Variable&;
  const std::vector<double> singular{1, 2, 2, 4};
  const std::vector<double> indefinite{1, 3, 3, 1};
  const std::vector<double> no_pivot{1, 0, 2, 0};
  const std::vector<double> infinite{1, std::numeric_limits<double>::infinity(), 0, 1};
  return {
      {"cholesky", indefinite, [](In a, In) { return listed(try_cholesky(a)); },
       [](In a, In) { return Variables{cholesky(a)}; }},
      {"solve", singular, [](In a, In b) { return listed(try_solve(a, b)); },
       [](In a, In b) { return Variables{solve(a, b)}; }},
      {"inverse", singular, [](In a, In) { return listed(try_inverse(a)); },
       [](In a, In) { return Variables{inverse(a)}; }},
      {"triangular_solve", no_pivot, [](In a, In b) { return listed(try_triangular_solve(a, b)); },
       [](In a, In b) { return Variables{triangular_solve(a, b)}; }},
      {"cholesky_solve", no_pivot, [](In a, In b) { return listed(try_cholesky_solve(a, b)); },
       [](In a, In b) { return Variables{cholesky_solve(a, b)}; }},
      {"sqrtm", indefinite, [](In a, In) { return listed(try_sqrtm(a)); },
       [](In a, In) { return Variables{sqrtm(a)}; }},
      {"symmetric_power", singular, [](In a, In) { return listed(try_symmetric_power(a, -1)); },
       [](In a, In) { return Variables{symmetric_power(a, -1)}; }},
      {"symmetric_log", indefinite, [](In a, In) { return listed(try_symmetric_log(a)); },
       [](In a, In) { return Variables{symmetric_log(a)}; }},
      {"lu", singular,
       [](In a, In) {
         const auto [f, ok] = try_lu(a);
         return Variables{f.lower, f.upper, ok};
       },
       [](In a, In) {
         const Lu f = lu(a);
         return Variables{f.lower, f.upper};
       }},
      {"qr", singular,
       [](In a, In) {
         const auto [f, ok] = try_qr(a);
         return Variables{f.q, f.r, ok};
       },
       [](In a, In) {
         const Qr f = qr(a);
         return Variables{f.q, f.r};
       }},
      {"eigh", infinite,
       [](In a, In) {
         const auto [f, ok] = try_eigh(a);
         return Variables{f.values, f.vectors, ok};
       },
       [](In a, In) {
         const Eigh f = eigh(a);
         return Variables{f.values, f.vectors};
       }},
      {"svd", infinite,
       [](In a, In) {
         const auto [f, ok] = try_svd(a);
         return Variables{f.u, f.s, f.vt, ok};
       },
       [](In a, In) {
         const Svd f = svd(a);
         return Variables{f.u, f.s, f.vt};
       }},
  };
}

// A number for each matrix of the batch, through a product with a shared parameter.
Variable score(const Variables& results, const Variable& weights) {
  Variable total;
  for (const Variable& result : results) {
    const Variable rows = reshape(result, {result.shape()[0].size(), -1, 2});
    const Variable own = sum(sin(matmul(rows, weights)), {1, 2});
    total = total.defined() ? total + own : own;
  }
  return total;
}

TEST_CASE("a failed matrix changes neither the values nor two orders of derivative of the others", "[linalg][status]") {
  for (const Variant& variant : variants()) {
    CAPTURE(variant.name);
    const Graph graph;
    std::vector<double> elements{4, 1, 0.5, 3};
    elements.insert(elements.end(), variant.bad.begin(), variant.bad.end());
    elements.insert(elements.end(), {kNotANumber, 0, 0, 1, 2, -0.5, 0.25, 5});
    const Variable shift = stored(graph, float64, {2, 2}, {0, 0, 0, 0});
    const Variable a = stored(graph, float64, {4, 2, 2}, elements) + shift;
    const Variable b = stored(graph, float64, {2}, {1, -2});
    const Variable weights = stored(graph, float64, {2, 2}, {0.5, -1, 0.25, 2});
    const Variable good = graph.constant(Tensor({2}, Sizes{0, 3}));

    Variables tried = variant.tried(a, b);
    const Variable ok = tried.back();
    tried.pop_back();
    const Variables plain = variant.plain(gather(a, good), b);
    CHECK(comes_to(ok, {1, 0, 0, 1}));
    for (std::size_t i = 0; i < plain.size(); ++i) CHECK(same(gather(tried[i], good), plain[i], 0));

    const auto derivatives = [&](const Variable& loss) {
      Variables all = grad(loss, {shift, b, weights});
      const Variables second = grad(sum(square(all[0])) + sum(square(all[2])), {shift, b, weights});
      all.insert(all.end(), second.begin(), second.end());
      return all;
    };
    const Variables actual = derivatives(sum(where(ok, score(tried, weights), 0)));
    const std::vector<Tensor> expected = eval(derivatives(sum(score(plain, weights))));
    CHECK(close(eval(actual), expected, 1e-11));
    const Results planned = compile({}, actual)();
    CHECK(close({planned.begin(), planned.end()}, expected, 1e-11));
  }
}

TEST_CASE("a failed matrix gives constant stand-ins, and a branch can replace them", "[linalg][status]") {
  const Graph graph;
  const Variable a = stored(graph, float64, {2, 2}, {1, 3, 3, 1});
  const Attempt<Variable> factor = try_cholesky(a);
  CHECK(comes_to(factor.value, {1, 0, 0, 1}));
  CHECK(comes_to(grad(sum(factor.value), a), {0, 0, 0, 0}));
  const Variable loss =
      cond(factor.ok, [&] { return sum(log(diagonal(factor.value))); }, [&] { return sum(square(a)); });
  CHECK(comes_to(grad(loss, a), {2, 6, 6, 2}));
  CHECK(comes_to(try_solve(ones_like(a), a).value, {0, 0, 0, 0}));
  CHECK(comes_to(try_lu(zeros_like(a)).value.permutation, {0, 1}));
  CHECK(comes_to(try_svd(a * kNotANumber).value.s, {1, 1}));
  CHECK_THROWS_WITH(try_cholesky(select(a, 0, 0)), says("try_cholesky"));
}

TEST_CASE("a solve fails for each right-hand side on its own, and only for what it reads", "[linalg][status]") {
  const Graph graph;
  const Variable a = stored(graph, float32, {2, 2}, {1e-30, kNotANumber, 0, 2});
  const Variable b = stored(graph, float32, {3, 2, 1}, {0, 4, 1e30, 1, kNotANumber, 1});
  const auto [x, ok] = try_triangular_solve(a, b);
  CHECK(comes_to(ok, {1, 0, 0}));
  CHECK(comes_to(x, {0, 2, 0, 0, 0, 0}));
  CHECK(comes_to(grad(sum(slice(x, 1, 2, 1)), a), {0, 0, 0, -1}));
}

TEST_CASE("a status works with named sizes, half precision and vmap, and a plan factorises once", "[linalg][status]") {
  const Graph graph;
  const Variable a = graph.placeholder("a", float16, {"batch", "n", "n"});
  const Variables mapped = vmap([](const Variables& one) { return listed(try_cholesky(one[0])); }, {a});
  const Tensor matrices = Tensor({2, 2, 2}, std::vector<float>{4, 2, 2, 5, -1, 0, 0, 1}).cast(float16);
  const Function function = compile({a}, mapped);
  const Results results = function(matrices);
  CHECK(results[0].to_vector<double>() == std::vector<double>{2, 0, 1, 2, 1, 0, 0, 1});
  CHECK(results[1].to_vector<double>() == std::vector<double>{1, 0});

  const std::string plan = compile({a}, listed(try_solve(a, a))).describe_plan({matrices.type()});
  REQUIRE(plan.find(" lu ") != std::string::npos);
  CHECK(plan.find(" lu ") == plan.rfind(" lu "));
}

}  // namespace
}  // namespace dodiff::testing
