#include "cli/program.hpp"

#include <sys/wait.h>

#include <cstdlib>

namespace dodiff::testing {

std::string program_path(const std::string& name) { return DODIFF_PROGRAMS "/" + name; }

Outcome run_line(const ScratchFolder& folder, const std::string& line) {
  const std::string command = "cd '" + folder.path() + "' && { " + line + "; } >.output 2>.errors";
  const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor): the lines are the tests' own
  return {.code = WIFEXITED(status) ? WEXITSTATUS(status) : -1,
          .output = folder.read(".output"),
          .errors = folder.read(".errors")};
}

Outcome run_program(const ScratchFolder& folder, const std::string& line) {
  return run_line(folder, "'" + program_path("") + "'" + line);
}

}  // namespace dodiff::testing
