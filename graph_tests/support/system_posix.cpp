#ifndef _WIN32

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <future>
#include <stdexcept>
#include <utility>

#include "platform/paths.hpp"
#include "support/system.hpp"

namespace dodiff::testing {
namespace {

int code_of(int status) { return WIFEXITED(status) ? WEXITSTATUS(status) : Child::kKilled; }

std::string in_folder(const ScratchFolder& folder, const std::string& line) {
  return "cd '" + folder.path() + "' && { " + line + "; } >.output 2>.errors";
}

pid_t forked() {
  const pid_t id = fork();
  if (id < 0) throw std::runtime_error("cannot fork");
  return id;
}

bool lacks_proc() { return skips(!std::filesystem::exists("/proc/self/task"), "this system has no /proc/self"); }

}  // namespace

void set_up_tests() {}

void set_variable(const std::string& name, const std::string& value) {
  value.empty() ? unsetenv(name.c_str()) : setenv(name.c_str(), value.c_str(), 1);
}

bool make_link(const std::string& target, const std::string& link) {
  std::filesystem::create_symlink(target, link);
  return true;
}

Child::Child(const ScratchFolder& folder, const std::string& line) {
  const std::string command = in_folder(folder, "exec env " + line);
  id_ = forked();
  if (id_ != 0) return;
  execl("/bin/sh", "sh", "-c", command.c_str(), nullptr);
  _exit(127);
}

Child::Child(Body body, const std::string& text, int number) : id_(forked()) {
  if (id_ != 0) return;
  try {
    _exit(body(text, number));
  } catch (...) {
    _exit(127);
  }
}

bool Child::is_running() const {
  siginfo_t ended{};
  return !code_ && waitid(P_PID, static_cast<id_t>(id_), &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid == 0;
}

int Child::wait() {
  if (int status = 0; !code_) code_ = waitpid(static_cast<pid_t>(id_), &status, 0) == id_ ? code_of(status) : 127;
  return *code_;
}

int Child::interrupt() {
  if (!code_) ::kill(static_cast<pid_t>(id_), SIGINT);
  return wait();
}

int Child::kill() {
  if (!code_) ::kill(static_cast<pid_t>(id_), SIGKILL);
  return wait();
}

int run_to_end(const ScratchFolder& folder, const std::string& line) {
  // NOLINTNEXTLINE(bugprone-command-processor): the lines are the tests' own
  return code_of(std::system(in_folder(folder, line).c_str()));
}

FileSizeLimit::FileSizeLimit(std::uint64_t bytes, bool kills) {
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  earlier_ = std::exchange(limit.rlim_cur, static_cast<rlim_t>(bytes));
  setrlimit(RLIMIT_FSIZE, &limit);
  // Unlike SIG_IGN, a handler is not passed on to another program.
  std::signal(SIGXFSZ, kills ? +[](int) { std::raise(SIGKILL); } : +[](int) {});
}

FileSizeLimit::~FileSizeLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  limit.rlim_cur = static_cast<rlim_t>(earlier_);
  setrlimit(RLIMIT_FSIZE, &limit);
  std::signal(SIGXFSZ, SIG_DFL);
}

void on_stack_of(std::size_t bytes, const std::function<void()>& action) {
  std::packaged_task<void()> task(action);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, bytes);
  const auto run = [](void* given) -> void* {
    (*static_cast<std::packaged_task<void()>*>(given))();
    return nullptr;
  };
  pthread_t thread{};
  if (pthread_create(&thread, &attributes, run, &task) != 0) throw std::runtime_error("cannot start a thread");
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  task.get_future().get();
}

std::shared_ptr<void> untouched_pages(std::size_t bytes) {
  int flags = MAP_PRIVATE | MAP_ANON;
#ifdef MAP_NORESERVE
  flags |= MAP_NORESERVE;
#endif
  void* const pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  madvise(pages, bytes, MADV_HUGEPAGE);
#endif
  return {pages, [bytes](void* all) { munmap(all, bytes); }};
}

std::optional<std::set<std::int64_t>> thread_ids() {
  if (lacks_proc()) return std::nullopt;
  // The listing may skip threads while another one exits, so it is repeated until it stays the same.
  for (std::set<std::int64_t> earlier;;) {
    std::set<std::int64_t> ids;
    for (const std::string& name : platform::names_in_folder("/proc/self/task")) ids.insert(std::stoll(name));
    if (ids == earlier) return ids;
    earlier = std::move(ids);
  }
}

std::optional<bool> maps_file_in(const ScratchFolder& folder) {
  if (lacks_proc()) return std::nullopt;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find(folder.path()) != std::string::npos) return true;
  }
  return false;
}

}  // namespace dodiff::testing

#endif
