// No target builds this file: it is compiled only for Windows.
#include "platform/file.hpp"

#include "platform/windows/calls.hpp"
// It needs windows.h.
#include <aclapi.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "platform/paths.hpp"

namespace dodiff::platform {
namespace {

HANDLE handle_of(std::intptr_t handle) { return reinterpret_cast<HANDLE>(handle); }

OVERLAPPED at_offset(std::uint64_t offset) {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32U);
  return place;
}

// It differs for any two files that are open at once, and is all zeros if the file system gives none.
FILE_ID_INFO identity_of(HANDLE handle) {
  FILE_ID_INFO identity{};
  if (GetFileInformationByHandleEx(handle, FileIdInfo, &identity, sizeof(identity)) != 0) return identity;
  // FAT and some servers have only the older, shorter kind.
  if (BY_HANDLE_FILE_INFORMATION older{}; GetFileInformationByHandle(handle, &older) != 0) {
    identity.VolumeSerialNumber = older.dwVolumeSerialNumber;
    const std::uint64_t index = (std::uint64_t{older.nFileIndexHigh} << 32U) | older.nFileIndexLow;
    std::memcpy(&identity.FileId, &index, sizeof(index));
  }
  return identity;
}

}  // namespace

File::File(const std::string& path, Mode mode) {
  const DWORD access = mode == Mode::update                          ? GENERIC_READ | GENERIC_WRITE
                       : mode == Mode::write || mode == Mode::create ? GENERIC_WRITE
                                                                     : GENERIC_READ;
  const DWORD creation = mode == Mode::create ? CREATE_NEW : mode == Mode::update ? OPEN_ALWAYS : OPEN_EXISTING;
  const DWORD flags = mode == Mode::inspect || mode == Mode::update ? FILE_FLAG_OPEN_REPARSE_POINT : 0;
  const WidePath wide(path);
  const HANDLE handle =
      CreateFileW(wide.c_str(), access, kShareAll, nullptr, creation, FILE_ATTRIBUTE_NORMAL | flags, nullptr);
  error_ = error_if(handle == INVALID_HANDLE_VALUE);
  handle_ = reinterpret_cast<std::intptr_t>(handle);
}

File::~File() {
  if (is_open()) CloseHandle(handle_of(handle_));
}

std::optional<std::uint64_t> File::size() const {
  LARGE_INTEGER size{};
  if (!is_open() || GetFileType(handle_of(handle_)) != FILE_TYPE_DISK ||
      GetFileSizeEx(handle_of(handle_), &size) == 0) {
    return std::nullopt;
  }
  return size.QuadPart;
}

bool File::is_at(const std::string& path) const {
  const Handle named = open_existing(WidePath(path), 0);
  if (!is_open() || !named) return false;
  const FILE_ID_INFO own = identity_of(handle_of(handle_));
  const FILE_ID_INFO other = identity_of(named.get());
  return std::memcmp(&own, &other, sizeof(own)) == 0;
}

std::size_t File::read_bytes(void* target, std::size_t count, std::optional<std::uint64_t> position,
                             std::error_code& error) const {
  const bool has_positions = GetFileType(handle_of(handle_)) == FILE_TYPE_DISK;
  std::size_t done = 0;
  while (done < count) {
    OVERLAPPED place = at_offset(position.value_or(position_) + done);
    DWORD received = 0;
    const bool has_failed = ReadFile(handle_of(handle_), static_cast<char*>(target) + done,
                                     static_cast<DWORD>(std::min(count - done, kLongestTransfer)), &received,
                                     has_positions ? &place : nullptr) == 0;
    error = error_if(has_failed && GetLastError() != ERROR_HANDLE_EOF && GetLastError() != ERROR_BROKEN_PIPE);
    if (has_failed || received == 0) break;
    done += received;
  }
  if (!position) position_ += done;
  return done;
}

