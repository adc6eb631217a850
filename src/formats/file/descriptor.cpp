#include "formats/file/descriptor.hpp"

#include <algorithm>
#include <array>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "platform/paths.hpp"

namespace dodiff {

std::size_t Descriptor::read(void* target, std::size_t count) const {
  std::error_code failure;
  const std::size_t received = read_bytes(target, count, std::nullopt, failure);
  throw_if(failure, "read it");
  return received;
}

std::string Descriptor::read_rest() const {
  std::string text;
  text.reserve(sum_of_bytes({size().value_or(0)}));
  std::array<char, 1 << 14> block{};
  while (const std::size_t count = read(block.data(), block.size())) text.append(block.data(), count);
  return text;
}

void Descriptor::read_at(std::uint64_t position, void* target, std::size_t count) const {
  std::error_code failure;
  const std::size_t received = read_bytes(target, count, position, failure);
  throw_if(failure, "read it");
  if (received < count) fail("it became shorter while it was read");
}

std::string Descriptor::head(std::size_t count) const {
  std::string bytes(std::min<std::uint64_t>(count, size().value_or(0)), '\0');
  read_at(0, bytes.data(), bytes.size());
  return bytes;
}

void Descriptor::write(const std::vector<std::string_view>& parts) const {
  for (const std::string_view part : parts) throw_if(write_bytes(part), "write it");
}

std::shared_ptr<const Descriptor> open_for_reading(const std::string& path) {
  if (platform::kind_of(path) == platform::FileKind::folder) fail("it is a folder, not a file");
  auto file = std::make_shared<const Descriptor>(path, Descriptor::Mode::read);
  throw_if(file->error(), "open it");
  return file;
}

void throw_if(std::error_code error, std::string_view action) {
  if (error) fail("cannot {}: {}", action, error.message());
}

}  // namespace dodiff
