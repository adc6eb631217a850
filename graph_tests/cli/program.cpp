#include "cli/program.hpp"

#include <chrono>

#include "platform/paths.hpp"
#include "platform/program.hpp"
#include "support/system.hpp"

namespace dodiff::testing {

std::string program_path(const std::string& name) { return platform::resolved_path(DODIFF_PROGRAMS) + "/" + name; }

bool lacks_graphviz() {
  return skips(kIsWindows && platform::filter_through({"dot"}, "", std::chrono::minutes(1)).ending ==
                                 platform::Filtered::Ending::not_found,
               "Graphviz for Windows was not found");
}

Outcome run_line(const ScratchFolder& folder, const std::string& line) {
  return {.code = run_to_end(folder, line), .output = folder.read(".output"), .errors = folder.read(".errors")};
}

Outcome run_program(const ScratchFolder& folder, const std::string& line) {
  return run_line(folder, "'" + program_path("") + "'" + line);
}

}  // namespace dodiff::testing
