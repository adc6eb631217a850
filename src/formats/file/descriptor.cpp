#include "formats/file/descriptor.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include "base/message.hpp"
#include "base/sizes.hpp"

namespace dodiff {

Descriptor::Descriptor(const char* path, int flags) : number_(::open(path, flags | O_CLOEXEC, 0666)) {}

Descriptor::~Descriptor() {
  if (is_open()) ::close(number_);
}

std::optional<std::uint64_t> Descriptor::size() const {
  struct stat status{};
  if (::fstat(number_, &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return status.st_size;
}

bool Descriptor::is_at(const std::string& path) const {
  struct stat own{};
  struct stat named{};
  return ::fstat(number_, &own) == 0 && ::stat(path.c_str(), &named) == 0 && own.st_dev == named.st_dev &&
         own.st_ino == named.st_ino;
}

std::size_t Descriptor::read(void* target, std::size_t count) const {
  std::size_t done = 0;
  while (done < count) {
    const auto received = ::read(number_, static_cast<char*>(target) + done, count - done);
    if (received < 0 && errno != EINTR) fail_with_errno("read it");
    if (received == 0) break;
    if (received > 0) done += static_cast<std::size_t>(received);
  }
  return done;
}

std::string Descriptor::read_rest() const {
  std::string text;
  text.reserve(sum_of_bytes({size().value_or(0)}));
  std::array<char, 1 << 14> block{};
  while (const std::size_t count = read(block.data(), block.size())) text.append(block.data(), count);
  return text;
}

void Descriptor::read_at(std::uint64_t position, void* target, std::size_t count) const {
  for (std::size_t done = 0; done < count;) {
    const auto received =
        ::pread(number_, static_cast<char*>(target) + done, count - done, static_cast<off_t>(position + done));
    if (received < 0 && errno != EINTR) fail_with_errno("read it");
    if (received == 0) fail("it became shorter while it was read");
    if (received > 0) done += static_cast<std::size_t>(received);
  }
}

std::string Descriptor::head(std::size_t count) const {
  std::string bytes(std::min<std::uint64_t>(count, size().value_or(0)), '\0');
  read_at(0, bytes.data(), bytes.size());
  return bytes;
}

void Descriptor::write(const std::vector<std::string_view>& parts) const {
  for (std::string_view part : parts) {
    while (!part.empty()) {
      const auto written = ::write(number_, part.data(), part.size());
      if (written < 0 && errno != EINTR) fail_with_errno("write it");
      if (written > 0) part.remove_prefix(static_cast<std::size_t>(written));
    }
  }
}

bool Descriptor::flush() const { return ::fsync(number_) == 0; }

bool Descriptor::lock(int operation) const {
  while (::flock(number_, operation) != 0) {
    if (errno != EINTR) return false;
  }
  return true;
}

std::shared_ptr<const Descriptor> open_for_reading(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode)) fail("it is a folder, not a file");
  auto file = std::make_shared<const Descriptor>(path.c_str(), O_RDONLY);
  if (!file->is_open()) fail_with_errno("open it");
  return file;
}

void fail_with_errno(std::string_view action) { fail("cannot {}: {}", action, std::generic_category().message(errno)); }

}  // namespace dodiff
