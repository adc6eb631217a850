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

// If so, it reports a skip. Only on Windows may it be missing.
bool lacks_graphviz();

// Runs a command line in `folder`, as run_to_end does.
Outcome run_line(const ScratchFolder& folder, const std::string& line);
// The same for one that starts with one of our programs.
Outcome run_program(const ScratchFolder& folder, const std::string& line);

}  // namespace dodiff::testing
