#include "platform/program.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <memory>
#include <thread>

extern "C" char** environ;  // NOLINT(readability-redundant-declaration): only some systems' unistd.h declares it

namespace dodiff::platform {
namespace {

Filtered::Ending wait_for(pid_t child, std::chrono::milliseconds limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  int status = 0;
  pid_t ended = 0;
  while ((ended = ::waitpid(child, &status, WNOHANG)) == 0) {
    if (std::chrono::steady_clock::now() > deadline) {
      ::kill(child, SIGKILL);
      ::waitpid(child, &status, 0);
      return Filtered::Ending::too_slow;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return ended == child && status == 0 ? Filtered::Ending::succeeded : Filtered::Ending::failed;
}

}  // namespace

void set_up_program(int& /*argc*/, char**& /*argv*/) { std::signal(SIGXFSZ, SIG_IGN); }

// Through files, since with pipes each side could wait for the other.
Filtered filter_through(const std::vector<std::string>& words, std::string_view input,
                        std::chrono::milliseconds limit) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> source(std::tmpfile());
  const std::unique_ptr<std::FILE, decltype(close)> sink(std::tmpfile());
  if (!source || !sink || std::fwrite(input.data(), 1, input.size(), source.get()) != input.size() ||
      std::fflush(source.get()) != 0 || ::lseek(fileno(source.get()), 0, SEEK_SET) != 0) {
    return {.ending = Filtered::Ending::no_temporary_file};
  }
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(),
                         [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, fileno(source.get()), STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, fileno(sink.get()), STDOUT_FILENO);
  pid_t child = 0;
  const int failure = ::posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) return {.ending = Filtered::Ending::not_found};

  Filtered result{.ending = wait_for(child, limit)};
  std::fseek(sink.get(), 0, SEEK_SET);
  std::array<char, 1 << 14> block{};
  while (const std::size_t count = std::fread(block.data(), 1, block.size(), sink.get())) {
    result.output.append(block.data(), count);
  }
  return result;
}

}  // namespace dodiff::platform
