// The arguments of every subcommand. Exit 0 is success, 1 a bad file or value, and 2 bad usage.
#include <CLI/CLI.hpp>
#include <cstdio>
#include <iostream>
#include <new>

#include "commands.hpp"

namespace dodiff::tools {
namespace {

// An option that may be repeated, with one value each time, so that it does not swallow MODEL.
CLI::Option* add_list(CLI::App& app, const std::string& name, std::vector<std::string>& values, const std::string& type,
                      const std::string& help) {
  return app.add_option(name, values, help)->type_name(type)->allow_extra_args(false);
}

void add_model(CLI::App& app, std::string& model) {
  app.add_option("MODEL", model, "A graph file, an ONNX model or a frozen TensorFlow graph")->type_name("")->required();
}

void add_lift_batch(CLI::App& app, bool& lift_batch) {
  app.add_flag("--lift-batch", lift_batch, "Free an imported model of the batch size that it was exported with");
}

void add_inputs(CLI::App& app, InputFiles& inputs) {
  app.add_option("--inputs", inputs.all, "A safetensors file of values, under the variables' names")->type_name("FILE");
  add_list(app, "--input", inputs.each, "NAME=FILE", "One value, from an npy, safetensors or IDX file")
      ->check([](const std::string& text) { return text.find('=') == std::string::npos ? "expected NAME=FILE" : ""; });
}

void add_computing(CLI::App& app, InputFiles& inputs, CompileOptions& compile) {
  add_inputs(app, inputs);
  app.add_option("--threads", compile.threads, "By default one for each core")
      ->type_name("N")
      ->check(CLI::Range(1, 1024).description(""));
  app.add_flag_callback("--no-optimize", [&compile] { compile.optimize = false; }, "Run node by node, with no plan");
}

void declare(CLI::App& app, RunCommand& run) {
  add_model(app, run.model);
  add_computing(app, run.inputs, run.compile);
  add_list(app, "--output", run.outputs, "NAME", "A variable to compute; by default the model's outputs");
  app.add_option("-o", run.output_file, "Write the results as safetensors instead of printing them")->type_name("FILE");
  app.add_flag("--check-finite", run.compile.check_finite, "Stop at the first NaN or infinity, and name its op");
}

void declare(CLI::App& app, GradCommand& grad) {
  add_model(app, grad.model);
  app.add_option("--of", grad.of, "The variable to differentiate")->type_name("NAME")->required();
  add_list(app, "--wrt", grad.with_respect_to, "NAME[=AS]", "Its gradient is named AS, or NAME_grad")->required();
  app.add_option("--cotangent", grad.cotangent, "A placeholder if it is new; without one the sum is differentiated")
      ->type_name("NAME");
  add_lift_batch(app, grad.lift_batch);
  app.add_option("-o", grad.output_file, "The graph file to write")->type_name("FILE")->required();
}

void declare(CLI::App& app, BenchCommand& bench) {
  add_model(app, bench.model);
  add_computing(app, bench.inputs, bench.compile);
  CLI::Option* outputs = add_list(app, "--output", bench.outputs, "NAME", "A variable to compute");
  app.add_option("--train", bench.loss, "Time an Adam step on this loss")->type_name("LOSS")->excludes(outputs);
  app.add_flag("--json", bench.json, "Print step_ms, first_step_ms and losses as JSON");
  app.add_option("--seconds", bench.timing.seconds, "The time to spend")->check(CLI::Range(0.0, 3600.0));
  app.add_flag("--plan", bench.timing.plan, "Print the plan, showing what was fused");
  app.add_flag("--profile", bench.timing.profile, "Print the time of each op, or with --plan of each step");
  app.add_option("--trace", bench.timing.trace, "Write a trace for Perfetto or chrome://tracing")->type_name("FILE");
}

void declare(CLI::App& app, ConvertCommand& convert) {
  add_model(app, convert.model);
  add_inputs(app, convert.inputs);
  add_list(app, "--output", convert.outputs, "NAME", "A variable to make an output; by default the model's own");
  add_lift_batch(app, convert.lift_batch);
  app.add_option("-o", convert.output_file, "The file to write")->type_name("FILE")->required();
}

void declare(CLI::App& app, ShowCommand& show) {
  add_model(app, show.model);
  app.add_flag("--dot", show.dot, "Print a picture for Graphviz: dodiff show MODEL --dot | dot -Tsvg");
}

void declare(CLI::App& app, CheckCommand& check) {
  add_model(app, check.model);
  add_computing(app, check.inputs, check.compile);
  add_list(app, "--of", check.of, "NAME", "By default each floating output");
  add_list(app, "--wrt", check.with_respect_to, "NAME", "By default each floating placeholder and parameter");
  app.add_option("--order", check.check.order, "2 also checks second derivatives")->check(CLI::Range(1, 4));
  app.add_option("--tolerance", check.check.tolerance, "The largest relative error")->capture_default_str();
  app.add_option("--seed", check.check.seed, "For the inputs that are not given, and the cotangent");
}

void declare(CLI::App& app, OpsCommand& ops) {
  app.add_option("NAME", ops.names, "Ops to describe in full")->type_name("");
  app.add_flag("--json", ops.json, "Print a JSON list");
}

template <class Command>
void add_command(CLI::App& app, const std::string& name, const std::string& summary) {
  const auto command = std::make_shared<Command>();
  declare(*app.add_subcommand(name, summary)->callback([command] { (*command)(); }), *command);
}

int report(const std::string& cause, int code) {
  std::fflush(stdout);
  std::cerr << "dodiff: " << cause << '\n';
  return code;
}

int run_command(int argc, char** argv) {
  CLI::App app("Runs, differentiates and inspects computation graphs.", "dodiff");
  app.set_version_flag("--version", "dodiff " DODIFF_VERSION);
  app.require_subcommand(0, 1);
  add_command<RunCommand>(app, "run", "Compute variables of a model");
  add_command<GradCommand>(app, "grad", "Write a model with its derivative ops added");
  add_command<BenchCommand>(app, "bench", "Time a run or a training step");
  add_command<ConvertCommand>(app, "convert", "Write a model in another format");
  add_command<ShowCommand>(app, "show", "Summarise or draw a model");
  add_command<CheckCommand>(app, "check", "Compare a model's gradients with finite differences");
  add_command<OpsCommand>(app, "ops", "List the registered ops");
  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) return report("a subcommand is required\n" + app.help(), 2);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return report(std::string(error.what()) + "\nRun with --help for the usage.", 2);
  } catch (const std::bad_alloc&) {
    return report("out of memory", 1);
  } catch (const std::exception& error) {
    return report(error.what(), 1);
  }
  return std::fflush(stdout) == 0 ? 0 : report("cannot write to standard output", 1);
}

}  // namespace
}  // namespace dodiff::tools

int main(int argc, char** argv) { return dodiff::tools::run_command(argc, argv); }
