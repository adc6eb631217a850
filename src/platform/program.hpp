#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// For dodiff's own programs. The library calls none of this.
namespace dodiff::platform {

// The first call of `main`. Afterwards the arguments are UTF-8, the standard streams pass bytes unchanged, and a limit
// on the size of files fails a write, as a full disk does, instead of ending the process.
void set_up_program(int& argc, char**& argv);

struct Filtered {
  enum class Ending : std::uint8_t { succeeded, failed, too_slow, not_found, no_temporary_file };

  Ending ending = Ending::failed;
  std::string output{};
};
// Gives `input` to a program on the PATH, and collects its standard output. `words` are its name and its arguments,
// none of which has a space or a quote. The program is killed when the time is up.
Filtered filter_through(const std::vector<std::string>& words, std::string_view input, std::chrono::milliseconds limit);

}  // namespace dodiff::platform
