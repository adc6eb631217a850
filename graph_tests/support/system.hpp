#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "support/scratch.hpp"

// What the tests need of the operating system beyond src/platform.
namespace dodiff::testing {

#ifdef _WIN32
inline constexpr bool kIsWindows = true;
#else
inline constexpr bool kIsWindows = false;
#endif

// The first call of `main`. In a Child that runs a function, it may not return.
void set_up_tests();

// Returns `is_skipped`. If it is true, the suite lists the reason at its end.
bool skips(bool is_skipped, const std::string& reason);

// An empty value removes the environment variable.
void set_variable(const std::string& name, const std::string& value);

// Makes a symbolic link. Where the system does not let it, it reports a skip and returns false.
bool make_link(const std::string& target, const std::string& link);

// Another process, which is killed if it outlives this object.
class Child {
 public:
  using Body = int (*)(const std::string& text, int number);
  // The exit code of one that a signal or `kill` has ended.
  static constexpr int kKilled = -1;

  // Runs a line in `folder`, whose files .output and .errors get what it prints. The line holds any NAME=VALUE settings
  // of the environment, a program, and its arguments. Single quotes keep spaces in a word.
  Child(const ScratchFolder& folder, const std::string& line);
  // Runs a function of this program, whose result is the exit code.
  Child(Body body, const std::string& text, int number);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() { kill(); }

  std::int64_t id() const { return id_; }
  bool is_running() const;
  // Returns whether the condition held before the process ended.
  bool wait_until(const std::function<bool()>& condition) const;
  // Each returns the exit code. `interrupt` does what Ctrl-C does.
  int wait();
  int interrupt();
  int kill();

 private:
  std::int64_t id_ = 0;
  [[maybe_unused]] void* handle_ = nullptr;  // on Windows
  std::optional<int> code_;
};

// Runs a line to its end, as Child does. Except on Windows, it may be any line of the shell.
int run_to_end(const ScratchFolder& folder, const std::string& line);

// While it lives, neither this process nor one that it starts can write a file beyond this size. Windows has no such
// limit.
class FileSizeLimit {
 public:
  // With `kills`, the attempt ends this process. Otherwise, it fails.
  explicit FileSizeLimit(std::uint64_t bytes, bool kills = false);
  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;
  ~FileSizeLimit();

 private:
  [[maybe_unused]] std::uint64_t earlier_ = 0;
};

// Runs `action` on a new thread with a stack of this size, and passes on what it throws.
void on_stack_of(std::size_t bytes, const std::function<void()>& action);

// Zeros that take no memory until they are written.
std::shared_ptr<void> untouched_pages(std::size_t bytes);

// Only Linux and Windows tell these. Elsewhere, they report a skip and return nothing.
std::optional<std::set<std::int64_t>> thread_ids();
std::optional<bool> maps_file_in(const ScratchFolder& folder);

}  // namespace dodiff::testing
