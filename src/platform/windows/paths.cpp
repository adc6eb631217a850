// No target builds this file: it is compiled only for Windows.
#include "platform/paths.hpp"

#include <array>
#include <atomic>
#include <cstdio>
#include <cstring>

#include "platform/windows/calls.hpp"

namespace dodiff::platform {
namespace {

// A reader or a virus scanner lets go of a file sooner than this, in milliseconds.
constexpr ULONGLONG kPatience = 1000;

// A new name in the folder of `path`.
WidePath unused_beside(const std::string& path, std::string_view ending) {
  static std::atomic<unsigned> count = 0;
  std::array<char, WidePath::kRoom> name{};
  std::snprintf(name.data(), name.size(), "%s%lu-%lu-%u%s", kTemporaryPrefix.data(), GetCurrentProcessId(),
                GetTickCount(), count++, ending.data());
  WidePath beside(path);
  beside.replace_name(name.data());
  return beside;
}

// A file that is in use may keep its name until it is closed, and one that is mapped may not be removed at all. Both
// can be renamed.
void discard(const WidePath& file, const std::string& neighbour) {
  const WidePath garbage = unused_beside(neighbour, kTemporaryEnding);
  DeleteFileW((MoveFileExW(file.c_str(), garbage.c_str(), 0) != 0 ? garbage : file).c_str());
}

// Replaces even a file that is open, but only on NTFS and ReFS.
bool rename_as_posix_does(const WidePath& from, const WidePath& to) {
  // MinGW does not declare these. The flags are FILE_RENAME_FLAG_REPLACE_IF_EXISTS and
  // FILE_RENAME_FLAG_POSIX_SEMANTICS.
  constexpr auto kFileRenameInfoEx = static_cast<FILE_INFO_BY_HANDLE_CLASS>(22);
  constexpr DWORD kFlags = 1U | 2U;
  const auto name_bytes = static_cast<DWORD>(std::wcslen(to.c_str()) * sizeof(wchar_t));
  const DWORD bytes = sizeof(FILE_RENAME_INFO) + name_bytes;
  const Memory<FILE_RENAME_INFO> request = zeroed_memory<FILE_RENAME_INFO>(bytes);
  const Handle file = open_existing(from, DELETE, FILE_FLAG_OPEN_REPARSE_POINT);
  if (!request || !file) return false;
  std::memcpy(request.get(), &kFlags, sizeof(kFlags));
  request->FileNameLength = name_bytes;
  std::memcpy(reinterpret_cast<char*>(request.get()) + offsetof(FILE_RENAME_INFO, FileName), to.c_str(), name_bytes);
  return SetFileInformationByHandle(file.get(), kFileRenameInfoEx, request.get(), bytes) != 0;
}

}  // namespace

std::string_view file_name(std::string_view path) {
  if (path.size() > 1 && path[1] == ':') path.remove_prefix(2);
  return path.substr(path.find_last_of("/\\") + 1);
}

std::optional<std::string> real_path(const std::string& path) {
  const WidePath wide(path);
  if (wide.is_device()) return std::nullopt;
  const Handle file = open_existing(wide, 0);
  std::wstring real(file ? GetFinalPathNameByHandleW(file.get(), nullptr, 0, 0) : 0, L'\0');
  if (real.empty()) return std::nullopt;
  const DWORD size = GetFinalPathNameByHandleW(file.get(), real.data(), static_cast<DWORD>(real.size()), 0);
  if (size == 0 || size >= real.size()) return std::nullopt;
  const std::string text = narrowed({real.data(), size});
  if (text.starts_with(R"(\\?\UNC\)")) return '\\' + text.substr(std::strlen(R"(\\?\UNC)"));
  return text.starts_with(R"(\\?\)") ? text.substr(std::strlen(R"(\\?\)")) : text;
}

FileKind kind_of(const std::string& path) {
  const WidePath wide(path);
  // Opening a pipe would use up its connection.
  if (wide.is_device()) return FileKind::stream;
  const Handle file = open_existing(wide, FILE_READ_ATTRIBUTES);
  if (!file) return FileKind::missing;
  BY_HANDLE_FILE_INFORMATION facts{};
  if (GetFileType(file.get()) != FILE_TYPE_DISK || GetFileInformationByHandle(file.get(), &facts) == 0) {
    return FileKind::stream;
  }
  return (facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0 ? FileKind::folder : FileKind::regular;
}

std::vector<std::string> names_in_folder(const std::string& folder) {
  std::vector<std::string> names;
  WIN32_FIND_DATAW entry{};
  const HANDLE first = FindFirstFileW(WidePath(path_inside(folder, "*")).c_str(), &entry);
  if (first == INVALID_HANDLE_VALUE) return names;
  const auto close = [](HANDLE list) { FindClose(list); };
  const std::unique_ptr<void, decltype(close)> list(first);
  do {
    const std::wstring_view name = entry.cFileName;
    if (name != L"." && name != L"..") names.push_back(narrowed(name));
  } while (FindNextFileW(list.get(), &entry) != 0);
  return names;
}

std::error_code check_writable(const std::string& folder) {
  if (is_regular_file(folder)) return std::make_error_code(std::errc::not_a_directory);
  const WidePath wide(folder);
  const Handle opened = open_existing(wide, FILE_ADD_FILE);
  return error_if(!opened);
}

void remove_file(const std::string& path) {
  if (is_regular_file(path)) discard(WidePath(path), path);
}

std::error_code replace_file(const std::string& from, const std::string& to) {
  const WidePath source(from);
  const WidePath target(to);
  const DWORD attributes = GetFileAttributesW(target.c_str());
  if (attributes != INVALID_FILE_ATTRIBUTES &&
      (attributes & (FILE_ATTRIBUTE_READONLY | FILE_ATTRIBUTE_DIRECTORY)) != 0) {
    return std::make_error_code(std::errc::permission_denied);
  }
  const auto move = [](const WidePath& old_name, const WidePath& new_name) {
    return error_if(MoveFileExW(old_name.c_str(), new_name.c_str(), MOVEFILE_REPLACE_EXISTING) == 0);
  };
  for (const ULONGLONG start = GetTickCount64(); GetTickCount64() - start < kPatience; Sleep(1)) {
    if (rename_as_posix_does(source, target)) return {};
    const std::error_code error = move(source, target);
    if (error != std::errc::permission_denied && error != std::errc::device_or_resource_busy) return error;
  }
  // The old file stays in use, so it must step aside. A kill between the two steps leaves it under a name that is not
  // taken for garbage.
  const WidePath aside = unused_beside(to, ".replaced");
  if (const std::error_code error = move(target, aside)) return move(source, target) ? error : std::error_code();
  const std::error_code error = move(source, target);
  if (error) {
    move(aside, target);
  } else {
    discard(aside, to);
  }
  return error;
}

void flush_folder(const std::string& folder) {
  if (const Handle opened = open_existing(WidePath(folder), FILE_ADD_FILE); opened) FlushFileBuffers(opened.get());
}

}  // namespace dodiff::platform
