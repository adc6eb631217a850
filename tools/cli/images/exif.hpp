#pragma once

#include <cstdint>
#include <string_view>

namespace dodiff::tools {

// What a JPEG file puts before its EXIF data.
inline constexpr std::string_view kExifPrefix{"Exif\0\0", 6};

// The orientation in EXIF data, from 1 to 8. Like a viewer, it takes a missing or damaged one for 1, which is upright.
int exif_orientation(std::string_view exif);

// The unsigned integer of `size` bytes at `offset`, or 0 if the bytes end before it does.
std::uint32_t integer_at(std::string_view bytes, std::uint64_t offset, std::size_t size, bool is_big_endian = true);

}  // namespace dodiff::tools
