// Swings up a pole on a cart by multiple shooting. Ipopt solves the problem, with dodiff's sparse Jacobian and Hessian.
//   cart-pole-ipopt [STAGES]     2,000 stages have 10,000 unknowns
#include <IpIpoptApplication.hpp>
#include <IpTNLP.hpp>
#include <algorithm>
#include <array>
#include <cstdio>
#include <dodiff/dodiff.hpp>
#include <numbers>
#include <string>

namespace dd = dodiff;

namespace {

using Ipopt::Index;

// The states are the cart's position, the pole's angle from hanging down, and their rates.
constexpr int kStates = 4;
// A stage's unknowns are its states and the force on the cart.
constexpr int kStageSize = kStates + 1;
constexpr double kSeconds = 2;
constexpr double kMostForce = 20;
constexpr std::array<double, kStates> kGoal{1, std::numbers::pi, 0, 0};

dd::Variable rates(const dd::Variable& x, const dd::Variable& force) {
  constexpr double kCartMass = 1;
  constexpr double kPoleMass = 0.3;
  constexpr double kLength = 0.5;
  constexpr double kGravity = 9.81;
  const auto s = sin(select(x, 0, 1));
  const auto c = cos(select(x, 0, 1));
  const auto pull = force + kPoleMass * kLength * square(select(x, 0, 3)) * s;
  const auto mass = kCartMass + kPoleMass * s * s;
  return dd::stack({select(x, 0, 2), select(x, 0, 3), (pull + kPoleMass * kGravity * s * c) / mass,
                    (pull * c + (kCartMass + kPoleMass) * kGravity * s) / (-kLength * mass)});
}

dd::Variable rk4_step(const dd::Variable& x, const dd::Variable& force, double step) {
  const auto k1 = rates(x, force);
  const auto k2 = rates(x + step / 2 * k1, force);
  const auto k3 = rates(x + step / 2 * k2, force);
  const auto k4 = rates(x + step * k3, force);
  return x + step / 6 * (k1 + 2 * (k2 + k3) + k4);
}

// The compiled functions that the solver calls.
struct Problem {
  dd::Function cost;
  dd::Function gradient;
  dd::Function constraints;
  dd::Function jacobian;
  dd::Function hessian;
  dd::SparsityPattern jacobian_pattern;
  dd::SparsityPattern hessian_pattern;
};

Problem swing_up(int stages) {
  const double step = kSeconds / stages;
  const dd::Graph g;
  const auto z = g.placeholder("z", dd::float64, {stages * kStageSize + kStates});
  const auto rows = reshape(pad(z, {0, 1}), {stages + 1, kStageSize});
  const auto states = slice(rows, 0, kStates, 1);
  const auto forces = slice(select(rows, 1, kStates), 0, stages);
  const auto advance = [&](const dd::Variables& stage) { return dd::Variables{rk4_step(stage[0], stage[1], step)}; };
  const auto defects = slice(states, 1, stages + 1) - dd::vmap(advance, {slice(states, 0, stages), forces})[0];
  const auto cost = step * sum(square(forces));

  const auto scale = g.placeholder("scale", dd::float64, {});
  const auto multipliers = g.placeholder("multipliers", dd::float64, defects.shape());
  const auto jacobian = dd::sparse_jacobian(defects, z);
  const auto hessian = dd::sparse_hessian({cost, defects}, z, {scale, multipliers}, dd::HessianPart::lower);
  return {.cost = dd::compile({z}, {cost}),
          .gradient = dd::compile({z}, {dd::grad(cost, z)}),
          .constraints = dd::compile({z}, {defects}),
          .jacobian = dd::compile({z}, {jacobian.values}),
          .hessian = dd::compile({z, scale, multipliers}, {hessian.values}),
          .jacobian_pattern = jacobian.pattern,
          .hessian_pattern = hessian.pattern};
}

// The functions read and write Ipopt's own arrays.
class SwingUp final : public Ipopt::TNLP {
 public:
  explicit SwingUp(int stages) : stages_(stages), problem_(swing_up(stages)) {}

  bool get_nlp_info(Index& n, Index& m, Index& jacobian_entries, Index& hessian_entries,
                    IndexStyleEnum& style) override {
    n = static_cast<Index>(problem_.jacobian_pattern.columns);
    m = static_cast<Index>(problem_.jacobian_pattern.rows);
    jacobian_entries = static_cast<Index>(problem_.jacobian_pattern.nonzeros());
    hessian_entries = static_cast<Index>(problem_.hessian_pattern.nonzeros());
    style = C_STYLE;
    return true;
  }

