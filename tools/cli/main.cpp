// The arguments of every subcommand. Exit 0 is success, 1 a bad file or value, and 2 bad usage.
#ifdef _OPENMP
#include <omp.h>
#endif

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <dodiff/by_name.hpp>
#include <dodiff/parse.hpp>
#include <limits>
#include <new>

#include "commands.hpp"
#include "dodiff/ops/print.hpp"
#include "images/augmentation.hpp"
#include "platform/program.hpp"
#include "ranks.hpp"
#include "terminal.hpp"
#include "train.hpp"

namespace dodiff::tools {
namespace {

using Limits = std::numeric_limits<double>;

// Unlike CLI::Range, it refuses NaN.
CLI::Validator real_within(double least, double most, const std::string& wording) {
  const auto check = [=](const std::string& text) {
    const std::optional<double> value = parse_double(std::string_view(text).substr(text.starts_with('+') ? 1 : 0));
    if (!value) return "must be a number such as 0.25, but is " + text;
    return *value >= least && *value <= most ? std::string() : "must be " + wording + ", but is " + text;
  };
  return {check, ""};
}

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
  app.add_option("--inputs", inputs.all, "An npz or safetensors file of values, under the variables' names")
      ->type_name("FILE");
  add_list(app, "--input", inputs.each, "NAME=FILE",
           "One value, from an npy, npz, safetensors or IDX file; run also takes CSV")
      ->check([](const std::string& text) { return text.find('=') == std::string::npos ? "expected NAME=FILE" : ""; });
}

void add_compiling(CLI::App& app, CompileOptions& compile) {
  const auto use_threads = [&compile](int threads) {
    compile.threads = threads;
#ifdef _OPENMP
    omp_set_num_threads(threads);  // for calls that take no options, such as run_op
#endif
  };
  app.add_option_function<int>("--threads", use_threads, "By default one for each core")
      ->type_name("N")
      ->check(CLI::Range(1, 1024).description(""));
  app.add_flag_callback("--no-optimize", [&compile] { compile.optimize = false; }, "Run node by node, with no plan");
}

void add_precision(CLI::App& app, CompileOptions& compile) {
  const auto use = [&compile](const std::string& name) { compile.precision = name == "bfloat16" ? bfloat16 : float32; };
  app.add_option_function<std::string>("--precision", use, "The type to which products round their float32 operands")
      ->type_name("TYPE")
      ->check(CLI::IsMember({"float32", "bfloat16"}))
      ->default_str("float32");
}

void add_table(CLI::App& app, TableFile& table) {
  add_list(app, "--columns", table.selection.columns, "A,B,...", "The features, by name or by number from 1")
      ->delimiter(',');
  app.add_option_function<std::vector<std::string>>(
         "--column",
         [&table](const auto& names) { std::ranges::copy(names, std::back_inserter(table.selection.columns)); },
         "One feature, whose name may hold commas")
      ->type_name("NAME")
      ->allow_extra_args(false);
  add_list(app, "--ignore", table.selection.ignore, "A,B,...", "Columns that are no features")->delimiter(',');
  app.add_flag("--drop-incomplete", table.selection.drop_incomplete,
               "Leave out rows with a missing or non-numeric value");
  app.add_option_function<std::string>(
         "--separator", [&table](const std::string& name) { table.dialect.separator = name == "tab" ? '\t' : name[0]; },
         "By default found from the file")
      ->check(CLI::IsMember({",", ";", "|", ":", " ", "tab"}));
  app.add_option_function<std::string>(
         "--decimal", [&table](const std::string& mark) { table.dialect.decimal = mark[0]; },
         "By default found from the file")
      ->check(CLI::IsMember({".", ","}));
  app.add_flag_function(
      "--header,!--no-header", [&table](std::int64_t count) { table.dialect.header = count > 0; },
      "Whether the first row holds names; by default found from the file");
}

void add_images(CLI::App& app, ImageOptions& images) {
  for (const ImageSetting& setting : kImageSettings) {
    const auto set = [&images, &setting](const std::string& value) { images.settings[setting.option] = value; };
    app.add_option_function<std::string>(setting.option, set, setting.help)->type_name(setting.values)->group("Images");
  }
  app.add_flag("--skip-unreadable", images.skip_unreadable, "Leave out broken images and those in other formats")
      ->group("Images");
}

void add_fine_tuning(CLI::App& app, ImageOptions& images) {
  app.add_flag("--replace-head", images.replace_head, "Replace the last layer with a new one that fits the classes")
      ->group("Images");
  CLI::Option* freeze =
      app.add_flag("--freeze", images.freeze, "Freeze the rest, and train only the last layer")->group("Images");
  add_list(app, "--thaw", images.thaw, "PATTERN", "With --freeze, also train the parameters with this in their names")
      ->needs(freeze)
      ->group("Images");
  add_list(app, "--augment", images.augment, "A,B,...", "Change each training image at random in these ways")
      ->delimiter(',')
      ->check(CLI::IsMember(Augmentation::kind_names()))
      ->group("Images");
}

void add_computing(CLI::App& app, InputFiles& inputs, CompileOptions& compile) {
  add_inputs(app, inputs);
  add_compiling(app, compile);
}

void declare(CLI::App& app, RunCommand& run) {
  add_model(app, run.model);
  add_computing(app, run.inputs, run.compile);
  add_list(app, "--output", run.outputs, "NAME", "A variable to compute; by default the model's outputs");
  app.add_option("--data", run.table.path, "A CSV file, arrays or a folder of images, for the inputs not yet fed")
      ->type_name("PATH");
  add_table(app, run.table);
  add_images(app, run.images);
  app.add_option("-o", run.output_file, "Write the results to a .csv, .npy or .npz file, else as safetensors")
      ->type_name("FILE");
  app.add_flag("--check-finite", run.compile.check_finite, "Fail if an output is not finite, and name the op at fault");
}

void declare(CLI::App& app, TrainCommand& train) {
  const CLI::Validator positive = CLI::Range(std::int64_t{1}, std::int64_t{1} << 40).description("");
  const CLI::Validator not_negative = real_within(0, Limits::max(), "finite and not negative");
  add_model(app, train.model);
  app.add_option("--data", train.data.path,
                 "A CSV, npz or safetensors file, or a folder with a subfolder of PNG and JPEG images for each class")
      ->type_name("PATH")
      ->required();
  add_list(app, "--label", train.data.selection.labels, "COLUMN",
           "Required for a file: by name, or by number from 1; -1 is the last");
  app.add_option("--loss", train.loss, "Required for a file")
      ->check(CLI::IsMember({"mse", "mae", "huber", "cross_entropy"}));
  app.add_option("-o", train.output_file, "The trained model")->type_name("FILE")->required();
  app.add_option("--output", train.output,
                 "What to train; by default what was trained before, or the first real output")
      ->type_name("NAME");
  add_table(app, train.data);
  add_fine_tuning(app, train.images);
  add_images(app, train.images);
  app.add_flag("--standardize", train.standardize, "Scale each feature to mean 0 and deviation 1, inside the model");
  app.add_option("--optimizer", train.optimizer)
      ->transform(CLI::IsMember(optimizer_names(), CLI::ignore_case))
      ->capture_default_str();
  app.add_option("--lr", train.lr, "By default the optimiser's own")->type_name("X")->check(not_negative);
  app.add_option("--momentum", train.momentum, "For sgd and rmsprop")->type_name("X")->check(not_negative);
  app.add_option("--weight-decay", train.weight_decay, "Decoupled, as in AdamW")->type_name("X")->check(not_negative);
  app.add_option("--clip-norm", train.clip_norm, "Bound the norm of the gradient")
      ->type_name("X")
      ->check(real_within(Limits::denorm_min(), Limits::infinity(), "above 0"));
  app.add_option("--epochs", train.fit.epochs, "The total, resumed or not")
      ->type_name("N")
      ->check(CLI::Range(std::int64_t{0}, std::int64_t{1} << 40).description(""))
      ->capture_default_str();
  app.add_option("--batch", train.fit.batch, "The total over all ranks")
      ->type_name("N")
      ->check(positive)
      ->capture_default_str();
  app.add_option("--seed", train.fit.seed, "For shuffling, dropout, --validation and --augment")->type_name("N");
  app.add_option("--validation", train.validation, "Hold out this share of the rows")
      ->type_name("SHARE")
      ->check(real_within(0, 1, "from 0 to 1"));
  app.add_option("--patience", train.fit.early_stopping.patience,
                 "Stop after so many epochs with no new best, and keep the best")
      ->type_name("N")
      ->check(positive);
  CLI::Option* folder =
      app.add_option("--checkpoint", train.fit.checkpoints.folder, "Save there after epochs and on Ctrl-C")
          ->type_name("DIR");
  app.add_flag("--resume", train.fit.checkpoints.resume, "Go on from the checkpoint, if there is one")->needs(folder);
  app.add_option("--report", train.report, "Write an HTML page about the run")->type_name("FILE");
  add_compiling(app, train.fit.compile);
  add_precision(app, train.fit.compile);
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
  add_precision(app, bench.compile);
  CLI::Option* outputs = add_list(app, "--output", bench.outputs, "NAME", "A variable to compute");
  app.add_option("--train", bench.loss, "Time an Adam step on this loss")->type_name("LOSS")->excludes(outputs);
  app.add_flag("--json", bench.json, "Print step_ms, first_step_ms and losses as JSON");
  app.add_option("--seconds", bench.timing.seconds, "The time to spend")->check(real_within(0, 3600, "from 0 to 3600"));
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
  CLI::Option* dot = app.add_flag("--dot", show.dot, "Print a picture in Graphviz's language");
  app.add_flag("--svg", show.svg, "Print a picture that Graphviz has drawn")->excludes(dot);
  app.add_option("--depth", show.depth, "Fold the scopes this deep; 0 folds none")
      ->type_name("N")
      ->check(CLI::Range(0, 1000).description(""));
  app.add_option("-o", show.output_file, "Write the picture to a .svg or .dot file")->type_name("FILE");
}

void declare(CLI::App& app, CheckCommand& check) {
  add_model(app, check.model);
  add_computing(app, check.inputs, check.compile);
  add_list(app, "--of", check.of, "NAME", "By default each floating output");
  add_list(app, "--wrt", check.with_respect_to, "NAME", "By default each floating placeholder and parameter");
  app.add_option("--order", check.check.order, "2 also checks second derivatives")->check(CLI::Range(1, 4));
  app.add_option("--tolerance", check.check.tolerance, "The largest relative error")
      ->check(real_within(Limits::denorm_min(), Limits::max(), "finite and above 0"))
      ->capture_default_str();
  app.add_option("--seed", check.check.seed, "For the inputs that are not given, and the cotangent");
}

void declare(CLI::App& app, OpsCommand& ops) {
  app.add_option("NAME", ops.names, "Ops to describe in full")->type_name("");
  app.add_flag("--json", ops.json, "Print a JSON list");
}

template <class Command>
void add_command(CLI::App& app, const std::string& name, const std::string& summary) {
  const auto command = std::make_shared<Command>();
  CLI::App& subcommand = *app.add_subcommand(name, summary)->callback([command] {
    if constexpr (requires { command->conflict(); }) {
      if (const auto cause = command->conflict()) throw CLI::ValidationError(*cause);
    }
    (*command)();
  });
  declare(subcommand, *command);
  // So that a script can give the same options to every subcommand.
  static CompileOptions without_effect;
  if (subcommand.get_option_no_throw("--threads") != nullptr) return;
  add_compiling(subcommand, without_effect);
  for (const char* option : {"--threads", "--no-optimize"}) subcommand.get_option(option)->group("");
}

int report(const std::string& cause, int code) {
  print_note("{}", cause);
  return code;
}

// CLI11 would only list every argument as unexpected.
void check_subcommand(const CLI::App& app, const std::string& word) {
  if (word.starts_with('-')) return;
  std::string names;
  for (const CLI::App* subcommand : app.get_subcommands({})) {
    if (subcommand->check_name(word)) return;
    names += (names.empty() ? "" : ", ") + subcommand->get_name();
  }
  throw CLI::ValidationError("unknown subcommand \"" + word + "\"; the subcommands are " + names);
}

int run_command(int argc, char** argv) {
  CLI::App app("Runs, trains, differentiates and inspects computation graphs.", "dodiff");
  app.set_version_flag("--version", "dodiff " DODIFF_VERSION);
  app.require_subcommand(0, 1);
  set_print_sink(print_to_stderr);
  add_command<RunCommand>(app, "run", "Compute variables of a model");
  add_command<GradCommand>(app, "grad", "Write a model with its derivative ops added");
  add_command<TrainCommand>(app, "train", "Train a model on a table or on images");
  add_command<BenchCommand>(app, "bench", "Time a run or a training step");
  add_command<ConvertCommand>(app, "convert", "Write a model in another format");
  add_command<ShowCommand>(app, "show", "Summarise or draw a model");
  add_command<CheckCommand>(app, "check", "Compare a model's gradients with finite differences");
  add_command<OpsCommand>(app, "ops", "List the registered ops");
  try {
    if (argc > 1) check_subcommand(app, argv[1]);
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) return report("a subcommand is required\n" + app.help(), 2);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const std::string cause = std::string(error.what()) + "\nRun with --help for the usage.";
    if (!app.got_subcommand("train")) return report(cause, 2);
    print_error_on_first_rank(cause);
    return 2;
  } catch (const Exit& exit) {
    return exit.code;
  } catch (const std::bad_alloc&) {
    return report("out of memory", 1);
  } catch (const std::exception& error) {
    return report(error.what(), 1);
  }
  return std::fflush(stdout) == 0 && std::ferror(stdout) == 0 ? 0 : report("cannot write to standard output", 1);
}

}  // namespace
}  // namespace dodiff::tools

int main(int argc, char** argv) {
  dodiff::platform::set_up_program(argc, argv);
  return dodiff::tools::run_command(argc, argv);
}
