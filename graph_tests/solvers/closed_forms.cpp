#include "solvers/closed_forms.hpp"

#include "support/scratch.hpp"

namespace dodiff::testing {
namespace {

Variables with_derivatives(const Variable& y, const Variables& xs, int order) {
  std::uint64_t seed = 0;
  const auto direction = [&](const Variable& like) {
    return y.graph().constant(drawn(like.shape().sizes(), ++seed).cast(like.dtype()));
  };
  const auto directions = [&](Variables all) {
    for (Variable& each : all) each = direction(each);
    return all;
  };
  Variables results{y, jvp({y}, xs, directions(xs)).front()};
  Variables latest{y};
  for (int done = 0; done < order; ++done) {
    latest = vjp(latest, xs, directions(latest));
    results.insert(results.end(), latest.begin(), latest.end());
  }
  return results;
}

}  // namespace

Tensors computed(const Variables& outputs) { return compile({}, outputs, {}, {.threads = 1})(); }

Tensor statuses(const std::vector<SolverStatus>& all) {
  Sizes codes;
  codes.reserve(all.size());
  for (const SolverStatus status : all) codes.push_back(static_cast<std::int64_t>(status));
  return integers(codes);
}

void check_derivatives(const Variable& y, const Variable& exact, const Variables& xs, int order, double tolerance) {
  CHECK(close(computed(with_derivatives(y, xs, order)), eval(with_derivatives(exact, xs, order)), tolerance));
}

void check_saved(const Variable& y, const Variable& x) {
  const ScratchFolder scratch;
  const std::string path = scratch.path("solver.json");
  const Variable slope = grad(y, x);
  save(y.graph(), path);
  const Graph loaded = load(path);
  const Variable again = grad(loaded[y.name()], loaded[x.name()]);
  CHECK(same_bits(eval({loaded[y.name()], loaded[slope.name()], again}), eval({y, slope, slope})));
}

}  // namespace dodiff::testing
