#pragma once

#include <string>

#include "support/scratch.hpp"

namespace dodiff::testing {

struct Outcome {
  int code = 0;
  std::string output;
  std::string errors;
};

std::string program_path(const std::string& name);

// Runs a shell command line in `folder`.
Outcome run_line(const ScratchFolder& folder, const std::string& line);
// The same for one that starts with one of our programs.
Outcome run_program(const ScratchFolder& folder, const std::string& line);

}  // namespace dodiff::testing
