// Times the constraints, their Jacobian and the Lagrangian's Hessian of a multiple-shooting problem, for
// beside_casadi.py. It prints a JSON line for each, and writes the inputs and results to a folder so that CasADi can
// check them.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <chrono>
#include <cstdio>
#include <dodiff/data.hpp>
#include <dodiff/sparse.hpp>

#include "cart_pole.hpp"
#include "timing.hpp"

namespace dodiff::tools {
namespace {

struct Settings {
  std::string folder;
  std::vector<std::string> forms{"vmap", "slices", "scan", "loop"};
  std::int64_t stages = 2000;
  int threads = 1;
  TimingOptions timing{.seconds = 0.15};
};

void measure(const Settings& settings, const std::string& form) {
  const Graph graph;
  const Variable unknowns = graph.placeholder("unknowns", float64, {(settings.stages * kStageSize) + kStates});
  const Variable scale = graph.placeholder("scale", float64, {});
  const Variable multipliers = graph.placeholder("multipliers", float64, {settings.stages * kStates});
  const Variables inputs{unknowns, scale, multipliers};
  std::vector<Tensor> values;
  NamedTensors saved;
  for (const Variable& input : inputs) {
    values.push_back(saved[input.name()] = Tensor::uniform(float64, input.shape().sizes(), values.size(), -1, 1));
  }
  const ShootingProblem problem = cart_pole(unknowns, form);

  const auto report = [&](const std::string& name, const std::function<SparseDerivative()>& build) {
    const auto start = std::chrono::steady_clock::now();
    const SparseDerivative result = build();
    const std::chrono::duration<double, std::milli> building = std::chrono::steady_clock::now() - start;
    Function function = compile(inputs, {result.values}, {}, {.threads = settings.threads});
    const Timing timing = time_steps([&] { return function; }, values, {}, settings.timing);
    saved[name] = function(values)[0];
    saved[name + "_rows"] = result.pattern.row_indices;
    saved[name + "_starts"] = result.pattern.column_starts;
    fmt::print(R"({{"form": "{}", "function": "{}", "colors": {}, "build_ms": {:.6g}, {}}})"
               "\n",
               form, name, result.colors, building.count(), json_members(timing));
    fmt::print(stderr, "{}", timing.details);
  };
  report("constraints", [&] { return SparseDerivative{.values = problem.defects}; });
  report("jacobian", [&] { return sparse_jacobian(problem.defects, unknowns); });
  report("hessian", [&] {
    return sparse_hessian({problem.cost, problem.defects}, unknowns, {scale, multipliers}, HessianPart::lower);
  });
  if (!settings.folder.empty()) save_npz(saved, fmt::format("{}/{}.npz", settings.folder, form));
}

}  // namespace
}  // namespace dodiff::tools

int main(int argc, char** argv) try {
  dodiff::tools::Settings settings;
  CLI::App app("Times sparse derivatives of a multiple-shooting problem.");
  app.add_option("forms", settings.forms, "How the stages are written")->check(CLI::IsMember(settings.forms));
  app.add_option("--folder", settings.folder, "Where to write the inputs and results")->check(CLI::ExistingDirectory);
  app.add_option("--stages", settings.stages, "Each has 5 unknowns")->check(CLI::Range(1, 10'000'000));
  app.add_option("--threads", settings.threads)->check(CLI::NonNegativeNumber);
  app.add_flag("--plan", settings.timing.plan, "Print each plan");
  app.add_flag("--profile", settings.timing.profile, "Print the time of each op");
  CLI11_PARSE(app, argc, argv);
  for (const std::string& form : settings.forms) dodiff::tools::measure(settings, form);
} catch (const std::exception& error) {
  fmt::print(stderr, "dodiff_sparse_bench: {}\n", error.what());
  return 1;
}
