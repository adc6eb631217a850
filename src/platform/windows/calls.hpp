#pragma once

// File identities and renaming in one step need the declarations of Windows 10, version 1709.
#undef _WIN32_WINNT
#define _WIN32_WINNT 0x0A00
#undef NTDDI_VERSION
#define NTDDI_VERSION 0x0A000004
#define WIN32_LEAN_AND_MEAN
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>

#include <cstdlib>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>

namespace dodiff::platform {

// The cause that GetLastError gives, if a call has just failed. Where POSIX has a name for it, it gets that name.
std::error_code error_if(bool has_failed);

// Between UTF-8 and UTF-16. What is not valid becomes U+FFFD.
std::wstring widened(std::string_view text);
std::string narrowed(std::wstring_view text);

struct FreeMemory {
  void operator()(void* memory) const { std::free(memory); }
};
// Memory that is null when there is none, for the functions that may not throw.
template <class T>
using Memory = std::unique_ptr<T, FreeMemory>;
template <class T>
Memory<T> zeroed_memory(std::size_t bytes) {
  return Memory<T>(static_cast<T*>(std::calloc(bytes, 1)));
}

// An absolute path in the form that has no limit on its length, or the name of a device. If the text is not UTF-8 or
// memory runs out, it is empty, which names no file.
class WidePath {
 public:
  // Leaves room to replace the file's name with one that is this many characters longer.
  static constexpr std::size_t kRoom = 64;

  explicit WidePath(const std::string& path);

  const wchar_t* c_str() const { return text_ ? text_.get() : L""; }
  bool is_device() const { return is_device_; }
  // The name is ASCII, and shorter than kRoom.
  void replace_name(const char* name);

 private:
  Memory<wchar_t> text_;
  bool is_device_ = false;
};

// Closes a handle, unless it is null or INVALID_HANDLE_VALUE.
class Handle {
 public:
  explicit Handle(HANDLE handle) : handle_(handle == INVALID_HANDLE_VALUE ? nullptr : handle) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() {
    if (handle_ != nullptr) CloseHandle(handle_);
  }

  explicit operator bool() const { return handle_ != nullptr; }
  HANDLE get() const { return handle_; }

 private:
  HANDLE handle_;
};

inline constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

// Opens a file or a folder that exists, and lets others do anything with it.
inline Handle open_existing(const WidePath& path, DWORD access, DWORD flags = 0) {
  return Handle(CreateFileW(path.c_str(), access, kShareAll, nullptr, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS | flags,
                            nullptr));
}

}  // namespace dodiff::platform
