#include "cli/program.hpp"

#include <sys/wait.h>

#include <cstdlib>

namespace dodiff::testing {

Outcome run_program(const ScratchFolder& folder, const std::string& line) {
  const std::string command =
      "cd '" + folder.path() + "' && { '" DODIFF_PROGRAMS "'/" + line + "; } >.output 2>.errors";
  const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor): the lines are the tests' own
  return {.code = WIFEXITED(status) ? WEXITSTATUS(status) : -1,
          .output = folder.read(".output"),
          .errors = folder.read(".errors")};
}

}  // namespace dodiff::testing
