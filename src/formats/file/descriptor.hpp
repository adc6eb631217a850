#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "platform/file.hpp"

namespace dodiff {

// A file whose reads and writes throw, with the cause.
class Descriptor : public platform::File {
 public:
  using File::File;

  // Returns how many bytes it has read, which is fewer only at the end.
  std::size_t read(void* target, std::size_t count) const;
  std::string read_rest() const;
  // For a regular file, whose position it does not move. Throws if the file ends too soon.
  void read_at(std::uint64_t position, void* target, std::size_t count) const;
  // The first bytes of a regular file, up to `count`.
  std::string head(std::size_t count) const;
  void write(const std::vector<std::string_view>& parts) const;
};

// Throws, with the cause, if the file cannot be opened.
std::shared_ptr<const Descriptor> open_for_reading(const std::string& path);

// If there is an error, throws "cannot ACTION" with its cause.
void throw_if(std::error_code error, std::string_view action);

}  // namespace dodiff
