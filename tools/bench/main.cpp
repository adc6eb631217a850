// Times the workloads that `peers/run_peers dump FOLDER` wrote, and checks their results against PyTorch's.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <cstdio>

#include "dynamic/cases.hpp"
#include "models.hpp"
#include "platform/program.hpp"
#include "timing.hpp"
#include "workloads.hpp"

namespace dodiff::tools {
namespace {

struct Options {
  std::string folder;
  std::vector<std::string> names;
  bool float64 = false;
  bool models = false;
  bool dynamic = false;
  CompileOptions compile;
  TimingOptions timing;
};

// A workload's dump: a graph with its parameters and placeholders, their values, and the expected results.
struct Problem {
  Graph graph;
  Variables inputs;
  std::vector<Tensor> batch;
  NamedTensors expected;
};

Problem load_problem(const std::string& path, DType real) {
  Problem problem;
  for (const auto& [name, stored] : load_safetensors(path)) {
    const Tensor value = is_floating(stored.dtype()) ? stored.cast(real) : stored;
    if (name.starts_with("expected.")) {
      problem.expected[name.substr(name.find('.') + 1)] = value;
    } else if (name == "x" || name == "y" || name == "t" || name == "g") {
      problem.inputs.push_back(problem.graph.placeholder(name, value.dtype(), value.shape()));
      problem.batch.push_back(value);
    } else {
      problem.graph.parameter(name, value);
    }
  }
  return problem;
}

void verify(const Problem& problem, const std::string& name, const Tensor& result) {
  const auto found = problem.expected.find(name);
  if (found == problem.expected.end()) throw Error("the dump has no expected." + name);
  if (result.shape() != found->second.shape()) throw Error(name + " has the wrong shape: " + to_string(result.type()));
  const std::vector<double> expected = found->second.to_vector<double>();
  const std::vector<double> actual = result.to_vector<double>();
  const double largest = std::abs(std::ranges::max(expected, {}, [](double value) { return std::abs(value); }));
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (std::abs(actual[i] - expected[i]) <= 1e-3 * largest) continue;
    throw Error(fmt::format("{}[{}] is {}, but should be {}", name, i, actual[i], expected[i]));
  }
}

double first_element(const Tensor& tensor) {
  return tensor.dtype() == float32 ? double{*tensor.data<float>()} : *tensor.data<double>();
}

Timing time_training(const Problem& problem, const Variable& loss, const Options& options) {
  const Timing timing =
      time_steps([&] { return compile(problem.inputs, {loss}, Adam{}.minimize(loss), options.compile); }, problem.batch,
                 [](const Results& results) { return first_element(results[0]); }, options.timing);
  verify(problem, "losses", Tensor({std::ssize(timing.losses)}, timing.losses));
  return timing;
}

// A step gives the output, and the gradient of each input under the cotangent "g".
Timing time_op(const Problem& problem, const Variable& output, const Options& options) {
  Variables operands = problem.inputs;
  std::erase_if(operands, [](const auto& operand) { return operand.name() == "g"; });
  const auto prepare = [&] {
    Variables outputs = grad(output, operands, problem.graph["g"]);
    outputs.push_back(output);
    return compile(problem.inputs, outputs, {}, options.compile);
  };
  const Timing timing = time_steps(
      prepare, problem.batch, [](const Results& results) { return first_element(results[0]); }, options.timing);
  const Results results = prepare()(problem.batch);
  for (std::size_t i = 0; i < operands.size(); ++i) verify(problem, "d" + operands[i].name(), results[i]);
  verify(problem, "output", results[operands.size()]);
  return timing;
}

Timing time_workload(const std::string& name, const Options& options) {
  if (options.models) return time_inference(options.folder + "/" + name, options.compile, options.timing);
  const Workload& workload = *std::ranges::find(workloads(), name, &Workload::name);
  const Problem problem =
      load_problem(options.folder + "/" + name + ".safetensors", options.float64 ? float64 : float32);
  return (workload.trains ? time_training : time_op)(problem, workload.build(problem.graph), options);
}

bool run(const std::string& name, const Options& options) {
  try {
    if (options.dynamic) {
      const std::vector<DynamicCase> cases = dynamic_cases();
      fmt::print("{}\n", run_dynamic_case(*std::ranges::find(cases, name, &DynamicCase::name), options.timing.seconds));
      return std::fflush(stdout) == 0;
    }
    const Timing timing = time_workload(name, options);
    fmt::print(stderr, "{}", timing.details);
    fmt::print("{{\"peer\": \"dodiff\", \"workload\": {:?}, {}}}\n", name, json_members(timing));
    return std::fflush(stdout) == 0;
  } catch (const Error& error) {
    fmt::print(stderr, "dodiff_bench: {}: {}\n", name, error.what());
    return false;
  }
}

int run_all(int argc, char** argv) {
  std::vector<std::string> every(workloads().size());
  std::ranges::transform(workloads(), every.begin(), &Workload::name);

  Options options;
  CLI::App app("Times dodiff on the benchmark's workloads: one JSON line each.");
  app.add_option("folder", options.folder, "Where `run_peers dump` wrote them");
  app.add_option("workloads", options.names, "By default all");
  CLI::Option* models = app.add_flag("--models", options.models, "Time inference on each FOLDER/*/model.onnx instead");
  app.add_flag("--dynamic", options.dynamic, "Time scalars, loops and changing shapes instead. They need no folder.")
      ->excludes(models);
  app.add_option("--threads", options.compile.threads, "By default OpenMP's choice")->check(CLI::Range(1, 1024));
  app.add_flag("--float64", options.float64, "Compute in float64")->excludes(models);
  app.add_flag("!--no-optimize", options.compile.optimize, "Run node by node");
  app.add_option("--seconds", options.timing.seconds, "The time to spend on each")->check(CLI::Range(0.0, 3600.0));
  app.add_flag("--plan", options.timing.plan, "Print each plan");
  app.add_flag("--profile", options.timing.profile, "Print the time of each op, or with --plan of each step");
  app.add_option("--trace", options.timing.trace, "Write a Chrome trace of the last workload");
  try {
    app.parse(argc, argv);
    if (options.dynamic) {
      if (!options.folder.empty()) options.names.insert(options.names.begin(), options.folder);
      every.clear();
      std::ranges::transform(dynamic_cases(), std::back_inserter(every), &DynamicCase::name);
    } else if (options.folder.empty()) {
      throw CLI::RequiredError("folder");
    }
    if (options.models) every = model_names(options.folder);
    if (every.empty()) throw CLI::ValidationError(options.folder, "it holds no models");
    for (const std::string& name : options.names) {
      if (const std::string fault = CLI::IsMember(every)(name); !fault.empty()) throw CLI::ValidationError(fault);
    }
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  bool passed = true;
  for (const std::string& name : options.names.empty() ? every : options.names) {
    passed = run(name, options) && passed;
  }
  return passed ? 0 : 1;
}

}  // namespace
}  // namespace dodiff::tools

int main(int argc, char** argv) {
  dodiff::platform::set_up_program(argc, argv);
  return dodiff::tools::run_all(argc, argv);
}
