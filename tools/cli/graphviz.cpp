#include "graphviz.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <dodiff/error.hpp>
#include <memory>

extern "C" char** environ;  // NOLINT(readability-redundant-declaration): only some systems' unistd.h declares it

namespace dodiff::tools {

// Through files, since with pipes each side could wait for the other.
std::string to_svg(const std::string& dot) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> input(std::tmpfile());
  const std::unique_ptr<std::FILE, decltype(close)> output(std::tmpfile());
  if (!input || !output || std::fwrite(dot.data(), 1, dot.size(), input.get()) != dot.size() ||
      std::fseek(input.get(), 0, SEEK_SET) != 0) {
    throw Error("cannot write a temporary file for Graphviz");
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, fileno(input.get()), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, fileno(output.get()), STDOUT_FILENO);
  std::string program = "dot";
  std::string format = "-Tsvg";
  const std::array<char*, 3> arguments{program.data(), format.data(), nullptr};
  pid_t child = 0;
  const int failure = posix_spawnp(&child, program.c_str(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) throw Error("drawing needs Graphviz, but its program `dot` is not on the PATH");
  int status = 0;
  if (waitpid(child, &status, 0) != child || status != 0) throw Error("Graphviz's `dot` failed");

  std::string svg;
  std::fseek(output.get(), 0, SEEK_SET);
  std::array<char, 1 << 14> block{};
  while (const std::size_t count = std::fread(block.data(), 1, block.size(), output.get()))
    svg.append(block.data(), count);
  return svg;
}

}  // namespace dodiff::tools