  bool get_bounds_info(Index n, double* lower, double* upper, Index m, double* least, double* most) override {
    constexpr double kUnbounded = 1e20;
    for (Index i = 0; i < n; ++i) {
      upper[i] = i % kStageSize == kStates ? kMostForce : kUnbounded;
      lower[i] = -upper[i];
    }
    for (Index i = 0; i < kStates; ++i) {
      lower[i] = upper[i] = 0;
      lower[n - kStates + i] = upper[n - kStates + i] = kGoal[i];
    }
    std::fill_n(least, m, 0);
    std::fill_n(most, m, 0);
    return true;
  }

  // The first guess moves straight to the goal, with no force.
  bool get_starting_point(Index n, bool /*wants_z*/, double* z, bool /*wants_bound_multipliers*/, double* /*lower*/,
                          double* /*upper*/, Index /*m*/, bool /*wants_multipliers*/,
                          double* /*multipliers*/) override {
    for (Index i = 0; i < n; ++i) {
      const Index stage = i / kStageSize;
      z[i] = i % kStageSize == kStates ? 0 : kGoal[i % kStageSize] * stage / stages_;
    }
    return true;
  }

  bool eval_f(Index n, const double* z, bool /*is_new*/, double& cost) override {
    problem_.cost.run_into(std::array{view({n}, z)}, std::array{view({}, &cost)});
    return true;
  }

  bool eval_grad_f(Index n, const double* z, bool /*is_new*/, double* gradient) override {
    problem_.gradient.run_into(std::array{view({n}, z)}, std::array{view({n}, gradient)});
    return true;
  }

  bool eval_g(Index n, const double* z, bool /*is_new*/, Index /*m*/, double* defects) override {
    problem_.constraints.run_into(std::array{view({n}, z)}, std::array{view({stages_, kStates}, defects)});
    return true;
  }

  bool eval_jac_g(Index n, const double* z, bool /*is_new*/, Index /*m*/, Index entries, Index* rows, Index* columns,
                  double* values) override {
    if (values == nullptr) return write_pattern(problem_.jacobian_pattern, rows, columns);
    problem_.jacobian.run_into(std::array{view({n}, z)}, std::array{view({entries}, values)});
    return true;
  }

  bool eval_h(Index n, const double* z, bool /*is_new*/, double scale, Index /*m*/, const double* multipliers,
              bool /*are_new*/, Index entries, Index* rows, Index* columns, double* values) override {
    if (values == nullptr) return write_pattern(problem_.hessian_pattern, rows, columns);
    problem_.hessian.run_into(std::array{view({n}, z), view({}, &scale), view({stages_, kStates}, multipliers)},
                              std::array{view({entries}, values)});
    return true;
  }

  void finalize_solution(Ipopt::SolverReturn /*status*/, Index n, const double* z, const double* /*lower*/,
                         const double* /*upper*/, Index /*m*/, const double* /*defects*/, const double* /*multipliers*/,
                         double cost, const Ipopt::IpoptData* /*data*/,
                         Ipopt::IpoptCalculatedQuantities* /*quantities*/) override {
    std::printf("%d unknowns, cost %.4f\ntime  position   angle   force\n", n, cost);
    for (int stage = 0; stage < stages_; stage += std::max(stages_ / 10, 1)) {
      const double* const row = z + stage * kStageSize;
      std::printf("%4.2f  %8.3f  %6.3f  %6.2f\n", kSeconds * stage / stages_, row[0], row[1], row[kStates]);
    }
  }

 private:
  // A function never writes to its inputs.
  static dd::Tensor view(const dd::Sizes& shape, const double* data) {
    return dd::Tensor::borrow(shape, const_cast<double*>(data));
  }

  static bool write_pattern(const dd::SparsityPattern& pattern, Index* rows, Index* columns) {
    std::ranges::copy(pattern.row_indices.values<std::int32_t>(), rows);
    std::ranges::copy(pattern.column_indices().values<std::int32_t>(), columns);
    return true;
  }

  int stages_;
  Problem problem_;
};

}  // namespace

int main(int argc, char** argv) try {
  const int stages = argc > 1 ? std::stoi(argv[1]) : 100;
  if (stages < 1 || stages > 1'000'000) throw dd::Error("the number of stages must be from 1 to 1,000,000");
  const Ipopt::SmartPtr<Ipopt::IpoptApplication> solver = IpoptApplicationFactory();
  solver->Options()->SetIntegerValue("print_level", 3);
  if (solver->Initialize() != Ipopt::Solve_Succeeded) throw dd::Error("Ipopt does not start");
  const Ipopt::SmartPtr<Ipopt::TNLP> problem = new SwingUp(stages);
  return solver->OptimizeTNLP(problem) == Ipopt::Solve_Succeeded ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
