#pragma once

#include <string>

#include "support/scratch.hpp"

namespace dodiff::testing {

struct Outcome {
  int code = 0;
  std::string output;
  std::string errors;
};

// Runs a shell command line that starts with one of our programs, in `folder`.
Outcome run_program(const ScratchFolder& folder, const std::string& line);

}  // namespace dodiff::testing
