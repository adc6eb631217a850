#include "formats/file/staging.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <random>
#include <utility>

#include "formats/file/file.hpp"
#include "formats/file/paths.hpp"

namespace dodiff {
namespace {

constexpr std::string_view kTemporaryPrefix = ".dodiff-";
constexpr std::string_view kTemporaryEnding = ".tmp";
constexpr std::string_view kLockName = ".dodiff-lock";

// Returns the number of entries in the folder.
std::size_t remove_unlocked_temporaries(const std::string& folder) {
  const std::vector<std::string> names = names_in_folder(folder);
  for (const std::string& name : names) {
    if (!name.starts_with(kTemporaryPrefix) || !name.ends_with(kTemporaryEnding)) continue;
    const std::string path = message("{}/{}", folder, name);
    const Descriptor file(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
    if (file.is_open() && file.lock(LOCK_SH | LOCK_NB)) ::unlink(path.c_str());
  }
  return names.size();
}

// After listing a large folder, the next saves list none, so that filling a folder with files takes linear time.
void tidy_now_and_then(const std::string& folder) {
  constexpr std::size_t kEntriesPerSave = 1000;
  static std::atomic<std::int64_t> saves_to_skip = 0;
  if (saves_to_skip-- <= 0) saves_to_skip = remove_unlocked_temporaries(folder) / kEntriesPerSave;
}

}  // namespace

StagedFile::StagedFile(std::string target) : target_(std::move(target)), folder_(path_beside(target_, ".")) {
  if (file_name(target_).empty()) fail("cannot write it: that is no file's name");
  tidy_now_and_then(folder_);
  // Until it is locked, another saver may take it for abandoned.
  do {
    temporary_ = path_beside(
        target_, message("{}{}-{}{}", kTemporaryPrefix, ::getpid(), std::random_device{}(), kTemporaryEnding));
    file_.emplace(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL);
    if (!file_->is_open()) fail_with_errno("write it");
  } while (file_->lock(LOCK_EX) && !file_->is_at(temporary_));
  copy_permissions(target_);
}

StagedFile::~StagedFile() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void StagedFile::copy_permissions(const std::string& path) const {
  struct stat status{};
  if (::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode)) ::fchmod(file_->number(), status.st_mode & 07777U);
}

void StagedFile::write(const std::vector<std::string_view>& parts) const {
  file_->write(parts);
  if (!file_->flush()) fail_with_errno("write it");
}

void StagedFile::commit() {
  if (std::rename(temporary_.c_str(), target_.c_str()) != 0) fail_with_errno("replace it");
  temporary_.clear();
  file_->lock(LOCK_UN);
  // Some file systems cannot flush a folder; the file is whole all the same.
  Descriptor(folder_.c_str(), O_RDONLY).flush();
}

FolderLock::FolderLock(const std::string& path) : path_(path_beside(path, kLockName)) {
  // A holder removes the file before it lets go, so a waiter may get the lock of a file that is gone.
  while (true) {
    file_.emplace(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW);
    is_writable_ = file_->is_open();
    if (!is_writable_ && errno == EACCES) {
      file_.emplace(path_.c_str(), O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
      if (!file_->is_open() && errno == ENOENT && ::access(path_beside(path, ".").c_str(), W_OK) == 0) continue;
    }
    if (!file_->lock(LOCK_EX) || file_->is_at(path_)) return;
  }
}

FolderLock::~FolderLock() {
  if (file_->size() == std::uint64_t{0}) ::unlink(path_.c_str());
  // Closing would not release it if this process has forked meanwhile.
  file_->lock(LOCK_UN);
}

std::vector<std::string> FolderLock::noted_names() const {
  std::vector<std::string> names;
  if (!is_writable_ || !file_->size()) return names;
  const std::string text = file_->read_rest();
  for (std::size_t start = 0, end = 0; (end = text.find('/', start)) != std::string::npos; start = end + 1)
    names.push_back(text.substr(start, end - start));
  return names;
}

void FolderLock::note(const std::vector<std::string>& names) const {
  std::string text;
  for (const std::string& name : names) text.append(name).append("/");
  const std::vector<std::string_view> parts{text};
  if (clear()) file_->write(parts);
}

bool FolderLock::clear() const { return is_writable_ && ::ftruncate(file_->number(), 0) == 0; }

void write_file(const std::string& path, const std::vector<std::string_view>& parts) {
  if (is_special_file(path)) {
    const Descriptor file(path.c_str(), O_WRONLY);
    if (!file.is_open()) fail_with_errno("write it");
    file.write(parts);
    return;
  }
  StagedFile file(resolved_path(path));
  file.write(parts);
  file.commit();
}

void remove_abandoned_writes(const std::string& folder) { remove_unlocked_temporaries(folder); }

}  // namespace dodiff
