#include "cart_pole.hpp"

#include <array>
#include <dodiff/control_flow.hpp>
#include <dodiff/error.hpp>
#include <dodiff/ops/arithmetic.hpp>
#include <dodiff/ops/math.hpp>
#include <dodiff/ops/reductions.hpp>
#include <dodiff/ops/shape.hpp>
#include <dodiff/vmap.hpp>

namespace dodiff::tools {
namespace {

// The cart's position, the pole's angle, and their rates. Each is a scalar, or a vector over the stages.
using State = std::array<Variable, kStates>;

State rates(const State& x, const Variable& force) {
  constexpr double kCartMass = 1;
  constexpr double kPoleMass = 0.3;
  constexpr double kLength = 0.5;
  constexpr double kGravity = 9.81;
  const Variable s = sin(x[1]);
  const Variable c = cos(x[1]);
  const Variable pull = force + (kPoleMass * kLength * x[3] * x[3] * s);
  const Variable mass = kCartMass + (kPoleMass * s * s);
  return {x[2], x[3], (pull + (kPoleMass * kGravity * s * c)) / mass,
          ((pull * c) + ((kCartMass + kPoleMass) * kGravity * s)) / (-kLength * mass)};
}

State advanced(State x, double time, const State& rate) {
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = x[i] + (time * rate[i]);
  return x;
}

// The defects and then the cost. `here(i)` is the stage's unknown i, and `next(i)` is the next stage's.
template <class Here, class Next>
Variables stage(const Here& here, const Next& next) {
  constexpr double kStep = 0.01;
  const State x{here(0), here(1), here(2), here(3)};
  const Variable force = here(kStates);
  const State k1 = rates(x, force);
  const State k2 = rates(advanced(x, kStep / 2, k1), force);
  const State k3 = rates(advanced(x, kStep / 2, k2), force);
  const State k4 = rates(advanced(x, kStep, k3), force);
  Variables results;
  results.reserve(kStageSize);
  for (std::int64_t i = 0; i < kStates; ++i) {
    results.push_back(next(i) - (x[i] + (kStep / 6 * (k1[i] + (2 * (k2[i] + k3[i])) + k4[i]))));
  }
  results.push_back(kStep * ((force * force) + (x[0] * x[0]) + cos(x[1])));
  return results;
}

auto elements_from(const Variable& vector, std::int64_t first) {
  return [vector, first](std::int64_t i) { return select(vector, 0, first + i); };
}

ShootingProblem by_loop(const Variable& unknowns, std::int64_t stages) {
  Variable cost;
  Variables defects;
  for (std::int64_t k = 0; k < stages; ++k) {
    const Variables results =
        stage(elements_from(unknowns, k * kStageSize), elements_from(unknowns, (k + 1) * kStageSize));
    defects.insert(defects.end(), results.begin(), results.begin() + kStates);
    cost = k == 0 ? results.back() : cost + results.back();
  }
  return {.cost = cost, .defects = stack(defects)};
}

ShootingProblem by_slices(const Variable& unknowns, std::int64_t stages) {
  const auto every_stage = [&](std::int64_t first) {
    return slice(unknowns, first, first + (stages * kStageSize), 0, kStageSize);
  };
  const Variables results = stage(every_stage, [&](std::int64_t i) { return every_stage(kStageSize + i); });
  return {.cost = sum(results.back()), .defects = reshape(stack({results.begin(), results.begin() + kStates}, 1), -1)};
}

ShootingProblem by_mapping(const Variable& unknowns, std::int64_t stages, bool with_scan) {
  const Variable rows = reshape(pad(unknowns, {0, 1}), {stages + 1, kStageSize});
  const Variables pairs{slice(rows, 0, stages), slice(rows, 1, stages + 1)};
  const auto one_stage = [](const Variables& pair) -> Variables {
    const Variables results = stage(elements_from(pair[0], 0), elements_from(pair[1], 0));
    return {stack({results.begin(), results.begin() + kStates}), results.back()};
  };
  const ScanBody body = [&](const Variables& /*carries*/, const Variables& pair) {
    return ScanResult{.outputs = one_stage(pair)};
  };
  const Variables results = with_scan ? scan(body, {}, pairs).outputs : vmap(one_stage, pairs);
  return {.cost = sum(results[1]), .defects = reshape(results[0], -1)};
}

}  // namespace

ShootingProblem cart_pole(const Variable& unknowns, std::string_view form) {
  const std::int64_t stages = unknowns.shape()[0].size() / kStageSize;
  if (form == "loop") return by_loop(unknowns, stages);
  if (form == "slices") return by_slices(unknowns, stages);
  if (form == "vmap" || form == "scan") return by_mapping(unknowns, stages, form == "scan");
  throw Error("there is no form named " + std::string(form));
}

}  // namespace dodiff::tools
