#include "images/exif.hpp"

namespace dodiff::tools {

std::uint32_t integer_at(std::string_view bytes, std::uint64_t offset, std::size_t size, bool is_big_endian) {
  if (offset + size > bytes.size()) return 0;
  const std::string_view part = bytes.substr(static_cast<std::size_t>(offset), size);
  std::uint32_t value = 0;
  for (std::size_t at = 0; at < size; ++at) {
    value = value << 8U | static_cast<std::uint8_t>(part[is_big_endian ? at : size - 1 - at]);
  }
  return value;
}

int exif_orientation(std::string_view exif) {
  constexpr std::uint32_t kOrientationTag = 0x0112;
  constexpr std::uint32_t kLongType = 4;
  constexpr std::uint64_t kEntryBytes = 12;
  if (exif.starts_with(kExifPrefix)) exif.remove_prefix(kExifPrefix.size());
  const bool is_big_endian = exif.starts_with("MM");
  if (!is_big_endian && !exif.starts_with("II")) return 1;
  const auto read = [&](std::uint64_t offset, std::size_t size) {
    return integer_at(exif, offset, size, is_big_endian);
  };
  // The first directory describes the image. Each entry has a tag, a type, a count and a value.
  const std::uint64_t directory = read(4, 4);
  for (std::uint32_t index = 0; index < read(directory, 2); ++index) {
    const std::uint64_t entry = directory + 2 + index * kEntryBytes;
    if (read(entry, 2) != kOrientationTag) continue;
    const std::uint32_t value = read(entry + 8, read(entry + 2, 2) == kLongType ? 4 : 2);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

}  // namespace dodiff::tools
