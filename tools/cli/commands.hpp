#pragma once

#include <dodiff/compile.hpp>
#include <dodiff/grad.hpp>
#include <optional>
#include <string>
#include <vector>

#include "images/options.hpp"
#include "inputs.hpp"
#include "tables.hpp"
#include "timing.hpp"

// One record for each subcommand: main.cpp fills it from the arguments, and the file of its name carries it out.
// Each throws Error for a bad file or value.
namespace dodiff::tools {

struct RunCommand {
  std::string model;
  InputFiles inputs;
  TableFile table;
  ImageOptions images;
  std::vector<std::string> outputs;
  std::string output_file;
  CompileOptions compile;
  // Why the options do not go together, if they do not.
  std::optional<std::string> conflict() const;
  void operator()() const;
};

struct GradCommand {
  std::string model;
  std::string of;
  std::vector<std::string> with_respect_to;
  std::string cotangent;
  bool lift_batch = false;
  std::string output_file;
  void operator()() const;
};

struct BenchCommand {
  std::string model;
  InputFiles inputs;
  std::vector<std::string> outputs;
  std::string loss;
  bool json = false;
  CompileOptions compile;
  TimingOptions timing;
  void operator()() const;
};

struct ConvertCommand {
  std::string model;
  InputFiles inputs;
  std::vector<std::string> outputs;
  bool lift_batch = false;
  std::string output_file;
  void operator()() const;
};

struct ShowCommand {
  std::string model;
  bool dot = false;
  bool svg = false;
  std::optional<int> depth;
  std::string output_file;
  // Why the options do not go together, if they do not.
  std::optional<std::string> conflict() const;
  void operator()() const;
};

struct CheckCommand {
  std::string model;
  InputFiles inputs;
  std::vector<std::string> of;
  std::vector<std::string> with_respect_to;
  GradientCheckOptions check;
  CompileOptions compile;
  void operator()() const;
};

struct OpsCommand {
  std::vector<std::string> names;
  bool json = false;
  void operator()() const;
};

}  // namespace dodiff::tools
