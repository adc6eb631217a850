// eigh, svd, qr and pinv at the sizes where they reduce in panels, divide and conquer, and share a matrix among
// threads.
#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "dodiff/compile.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/linalg.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/matrices.hpp"
#include "dodiff/ops/shape.hpp"
#include "ops/table/verdicts.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/instruction_sets.hpp"

namespace dodiff::testing {
namespace {

// For matrices whose norm is near 1.
constexpr double kRounding = 2e-14;

Tensor drawn_matrix(std::int64_t rows, std::int64_t columns, std::uint64_t seed = 1) {
  const double bound = 1 / std::sqrt(static_cast<double>(std::max<std::int64_t>({rows, columns, 1})));
  return Tensor::uniform(float64, {rows, columns}, seed, -bound, bound);
}

template <class Element>
Tensor square_of(std::int64_t size, const Element& element) {
  std::vector<double> elements;
  for (std::int64_t i = 0; i < size; ++i) {
    for (std::int64_t j = 0; j < size; ++j) elements.push_back(element(static_cast<double>(i), static_cast<double>(j)));
  }
  return Tensor({size, size}, elements);
}

Verdict has_orthonormal_columns(const Variable& a) {
  const Variable products = matmul(a, a, {.transpose_a = true});
  return same(products, eye(a.graph(), float64, products.shape()), kRounding);
}

Variables computed(const Variables& variables) {
  Variables constants;
  for (const Tensor& value : eval(variables)) constants.push_back(variables[0].graph().constant(value));
  return constants;
}

void check_eigh(const Tensor& matrix, double scale = 1) {
  const Graph graph;
  const Variable a = graph.constant(matrix);
  const Eigh result = eigh(a * scale);
  const Variables parts = computed({result.values, result.vectors, eigvalsh(a * scale)});
  CHECK(std::ranges::is_sorted(eval(parts[0]).to_vector<double>()));
  CHECK(same_bits(eval(parts[2]), eval(parts[0])));
  CHECK(has_orthonormal_columns(parts[1]));
  CHECK(same(matmul((a + transpose(a)) / 2, parts[1]), parts[1] * (parts[0] / scale), kRounding));
}

void check_svd(const Tensor& matrix, double scale = 1, bool full = false) {
  const Graph graph;
  const Variable a = graph.constant(matrix);
  const Svd result = svd(a * scale, {.full = full});
  const Variables parts = computed({result.u, result.s, transpose(result.vt), svdvals(a * scale)});
  const std::vector<double> values = eval(parts[1]).to_vector<double>();
  CHECK(std::ranges::is_sorted(values, std::greater()));
  CHECK(values.back() >= 0);
  CHECK(same_bits(eval(parts[3]), eval(parts[1])));
  CHECK(has_orthonormal_columns(parts[0]));
  CHECK(has_orthonormal_columns(parts[2]));
  const auto thin = [&](const Variable& basis) { return slice(basis, 0, std::ssize(values), 1); };
  CHECK(same(matmul(thin(parts[0]) * (parts[1] / scale), thin(parts[2]), {.transpose_b = true}), a, kRounding));
}

void check_qr(const Tensor& matrix, bool full) {
  const Graph graph;
  const Variable a = graph.constant(matrix);
  const auto [q, r] = qr(a, {.full = full});
  const Variables parts = computed({q, r});
  CHECK(has_orthonormal_columns(parts[0]));
  CHECK(same(matmul(parts[0], parts[1]), a, kRounding));
}

// Bands pass through the reductions unchanged, so they reach divide and conquer as they are written here.
std::vector<std::pair<std::string, Tensor>> hard_matrices(std::int64_t size) {
  const auto n = static_cast<double>(size);
  const Graph graph;
  const Variable basis = graph.constant(eval(qr(graph.constant(drawn_matrix(size, size))).q));
  std::vector<std::pair<std::string, Tensor>> all;
  const auto add_spectrum = [&](const std::string& name, double (*value)(double)) {
    const Variable diagonal =
        graph.constant(square_of(size, [&](double i, double j) { return i == j ? value(i) : 0; }));
    all.emplace_back(name, eval(matmul(matmul(basis, diagonal), basis, {.transpose_b = true})));
  };
  const auto add_band = [&](const std::string& name, const auto& diagonal, const auto& beside) {
    all.emplace_back(name, square_of(size, [&](double i, double j) {
                       return i == j ? diagonal(i) : static_cast<double>(i + 1 == j) * beside(i);
                     }));
  };
  add_spectrum("three repeated values", [](double i) { return std::fmod(i, 3) - 1; });
  add_spectrum("a cluster at the rounding", [](double i) { return 1 + (i * 1e-15); });
  add_spectrum("two tight clusters", [](double i) { return std::fmod(i, 2) + (i * 1e-11); });
  add_spectrum("a geometric spectrum", [](double i) { return std::pow(-0.6, i); });
  add_spectrum("rank 5", [](double i) { return i < 5 ? 1 / (i + 1) : 0; });
  const auto half = [](double /*i*/) { return 0.5; };
  const auto zero = [](double /*i*/) { return 0.0; };
  add_band("zero", zero, zero);
  add_band("a shift", zero, half);
  add_band("Toeplitz", half, half);
  add_band("Wilkinson's", [&](double i) { return std::abs((2 * i / (n - 1)) - 1); }, [&](double) { return 4 / n; });
  add_band(
      "glued Wilkinson's", [](double i) { return std::abs(std::fmod(i, 21) - 10) / 10; },
      [](double i) { return std::fmod(i, 21) == 20 ? 1e-9 : 0.2; });
  add_band("nearly the identity", half, [](double i) { return 1e-15 * (1 + std::fmod(i, 7)); });
  add_band("zeros on the diagonal", [](double i) { return std::fmod(i, 4) / 4; }, half);
  add_band("falling", [](double i) { return std::exp(-i / 2); }, [](double i) { return std::exp(-i / 2); });
  add_band("rising", [&](double i) { return std::exp(i - n); }, [&](double i) { return -std::exp(i - n); });
  all.emplace_back("ones", square_of(size, [&](double, double) { return 1 / n; }));
  all.emplace_back("Hilbert's", square_of(size, [](double i, double j) { return 1 / (i + j + 1); }));
  all.emplace_back("graded",
                   square_of(size, [](double i, double j) { return std::sin((i * j) + 1) * std::exp(-3 * (i + j)); }));
  return all;
}

TEST_CASE("eigh and svd of clustered, graded and rank-deficient matrices", "[linalg]") {
  const std::int64_t size = GENERATE(25, 64, 147);
  for (const auto& [name, matrix] : hard_matrices(size)) {
    CAPTURE(size, name);
    check_eigh(matrix);
    check_svd(matrix);
  }
}

TEST_CASE("eigh and svd of every small size, and of huge and tiny elements", "[linalg]") {
  for (std::int64_t size = 1; size <= 68; ++size) {
    CAPTURE(size);
    const double scale = std::pow(1e300, (size % 3) - 1);
    check_eigh(drawn_matrix(size, size, size), scale);
    check_svd(drawn_matrix(size + (size % 5), size, size), scale);
  }
}

TEST_CASE("factors of tall and wide matrices, on each instruction set", "[linalg]") {
  const auto [rows, columns] = GENERATE(table<std::int64_t, std::int64_t>(
      {{101, 101}, {130, 75}, {75, 130}, {200, 41}, {41, 200}, {1500, 3}, {9, 700}, {1, 90}}));
  CAPTURE(rows, columns);
  const Tensor matrix = drawn_matrix(rows, columns);
  const bool with_full = rows + columns < 300;
  for_each_instruction_set([&] {
    if (rows == columns) check_eigh(matrix);
    for (const bool full : {false, with_full}) {
      check_svd(matrix, 1, full);
      check_qr(matrix, full);
    }
    const Graph graph;
    const Variable a = graph.constant(matrix);
    CHECK(same(matmul(matmul(a, pinv(a)), a), a, 1e-12));
  });
}

TEST_CASE("a diagonal matrix keeps its values exactly, however far apart they are", "[linalg]") {
  const Graph graph;
  std::vector<double> values(60);
  for (int i = 0; i < 60; ++i) values[i] = std::pow(10.0, 3 * (i - 59));
  const Variable a =
      graph.constant(square_of(60, [&](double i, double j) { return i == j ? values[std::lround(i)] : 0; }));
  CHECK(eval(eigvalsh(a)).to_vector<double>() == values);
  CHECK(eval(svdvals(a)).to_vector<double>() == std::vector(values.rbegin(), values.rend()));
}

TEST_CASE("one element that is not finite makes all the factors NaN", "[linalg]") {
  const double spoilt = GENERATE(std::numeric_limits<double>::infinity(), std::numeric_limits<double>::quiet_NaN());
  const Graph graph;
  const Variable a =
      graph.constant(square_of(45, [&](double i, double j) { return i == 3 && j == 44 ? spoilt : i - j; }));
  for (const Tensor& result : eval({eigh(a).vectors, eigvalsh(a), svd(a).u, svd(a).vt, svdvals(a), pinv(a)}))
    CHECK(std::ranges::all_of(result.to_vector<double>(), [](double x) { return std::isnan(x); }));
}

TEST_CASE("a matrix's factors have the same bits on any number of threads, and in a batch", "[linalg]") {
  const auto [rows, columns] = GENERATE(table<std::int64_t, std::int64_t>({{333, 333}, {700, 150}}));
  CAPTURE(rows, columns);
  const Tensor matrix = drawn_matrix(rows, columns);
  const auto factors = [&](std::int64_t count, int threads) {
    const Graph graph;
    const Variable a = graph.placeholder("a", float64, matrix.shape());
    const Variable batch = broadcast_to(a, {count, rows, columns});
    const auto [u, s, vt] = svd(batch);
    Variables outputs{u, s, vt, qr(batch).q};
    if (rows == columns) outputs.push_back(eigh(batch).vectors);
    for (Variable& output : outputs) output = select(output, 0, count - 1);
    const Results results = compile({a}, outputs, {}, {.threads = threads})(matrix);
    return std::vector<Tensor>(results.begin(), results.end());
  };
  const std::vector<Tensor> alone = factors(1, 1);
  CHECK(same_bits(factors(1, 3), alone));
  CHECK(same_bits(factors(2, 2), alone));
  check_svd(matrix);
  if (rows == columns) check_eigh(matrix);
}

}  // namespace
}  // namespace dodiff::testing
