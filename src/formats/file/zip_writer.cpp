// The records are those of PKWARE's APPNOTE.TXT, section 4.3.
#include "formats/file/zip_writer.hpp"

#include <zlib.h>

#include <algorithm>
#include <initializer_list>

#include "formats/file/file.hpp"

namespace dodiff {
namespace {

// In a narrow field, these say that the value is in a Zip64 field.
constexpr std::uint64_t kWide16 = 0xffff;
constexpr std::uint64_t kWide32 = 0xffffffff;
constexpr std::uint64_t kZip64Version = 45;

struct ZipField {
  std::uint64_t value;
  std::size_t bytes;
};

std::string zip_fields(std::initializer_list<ZipField> fields) {
  std::string record;
  for (const ZipField& field : fields) record += little_endian_bytes(field.value, field.bytes);
  return record;
}

std::uint64_t checksum_of(std::initializer_list<std::string_view> parts) {
  uLong checksum = 0;
  for (const std::string_view part : parts) {
    if (!part.empty()) checksum = crc32_z(checksum, reinterpret_cast<const Bytef*>(part.data()), part.size());
  }
  return checksum;
}

}  // namespace

void ZipWriter::add(std::string_view name, std::string_view start, std::string_view rest) {
  if (name.size() > kWide16 || name.find('\0') != std::string_view::npos) fail("a zip archive cannot hold such a name");
  constexpr std::uint64_t kUtf8Names = 1U << 11U;
  constexpr std::uint64_t kFirstOfJanuary1980 = 0x21;
  const std::uint64_t size = start.size() + rest.size();
  // The version that is needed, the flags, the method, the time, the date, the checksum, both sizes, the name's length.
  const std::string facts = zip_fields({{kZip64Version, 2},
                                        {kUtf8Names, 2},
                                        {0, 2},
                                        {0, 2},
                                        {kFirstOfJanuary1980, 2},
                                        {checksum_of({start, rest}), 4},
                                        {std::min(size, kWide32), 4},
                                        {std::min(size, kWide32), 4},
                                        {name.size(), 2}});
  const auto extra_field = [](const std::string& values) {
    return values.empty() ? values : zip_fields({{1, 2}, {values.size(), 2}}) + values;
  };
  const std::string wide_sizes = size >= kWide32 ? zip_fields({{size, 8}, {size, 8}}) : "";
  const std::string local_extra = extra_field(wide_sizes);
  const std::string central_extra = extra_field(wide_sizes + (size_ >= kWide32 ? zip_fields({{size_, 8}}) : ""));

  directory_.append("PK\x01\x02").append(zip_fields({{kZip64Version, 2}})).append(facts);
  // The lengths of the extra field and the comment, the disk, the attributes, and the place of the local header.
  directory_ += zip_fields({{central_extra.size(), 2}, {0, 2}, {0, 2}, {0, 6}, {std::min(size_, kWide32), 4}});
  directory_.append(name).append(central_extra);

  std::string& header = headers_.emplace_back("PK\x03\x04");
  header.append(facts).append(zip_fields({{local_extra.size(), 2}})).append(name).append(local_extra).append(start);
  parts_.insert(parts_.end(), {header, rest});
  size_ += header.size() + rest.size();
}

const std::vector<std::string_view>& ZipWriter::finish() {
  const std::uint64_t count = headers_.size();
  const std::uint64_t length = directory_.size();
  if (count >= kWide16 || length >= kWide32 || size_ >= kWide32) {
    constexpr std::uint64_t kBytesThatFollow = 44;
    directory_.append("PK\x06\x06").append(zip_fields({{kBytesThatFollow, 8}, {kZip64Version, 2}, {kZip64Version, 2}}));
    directory_ += zip_fields({{0, 8}, {count, 8}, {count, 8}, {length, 8}, {size_, 8}});
    directory_.append("PK\x06\x07").append(zip_fields({{0, 4}, {size_ + length, 8}, {1, 4}}));
  }
  directory_.append("PK\x05\x06")
      .append(zip_fields({{0, 4}, {std::min(count, kWide16), 2}, {std::min(count, kWide16), 2}}));
  directory_ += zip_fields({{std::min(length, kWide32), 4}, {std::min(size_, kWide32), 4}, {0, 2}});
  parts_.emplace_back(directory_);
  return parts_;
}

}  // namespace dodiff
