// The code of docs/guides/scientific-ops.md.
#include <cmath>
#include <dodiff/dodiff.hpp>

namespace dd = dodiff;

namespace {

bool survives_a_bad_matrix() {
  const dd::Graph g;
  const auto covariances =
      g.parameter("covariances", dd::Tensor({2, 2, 2}, std::vector<double>{2, 0, 0, 4, 1, 3, 3, 1}));
  const auto [factor, ok] = try_cholesky(covariances);  // ok is bool[batch]
  const auto log_det = 2 * sum(log(diagonal(factor)), -1);
  const auto loss = sum(where(ok, log_det, 1e6));
  return std::abs(eval(sum(grad(loss, covariances))).item<double>() - 0.75) < 1e-12;
}

bool repeats_its_draws() {
  const dd::Graph g;
  const auto spot = g.parameter("spot", dd::Tensor::scalar(0.5));
  const auto key = g.placeholder("key", dd::int64, {2});
  const auto payoff = with_key(key, [&] { return mean(relu(spot + random_normal(g, dd::float64, {1000}))); });
  const auto price = dd::compile({key}, {payoff, grad(payoff, spot)});
  const bool repeats = identical(price(dd::random_key(7))[0], price(dd::random_key(7))[0]);  // true
  return repeats;
}

bool prints_in_a_loop() {
  const dd::Graph g;
  const auto step = [](const dd::Variables& carries) { return dd::Variables{print(carries[0] / 2, "half")}; };
  const auto is_large = [](const dd::Variables& carries) { return carries[0] > 1; };
  return eval(dd::while_loop(is_large, step, {g.constant(dd::Tensor::scalar(8.0))})[0]).item<double>() == 1;
}

}  // namespace

int main() { return survives_a_bad_matrix() && repeats_its_draws() && prints_in_a_loop() ? 0 : 1; }
