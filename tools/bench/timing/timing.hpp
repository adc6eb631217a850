#pragma once

#include <dodiff/compile.hpp>
#include <functional>
#include <string>
#include <vector>

// How `dodiff bench` and dodiff_bench time a step. The peers' script does the same.
namespace dodiff::tools {

struct TimingOptions {
  // Shared by 15 blocks of steps.
  double seconds = 0.9;
  // What else to put in Timing::details.
  bool plan = false;
  bool profile = false;
  // A file for a Chrome trace.
  std::string trace{};
};

struct Timing {
  // The median of the blocks.
  double step_ms = 0;
  // It includes differentiating, compiling and planning.
  double first_step_ms = 0;
  // Those of the first five steps.
  std::vector<double> losses;
  // The plan and the profile, as text, if the options ask for them.
  std::string details;
};

// Times calls of the function that `prepare` compiles. Each step reads back `loss` of its results, if that is set.
Timing time_steps(const std::function<Function()>& prepare, const std::vector<Tensor>& inputs,
                  const std::function<double(const Results&)>& loss, const TimingOptions& options);

// The members of a JSON object, without its braces.
std::string json_members(const Timing& timing);

}  // namespace dodiff::tools