std::error_code File::write_bytes(std::string_view bytes) const {
  const bool has_positions = GetFileType(handle_of(handle_)) == FILE_TYPE_DISK;
  while (!bytes.empty()) {
    OVERLAPPED end = at_offset(~std::uint64_t{0});
    DWORD written = 0;
    if (WriteFile(handle_of(handle_), bytes.data(), static_cast<DWORD>(std::min(bytes.size(), kLongestTransfer)),
                  &written, has_positions ? &end : nullptr) == 0) {
      return error_if(true);
    }
    bytes.remove_prefix(written);
  }
  return {};
}

std::error_code File::flush() const { return error_if(FlushFileBuffers(handle_of(handle_)) == 0); }

bool File::clear() const {
  FILE_END_OF_FILE_INFO end{};
  return SetFileInformationByHandle(handle_of(handle_), FileEndOfFileInfo, &end, sizeof(end)) != 0;
}

void File::copy_permissions(const std::string& path) const {
  PSECURITY_DESCRIPTOR permissions = nullptr;
  if (!is_regular_file(path) ||
      GetNamedSecurityInfoW(WidePath(path).c_str(), SE_FILE_OBJECT, DACL_SECURITY_INFORMATION, nullptr, nullptr,
                            nullptr, nullptr, &permissions) != ERROR_SUCCESS) {
    return;
  }
  // A server may refuse this right, so the file was opened without it.
  if (const Handle own(ReOpenFile(handle_of(handle_), WRITE_DAC, kShareAll, 0)); own) {
    SetKernelObjectSecurity(own.get(), DACL_SECURITY_INFORMATION, permissions);
  }
  LocalFree(permissions);
}

bool File::lock(Lock kind) const {
  // A locked byte cannot be read or written by others, so it lies far beyond the end of any file.
  OVERLAPPED place = at_offset(std::uint64_t{1} << 62U);
  if (kind == Lock::none) return UnlockFileEx(handle_of(handle_), 0, 1, 0, &place) != 0;
  const DWORD flags = kind == Lock::exclusive ? LOCKFILE_EXCLUSIVE_LOCK : LOCKFILE_FAIL_IMMEDIATELY;
  return is_open() && LockFileEx(handle_of(handle_), flags, 0, 1, 0, &place) != 0;
}

std::shared_ptr<void> File::map(std::uint64_t bytes, bool writable, std::error_code& error) const {
  if (!std::in_range<SIZE_T>(bytes)) {
    error = std::make_error_code(std::errc::not_enough_memory);
    return nullptr;
  }
  const Handle section(
      CreateFileMappingW(handle_of(handle_), nullptr, writable ? PAGE_WRITECOPY : PAGE_READONLY, 0, 0, nullptr));
  void* const start =
      section ? MapViewOfFile(section.get(), writable ? FILE_MAP_COPY : FILE_MAP_READ, 0, 0, static_cast<SIZE_T>(bytes))
              : nullptr;
  error = error_if(start == nullptr);
  if (error) return nullptr;
  return {start, [](void* pages) { UnmapViewOfFile(pages); }};
}

// A folder cannot be locked, so the claim is an object of the system that is named after the folder's identity.
FolderClaim::FolderClaim(const std::string& folder) : handle_(0) {
  const Handle opened = open_existing(WidePath(folder), 0);
  error_ = error_if(!opened);
  if (error_) return;
  const FILE_ID_INFO identity = identity_of(opened.get());
  if (std::ranges::all_of(identity.FileId.Identifier, [](BYTE byte) { return byte == 0; })) return;
  std::wstring name = LR"(Global\dodiff-folder-)" + std::to_wstring(identity.VolumeSerialNumber);
  for (const BYTE byte : identity.FileId.Identifier) name += L'-' + std::to_wstring(byte);
  const HANDLE event = CreateEventW(nullptr, FALSE, FALSE, name.c_str());
  // Another user's object cannot be opened.
  if (GetLastError() == (event != nullptr ? ERROR_ALREADY_EXISTS : ERROR_ACCESS_DENIED)) {
    error_ = std::make_error_code(std::errc::device_or_resource_busy);
  }
  handle_ = reinterpret_cast<std::intptr_t>(event);
}

FolderClaim::~FolderClaim() {
  if (handle_ != 0) CloseHandle(handle_of(handle_));
}

}  // namespace dodiff::platform
