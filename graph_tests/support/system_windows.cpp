#ifdef _WIN32

#include "platform/windows/calls.hpp"
// They need windows.h.
#include <psapi.h>
#include <tlhelp32.h>

#include <algorithm>
#include <future>
#include <sstream>
#include <stdexcept>
#include <utility>
#include <vector>

#include "platform/paths.hpp"
#include "support/system.hpp"

namespace dodiff::testing {
namespace {

using platform::Handle;
using platform::widened;

// With no fork, a function runs in a new copy of this program. This variable tells it the function and the arguments.
const std::string kTask = "DODIFF_CHILD";
constexpr std::size_t kLongestText = 32768;

// The program may lie elsewhere in the child, but its functions keep their distances.
std::intptr_t anchor() { return reinterpret_cast<std::intptr_t>(&set_up_tests); }

std::string variable(const std::string& name) {
  std::wstring value(kLongestText, L'\0');
  value.resize(GetEnvironmentVariableW(widened(name).c_str(), value.data(), kLongestText));
  return platform::narrowed(value);
}

std::vector<std::string> words_of(const std::string& line) {
  std::vector<std::string> words;
  bool is_quoted = false;
  bool is_in_word = false;
  for (const char letter : line) {
    const bool was_in_word = std::exchange(is_in_word, letter != ' ' || is_quoted);
    if (!is_in_word) continue;
    if (!was_in_word) words.emplace_back();
    if (letter == '\'') {
      is_quoted = !is_quoted;
    } else {
      words.back() += letter;
    }
  }
  return words;
}

// Backslashes are doubled where a quote follows them.
std::string in_quotes(const std::string& word) {
  std::string text = "\"";
  std::size_t backslashes = 0;
  for (const char letter : word) {
    if (letter == '"') text.append(backslashes + 1, '\\');
    backslashes = letter == '\\' ? backslashes + 1 : 0;
    text += letter;
  }
  return text.append(backslashes, '\\') + '"';
}

PROCESS_INFORMATION start(std::vector<std::string> words, const wchar_t* folder, STARTUPINFOW streams) {
  std::vector<std::pair<std::string, std::string>> earlier;
  for (; words.front().find('=') != std::string::npos; words.erase(words.begin())) {
    const std::string name = words.front().substr(0, words.front().find('='));
    earlier.emplace_back(name, variable(name));
    set_variable(name, words.front().substr(name.size() + 1));
  }
  std::wstring line;
  for (const std::string& word : words) line += widened(in_quotes(word)) + L' ';
  streams.cb = sizeof(streams);
  PROCESS_INFORMATION started{};
  const BOOL has_started =
      CreateProcessW(nullptr, line.data(), nullptr, nullptr, TRUE, 0, nullptr, folder, &streams, &started);
  for (const auto& [name, value] : earlier) set_variable(name, value);
  if (has_started == 0) throw std::runtime_error("cannot start " + words.front());
  CloseHandle(started.hThread);
  return started;
}

}  // namespace

void set_up_tests() {
  std::istringstream task(variable(kTask));
  std::intptr_t distance = 0;
  int number = 0;
  if (!(task >> distance >> number)) return;
  std::string text;
  std::getline(task.ignore(), text);
  std::_Exit(reinterpret_cast<Child::Body>(anchor() + distance)(text, number));
}

void set_variable(const std::string& name, const std::string& value) {
  _wputenv_s(widened(name).c_str(), widened(value).c_str());
}

bool make_link(const std::string& target, const std::string& link) {
  std::wstring wide = widened(target);
  std::ranges::replace(wide, L'/', L'\\');
  const bool is_folder = platform::kind_of(platform::path_beside(link, target)) == platform::FileKind::folder;
  CreateSymbolicLinkW(widened(link).c_str(), wide.c_str(),
                      SYMBOLIC_LINK_FLAG_ALLOW_UNPRIVILEGED_CREATE | (is_folder ? SYMBOLIC_LINK_FLAG_DIRECTORY : 0));
  // Wine claims success, and makes nothing.
  return !skips(GetFileAttributesW(widened(link).c_str()) == INVALID_FILE_ATTRIBUTES,
                "this system cannot make symbolic links");
}

Child::Child(const ScratchFolder& folder, const std::string& line) {
  const auto stream_to = [&](const std::string& name) {
    SECURITY_ATTRIBUTES inherited{
        .nLength = sizeof(inherited), .lpSecurityDescriptor = nullptr, .bInheritHandle = TRUE};
    return Handle(CreateFileW(widened(folder.path(name)).c_str(), GENERIC_WRITE, platform::kShareAll, &inherited,
                              CREATE_ALWAYS, FILE_ATTRIBUTE_NORMAL, nullptr));
  };
  const Handle output = stream_to(".output");
  const Handle errors = stream_to(".errors");
  STARTUPINFOW streams{};
  streams.dwFlags = STARTF_USESTDHANDLES;
  streams.hStdOutput = output.get();
  streams.hStdError = errors.get();
  const PROCESS_INFORMATION started = start(words_of(line), widened(folder.path()).c_str(), streams);
  id_ = started.dwProcessId;
  handle_ = started.hProcess;
}

Child::Child(Body body, const std::string& text, int number) {
  std::wstring program(kLongestText, L'\0');
  program.resize(GetModuleFileNameW(nullptr, program.data(), kLongestText));
  const std::string task = kTask + '=' + std::to_string(reinterpret_cast<std::intptr_t>(body) - anchor()) + ' ' +
                           std::to_string(number) + ' ' + text;
  const PROCESS_INFORMATION started = start({task, platform::narrowed(program)}, nullptr, {});
  id_ = started.dwProcessId;
  handle_ = started.hProcess;
}

bool Child::is_running() const { return !code_ && WaitForSingleObject(handle_, 0) == WAIT_TIMEOUT; }

int Child::wait() {
  if (code_) return *code_;
  const Handle process(handle_);
  DWORD code = 0;
  WaitForSingleObject(process.get(), INFINITE);
  GetExitCodeProcess(process.get(), &code);
  return code_.emplace(static_cast<int>(code));
}

int Child::interrupt() {
  // A console delivers Ctrl-C by starting this function in each of its processes. Here it reaches only the child.
  const auto routine = reinterpret_cast<std::intptr_t>(GetProcAddress(GetModuleHandleW(L"kernelbase"), "CtrlRoutine"));
  if (!code_) {
    const Handle thread(CreateRemoteThread(handle_, nullptr, 0, reinterpret_cast<LPTHREAD_START_ROUTINE>(routine),
                                           reinterpret_cast<void*>(CTRL_C_EVENT), 0, nullptr));
    if (!thread) return kill();
  }
  return wait();
}

int Child::kill() {
  if (!code_) TerminateProcess(handle_, static_cast<UINT>(kKilled));
  return wait();
}

int run_to_end(const ScratchFolder& folder, const std::string& line) { return Child(folder, line).wait(); }

FileSizeLimit::FileSizeLimit(std::uint64_t /*bytes*/, bool /*kills*/) {
  throw std::logic_error("Windows has no limit on the size of files");
}

FileSizeLimit::~FileSizeLimit() = default;

void on_stack_of(std::size_t bytes, const std::function<void()>& action) {
  std::packaged_task<void()> task(action);
  const auto run = [](void* given) -> DWORD {
    (*static_cast<std::packaged_task<void()>*>(given))();
    return 0;
  };
  const Handle thread(CreateThread(nullptr, bytes, run, &task, STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr));
  if (!thread) throw std::runtime_error("cannot start a thread");
  WaitForSingleObject(thread.get(), INFINITE);
  task.get_future().get();
}

std::shared_ptr<void> untouched_pages(std::size_t bytes) {
  void* const pages = VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  if (pages == nullptr) throw std::bad_alloc();
  return {pages, [](void* all) { VirtualFree(all, 0, MEM_RELEASE); }};
}

std::optional<std::set<std::int64_t>> thread_ids() {
  std::set<std::int64_t> ids;
  const Handle all(CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0));
  THREADENTRY32 thread{};
  thread.dwSize = sizeof(thread);
  for (BOOL has_more = Thread32First(all.get(), &thread); has_more != 0; has_more = Thread32Next(all.get(), &thread)) {
    if (thread.th32OwnerProcessID == GetCurrentProcessId()) ids.insert(thread.th32ThreadID);
  }
  return ids;
}

std::optional<bool> maps_file_in(const ScratchFolder& folder) {
  // The system names the file by its device, not its drive.
  const std::wstring wanted = widened(platform::file_name(platform::resolved_path(folder.path())));
  std::wstring name(kLongestText, L'\0');
  MEMORY_BASIC_INFORMATION region{};
  for (const char* at = nullptr; VirtualQuery(at, &region, sizeof(region)) != 0; at += region.RegionSize) {
    if (region.Type != MEM_MAPPED) continue;
    const DWORD size = GetMappedFileNameW(GetCurrentProcess(), region.BaseAddress, name.data(), kLongestText / 2);
    if (std::wstring_view(name.data(), size).find(wanted) != std::wstring_view::npos) return true;
  }
  return false;
}

}  // namespace dodiff::testing

#endif
