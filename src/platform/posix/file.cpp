#include "platform/file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "platform/posix/calls.hpp"

namespace dodiff::platform {
namespace {

int flags_of(File::Mode mode) {
  switch (mode) {
    case File::Mode::read: return O_RDONLY;
    case File::Mode::write: return O_WRONLY;
    case File::Mode::create: return O_WRONLY | O_CREAT | O_EXCL;
    case File::Mode::inspect: return O_RDONLY | O_NONBLOCK | O_NOFOLLOW;
    case File::Mode::update: break;
  }
  return O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW;
}

int number_of(std::intptr_t handle) { return static_cast<int>(handle); }

}  // namespace

File::File(const std::string& path, Mode mode)
    : handle_(uninterrupted([&] { return ::open(path.c_str(), flags_of(mode) | O_CLOEXEC, 0666); })),
      error_(error_if(handle_ < 0)) {}

File::~File() {
  if (is_open()) ::close(number_of(handle_));
}

std::optional<std::uint64_t> File::size() const {
  struct stat status{};
  if (::fstat(number_of(handle_), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return status.st_size;
}

bool File::is_at(const std::string& path) const {
  struct stat own{};
  struct stat named{};
  return ::fstat(number_of(handle_), &own) == 0 && ::stat(path.c_str(), &named) == 0 && own.st_dev == named.st_dev &&
         own.st_ino == named.st_ino;
}

std::size_t File::read_bytes(void* target, std::size_t count, std::optional<std::uint64_t> position,
                             std::error_code& error) const {
  std::size_t done = 0;
  while (done < count) {
    char* const rest = static_cast<char*>(target) + done;
    const std::size_t piece = std::min(count - done, kLongestTransfer);
    const auto received = uninterrupted([&] {
      return position ? ::pread(number_of(handle_), rest, piece, static_cast<off_t>(*position + done))
                      : ::read(number_of(handle_), rest, piece);
    });
    error = error_if(received < 0);
    if (received <= 0) break;
    done += static_cast<std::size_t>(received);
  }
  return done;
}

std::error_code File::write_bytes(std::string_view bytes) const {
  while (!bytes.empty()) {
    const auto written = uninterrupted(
        [&] { return ::write(number_of(handle_), bytes.data(), std::min(bytes.size(), kLongestTransfer)); });
    if (written < 0) return error_if(true);
    bytes.remove_prefix(static_cast<std::size_t>(written));
  }
  return {};
}

std::error_code File::flush() const {
#ifdef F_FULLFSYNC
  // On macOS, fsync leaves the bytes in the drive's cache. Not every file system has the stronger call.
  if (::fcntl(number_of(handle_), F_FULLFSYNC) != -1) return {};
#endif
  return error_if(uninterrupted([&] { return ::fsync(number_of(handle_)); }) != 0);
}

bool File::clear() const { return ::ftruncate(number_of(handle_), 0) == 0; }

void File::copy_permissions(const std::string& path) const {
  struct stat status{};
  if (::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode)) {
    ::fchmod(number_of(handle_), status.st_mode & 07777U);
  }
}

bool File::lock(Lock kind) const {
  const int operation = kind == Lock::exclusive ? LOCK_EX : kind == Lock::none ? LOCK_UN : LOCK_SH | LOCK_NB;
  return uninterrupted([&] { return ::flock(number_of(handle_), operation); }) == 0;
}

std::shared_ptr<void> File::map(std::uint64_t bytes, bool writable, std::error_code& error) const {
  if (!std::in_range<std::size_t>(bytes)) {
    error = std::make_error_code(std::errc::not_enough_memory);
    return nullptr;
  }
#ifdef MAP_NORESERVE
  constexpr int kFlags = MAP_PRIVATE | MAP_NORESERVE;
#else
  constexpr int kFlags = MAP_PRIVATE;
#endif
  const auto length = static_cast<std::size_t>(bytes);
  void* const start =
      ::mmap(nullptr, length, writable ? PROT_READ | PROT_WRITE : PROT_READ, kFlags, number_of(handle_), 0);
  error = error_if(start == MAP_FAILED);
  if (error) return nullptr;
  return {start, [length](void* pages) { ::munmap(pages, length); }};
}

FolderClaim::FolderClaim(const std::string& folder)
    : handle_(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)), error_(error_if(handle_ < 0)) {
  // Any other error means that the file system has no locks.
  if (!error_ && ::flock(number_of(handle_), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    error_ = std::make_error_code(std::errc::device_or_resource_busy);
  }
}

FolderClaim::~FolderClaim() {
  if (handle_ < 0) return;
  // A forked child shares the descriptor, so closing it is not enough.
  ::flock(number_of(handle_), LOCK_UN);
  ::close(number_of(handle_));
}

}  // namespace dodiff::platform
