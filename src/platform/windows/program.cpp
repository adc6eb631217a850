// No target builds this file: it is compiled only for Windows.
#include "platform/program.hpp"

#include <fcntl.h>
#include <io.h>

#include "platform/windows/calls.hpp"
// It needs windows.h.
#include <shellapi.h>

#include <array>
#include <cstdio>

namespace dodiff::platform {
namespace {

// A file that a child can inherit, and that goes when it is closed.
Handle temporary_file() {
  std::array<wchar_t, MAX_PATH + 1> folder{};
  std::array<wchar_t, MAX_PATH + 1> path{};
  if (GetTempPathW(static_cast<DWORD>(folder.size()), folder.data()) == 0 ||
      GetTempFileNameW(folder.data(), L"dd", 0, path.data()) == 0) {
    return Handle(nullptr);
  }
  SECURITY_ATTRIBUTES inherited{.nLength = sizeof(inherited), .lpSecurityDescriptor = nullptr, .bInheritHandle = TRUE};
  return Handle(CreateFileW(path.data(), GENERIC_READ | GENERIC_WRITE, kShareAll, &inherited, OPEN_EXISTING,
                            FILE_ATTRIBUTE_TEMPORARY | FILE_FLAG_DELETE_ON_CLOSE, nullptr));
}

// Empty, if there is none. CreateProcess would look in the current folder first, where a download may have put
// anything.
std::wstring program_on_path(const std::string& name) {
  constexpr DWORD kLongest = 32768;
  std::wstring folders(kLongest, L'\0');
  if (GetEnvironmentVariableW(L"PATH", folders.data(), kLongest) == 0) return {};
  std::wstring program(kLongest, L'\0');
  program.resize(SearchPathW(folders.c_str(), widened(name).c_str(), L".exe", kLongest, program.data(), nullptr));
  return program;
}

Filtered::Ending wait_for(const Handle& child, std::chrono::milliseconds limit) {
  if (WaitForSingleObject(child.get(), static_cast<DWORD>(limit.count())) != WAIT_OBJECT_0) {
    TerminateProcess(child.get(), 1);
    WaitForSingleObject(child.get(), INFINITE);
    return Filtered::Ending::too_slow;
  }
  DWORD code = 1;
  GetExitCodeProcess(child.get(), &code);
  return code == 0 ? Filtered::Ending::succeeded : Filtered::Ending::failed;
}

}  // namespace

void set_up_program(int& argc, char**& argv) {
  for (std::FILE* const stream : {stdin, stdout, stderr}) _setmode(_fileno(stream), _O_BINARY);

  int count = 0;
  wchar_t** const wide = CommandLineToArgvW(GetCommandLineW(), &count);
  if (wide == nullptr) return;
  static std::vector<std::string> words;
  static std::vector<char*> pointers;
  for (int i = 0; i < count; ++i) words.push_back(narrowed(wide[i]));
  LocalFree(wide);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  argc = count;
  argv = pointers.data();
}

// Through files, since with pipes each side could wait for the other.
Filtered filter_through(const std::vector<std::string>& words, std::string_view input,
                        std::chrono::milliseconds limit) {
  const Handle source = temporary_file();
  const Handle sink = temporary_file();
  DWORD count = 0;
  if (!source || !sink ||
      WriteFile(source.get(), input.data(), static_cast<DWORD>(input.size()), &count, nullptr) == 0 ||
      count != input.size() || SetFilePointerEx(source.get(), {}, nullptr, FILE_BEGIN) == 0) {
    return {.ending = Filtered::Ending::no_temporary_file};
  }
  const std::wstring program = program_on_path(words.front());
  std::wstring line;
  for (const std::string& word : words) line += widened(word) + L' ';
  STARTUPINFOW streams{};
  streams.cb = sizeof(streams);
  streams.dwFlags = STARTF_USESTDHANDLES;
  streams.hStdInput = source.get();
  streams.hStdOutput = sink.get();
  streams.hStdError = GetStdHandle(STD_ERROR_HANDLE);
  PROCESS_INFORMATION started{};
  if (program.empty() || CreateProcessW(program.c_str(), line.data(), nullptr, nullptr, TRUE, 0, nullptr, nullptr,
                                        &streams, &started) == 0) {
    return {.ending = Filtered::Ending::not_found};
  }
  CloseHandle(started.hThread);

  Filtered result{.ending = wait_for(Handle(started.hProcess), limit)};
  SetFilePointerEx(sink.get(), {}, nullptr, FILE_BEGIN);
  std::array<char, 1 << 14> block{};
  while (ReadFile(sink.get(), block.data(), static_cast<DWORD>(block.size()), &count, nullptr) != 0 && count > 0) {
    result.output.append(block.data(), count);
  }
  return result;
}

}  // namespace dodiff::platform
