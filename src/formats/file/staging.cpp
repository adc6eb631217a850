#include "formats/file/staging.hpp"

#include <atomic>
#include <random>
#include <utility>

#include "formats/file/file.hpp"
#include "platform/paths.hpp"
#include "platform/process.hpp"

namespace dodiff {
namespace {

using platform::kTemporaryEnding;
using platform::kTemporaryPrefix;
using Lock = platform::File::Lock;
using Mode = platform::File::Mode;

constexpr std::string_view kLockName = ".dodiff-lock";

// Returns the number of entries in the folder.
std::size_t remove_unlocked_temporaries(const std::string& folder) {
  const std::vector<std::string> names = platform::names_in_folder(folder);
  for (const std::string& name : names) {
    if (!name.starts_with(kTemporaryPrefix) || !name.ends_with(kTemporaryEnding)) continue;
    const std::string path = platform::path_inside(folder, name);
    const Descriptor file(path, Mode::inspect);
    if (file.is_open() && file.lock(Lock::shared_if_free)) platform::remove_file(path);
  }
  return names.size();
}

// After a save has listed a large folder, the next saves skip the listing. So filling a folder with files takes linear
// time.
void tidy_now_and_then(const std::string& folder) {
  constexpr std::size_t kEntriesPerSave = 1000;
  static std::atomic<std::int64_t> saves_to_skip = 0;
  if (saves_to_skip-- <= 0) saves_to_skip = remove_unlocked_temporaries(folder) / kEntriesPerSave;
}

}  // namespace

StagedFile::StagedFile(std::string target) : target_(std::move(target)), folder_(platform::path_beside(target_, ".")) {
  if (platform::file_name(target_).empty()) fail("cannot write it: the path does not end in a file name");
  tidy_now_and_then(folder_);
  // Until it is locked, another saver may take it for abandoned.
  do {
    temporary_ = platform::path_beside(target_, message("{}{}-{}{}", kTemporaryPrefix, platform::process_id(),
                                                        std::random_device{}(), kTemporaryEnding));
    file_.emplace(temporary_, Mode::create);
    throw_if(file_->error(), "write it");
  } while (file_->lock(Lock::exclusive) && !file_->is_at(temporary_));
  copy_permissions(target_);
}

StagedFile::~StagedFile() {
  if (!temporary_.empty()) platform::remove_file(temporary_);
}

void StagedFile::copy_permissions(const std::string& path) const { file_->copy_permissions(path); }

void StagedFile::write(const std::vector<std::string_view>& parts) const {
  file_->write(parts);
  throw_if(file_->flush(), "write it");
}

void StagedFile::commit() {
  throw_if(platform::replace_file(temporary_, target_), "replace it");
  temporary_.clear();
  file_->lock(Lock::none);
  platform::flush_folder(folder_);
}

FolderLock::FolderLock(const std::string& path) : path_(platform::path_beside(path, kLockName)) {
  // A holder removes the file before it lets go, so a waiter may get the lock of a file that is gone.
  while (true) {
    file_.emplace(path_, Mode::update);
    is_writable_ = file_->is_open();
    if (file_->error() == std::errc::permission_denied) {
      file_.emplace(path_, Mode::inspect);
      if (file_->error() == std::errc::no_such_file_or_directory &&
          !platform::check_writable(platform::path_beside(path, ".")))
        continue;
    }
    if (!file_->lock(Lock::exclusive) || file_->is_at(path_)) return;
  }
}

FolderLock::~FolderLock() {
  if (file_->size() == std::uint64_t{0}) platform::remove_file(path_);
  // Closing would not release it if this process has forked meanwhile.
  file_->lock(Lock::none);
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

bool FolderLock::clear() const { return is_writable_ && file_->clear(); }

void write_file(const std::string& path, const std::vector<std::string_view>& parts) {
  if (platform::is_special_file(path)) {
    const Descriptor file(path, Mode::write);
    throw_if(file.error(), "write it");
    file.write(parts);
    return;
  }
  StagedFile file(platform::resolved_path(path));
  file.write(parts);
  file.commit();
}

void remove_abandoned_writes(const std::string& folder) { remove_unlocked_temporaries(folder); }

}  // namespace dodiff
