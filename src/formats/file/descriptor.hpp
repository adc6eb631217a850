#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dodiff {

// An open file, or one that could not be opened, in which case errno has the cause.
class Descriptor {
 public:
  Descriptor(const char* path, int flags);
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  bool is_open() const { return number_ >= 0; }
  int number() const { return number_; }
  // The size of a regular file.
  std::optional<std::uint64_t> size() const;
  // Whether `path` still leads to this file.
  bool is_at(const std::string& path) const;

  // Returns how many bytes it has read, which is fewer only at the end.
  std::size_t read(void* target, std::size_t count) const;
  std::string read_rest() const;
  // For a regular file, whose position it does not move. Throws if the file ends too soon.
  void read_at(std::uint64_t position, void* target, std::size_t count) const;
  // The first bytes of a regular file, up to `count`.
  std::string head(std::size_t count) const;
  void write(const std::vector<std::string_view>& parts) const;
  bool flush() const;
  // Calls flock, and returns whether it succeeded.
  bool lock(int operation) const;

 private:
  int number_;
};

// Throws, with the cause, if the file cannot be opened.
std::shared_ptr<const Descriptor> open_for_reading(const std::string& path);

// Throws "cannot ACTION", with errno's cause.
[[noreturn]] void fail_with_errno(std::string_view action);

}  // namespace dodiff
