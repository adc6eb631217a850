#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

namespace dodiff::platform {

// An open file, pipe or device, or one that could not be opened. Its bytes are never translated, no child program
// inherits it, and it may be renamed or removed while it is open. Only `map` allocates.
class File {
 public:
  enum class Mode : std::uint8_t {
    read,
    write,    // to what exists, such as a pipe
    create,   // to write a file that must not exist yet
    inspect,  // to read without following a link or waiting for a pipe
    update,   // to read and append, without following a link; a missing file is created
  };
  enum class Lock : std::uint8_t { exclusive, shared_if_free, none };

  File(const std::string& path, Mode mode);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  bool is_open() const { return !error_; }
  // Why it could not be opened.
  std::error_code error() const { return error_; }
  // The size of a regular file.
  std::optional<std::uint64_t> size() const;
  // Whether `path` still leads to this file.
  bool is_at(const std::string& path) const;

  // Returns how many bytes it has read, which is fewer only at the end or on an error. With a position, it reads a
  // regular file from there, and does not move the file's own position.
  std::size_t read_bytes(void* target, std::size_t count, std::optional<std::uint64_t> position,
                         std::error_code& error) const;
  std::error_code write_bytes(std::string_view bytes) const;
  // Waits until what was written is on the disk.
  std::error_code flush() const;
  // Empties the file, and returns whether it could.
  bool clear() const;
  // Takes the permissions of that regular file, if there is one.
  void copy_permissions(const std::string& path) const;

  // Returns whether it succeeded. A lock excludes only other locks, also those of this process, and ends with it.
  bool lock(Lock kind) const;

  // The first `bytes` of the file as memory, which outlives this object, or null. Writing to it never changes the file.
  std::shared_ptr<void> map(std::uint64_t bytes, bool writable, std::error_code& error) const;

 private:
  // Systems refuse a transfer of 2 GiB or more, or cut it short.
  static constexpr std::size_t kLongestTransfer = std::size_t{1} << 30U;

  std::intptr_t handle_ = -1;
  std::error_code error_;
  // Windows cannot read from a position without moving its own, so there the position is kept here.
  [[maybe_unused]] mutable std::uint64_t position_ = 0;
};

// Reserves a folder for one holder on this machine, until it is destroyed or its process ends. It leaves nothing in the
// folder. Where the file system has no locks, it excludes nobody.
class FolderClaim {
 public:
  explicit FolderClaim(const std::string& folder);
  FolderClaim(const FolderClaim&) = delete;
  FolderClaim& operator=(const FolderClaim&) = delete;
  ~FolderClaim();

  // It is std::errc::device_or_resource_busy if the folder has another holder.
  std::error_code error() const { return error_; }

 private:
  std::intptr_t handle_ = -1;
  std::error_code error_;
};

}  // namespace dodiff::platform
