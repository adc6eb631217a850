#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/file/descriptor.hpp"

// Replacing files whole, beside other savers that may be running or may have been killed.
namespace dodiff {

// The next contents of a file, under a temporary name in its folder. The temporary file is locked while its writer
// lives, which tells it from one that a killed writer has left.
class StagedFile {
 public:
  explicit StagedFile(std::string target);
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  // Removes the temporary file, unless it was committed.
  ~StagedFile();

  // Takes the permissions of that file, if there is one.
  void copy_permissions(const std::string& path) const;
  // The bytes are on the disk when it returns.
  void write(const std::vector<std::string_view>& parts) const;
  // Renames it to the target. If this throws, the target is as it was.
  void commit();

 private:
  std::string target_;
  std::string folder_;
  std::string temporary_;
  std::optional<Descriptor> file_;
};

// Makes the threads and processes that save in one folder take turns. It is a file, which holds the names of the files
// that its holder may leave behind, so that the next holder can clean up after a kill. Where the file system has no
// locks, it excludes nobody.
class FolderLock {
 public:
  // Waits for the lock of the folder that holds `path`.
  explicit FolderLock(const std::string& path);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  // Removes the file, unless it holds names.
  ~FolderLock();

  // The names that an earlier holder has left. Call it once, before `note`.
  std::vector<std::string> noted_names() const;
  void note(const std::vector<std::string>& names) const;
  // Drops the names, without allocating.
  bool clear() const;

 private:
  std::string path_;
  std::optional<Descriptor> file_;
  bool is_writable_ = true;  // another user's file can only be locked
};

}  // namespace dodiff
