// The records are those of PKWARE's APPNOTE.TXT, section 4.3.
#include "formats/file/zip_reader.hpp"

#include "base/sizes.hpp"

#include <zlib.h>

#include <algorithm>
#include <array>

namespace dodiff {
namespace {

constexpr std::uint64_t kStored = 0;
constexpr std::uint64_t kDeflated = 8;

[[noreturn]] void reject_contents() { fail("it is truncated or damaged: its list of contents cannot be read"); }

// Takes fields off the front of some bytes.
struct ZipRecord {
  std::string_view rest;

  std::string_view bytes(std::uint64_t count) {
    if (count > rest.size()) reject_contents();
    const std::string_view taken = rest.substr(0, count);
    rest.remove_prefix(count);
    return taken;
  }
  std::uint64_t number(std::size_t width) { return little_endian(bytes(width)); }
  // Checks the signature, and passes over so many bytes after it.
  void open(std::string_view signature, std::size_t unused) {
    if (bytes(signature.size()) != signature) reject_contents();
    bytes(unused);
  }
};

std::string read_range(InputFile& archive, std::uint64_t offset, std::uint64_t count) {
  if (offset > archive.size() || count > archive.size() - offset) reject_contents();
  archive.seek(offset);
  return archive.read(count, "its list of contents");
}

// The directory's length says where it ends. Its count of members is not needed, and some writers get that wrong.
std::string read_directory(InputFile& archive) {
  constexpr std::uint64_t kEndBytes = 22;
  constexpr std::uint64_t kLocatorBytes = 20;
  constexpr std::uint64_t kWideEndBytes = 56;
  constexpr std::uint64_t kLongestComment = 0xffff;
  const std::uint64_t count = std::min(archive.size(), kLocatorBytes + kEndBytes + kLongestComment);
  const std::string tail = read_range(archive, archive.size() - count, count);
  const std::size_t at = count < kEndBytes ? std::string::npos : tail.rfind("PK\x05\x06", count - kEndBytes);
  if (at == std::string::npos) reject_contents();

  ZipRecord end{std::string_view(tail).substr(at)};
  end.open("PK\x05\x06", 8);
  std::size_t width = 4;
  std::string wide_end;
  if (at >= kLocatorBytes && tail.compare(at - kLocatorBytes, 4, "PK\x06\x07") == 0) {
    wide_end = read_range(archive, little_endian(tail.substr(at - kLocatorBytes + 8, 8)), kWideEndBytes);
    end.rest = wide_end;
    end.open("PK\x06\x06", 36);
    width = 8;
  }
  const std::uint64_t length = end.number(width);
  return read_range(archive, end.number(width), length);
}

ZipEntry read_zip_entry(ZipRecord& directory) {
  ZipEntry entry;
  directory.open("PK\x01\x02", 4);
  entry.is_encrypted = (directory.number(2) & 1U) != 0;
  entry.method = directory.number(2);
  directory.bytes(4);  // the time and the date
  entry.checksum = directory.number(4);
  entry.packed_size = directory.number(4);
  entry.size = directory.number(4);
  const std::uint64_t name_length = directory.number(2);
  const std::uint64_t extra_length = directory.number(2);
  const std::uint64_t comment_length = directory.number(2);
  directory.bytes(8);  // the disk and the attributes
  entry.offset = directory.number(4);
  entry.name = directory.bytes(name_length);
  for (ZipRecord extra{directory.bytes(extra_length)}; extra.rest.size() >= 4;) {
    const bool is_zip64 = extra.number(2) == 1;
    ZipRecord values{extra.bytes(extra.number(2))};
    for (std::uint64_t* const field : {&entry.size, &entry.packed_size, &entry.offset}) {
      if (is_zip64 && *field == 0xffffffff) *field = values.number(8);
    }
  }
  directory.bytes(comment_length);
  return entry;
}

void end_inflating(z_stream* stream) {
  inflateEnd(stream);
  delete stream;
}

}  // namespace

std::vector<ZipEntry> read_zip_contents(InputFile& archive) {
  const std::string text = read_directory(archive);
  std::vector<ZipEntry> entries;
  // Members that overlapped could make a small file unpack to any size.
  std::uint64_t unclaimed = archive.size();
  for (ZipRecord directory{text}; !directory.rest.empty();) {
    const ZipEntry& entry = entries.emplace_back(read_zip_entry(directory));
    if (entry.packed_size > unclaimed) reject_contents();
    unclaimed -= entry.packed_size;
  }
  return entries;
}

ZipMember::ZipMember(InputFile& archive, const ZipEntry& entry)
    : archive_(archive), entry_(entry), unread_(entry.packed_size), stream_(nullptr, end_inflating) {
  constexpr std::uint64_t kHeaderBytes = 30;
  if (entry.is_encrypted) fail("it is encrypted");
  if (entry.method != kStored && entry.method != kDeflated) {
    fail("it is packed by method {}; only stored and deflated members are read", entry.method);
  }
  const std::string text = read_range(archive, entry.offset, kHeaderBytes);
  ZipRecord header{text};
  header.open("PK\x03\x04", 22);
  const std::uint64_t name_length = header.number(2);
  archive.skip(name_length + header.number(2), "its name");
  if (entry.method == kStored) return;
  stream_.reset(new z_stream{});
  if (inflateInit2(stream_.get(), -MAX_WBITS) != Z_OK) throw std::bad_alloc();
}

void ZipMember::unpack_to(std::string& bytes, std::size_t size) {
  const auto read_block = [&] {
    const std::uint64_t count = std::min<std::uint64_t>(unread_, 1U << 16U);
    unread_ -= count;
    return archive_.read(count, "the member");
  };
  while (!stream_ && unread_ > 0 && bytes.size() < size) bytes += read_block();
  while (stream_ && !has_ended_ && bytes.size() < size) {
    if (stream_->avail_in == 0) {
      packed_ = read_block();
      stream_->next_in = reinterpret_cast<Bytef*>(packed_.data());
      stream_->avail_in = packed_.size();
    }
    std::array<char, 1 << 14> block{};
    stream_->next_out = reinterpret_cast<Bytef*>(block.data());
    stream_->avail_out = block.size();
    const int status = inflate(stream_.get(), Z_NO_FLUSH);
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    if (status != Z_OK && status != Z_STREAM_END) fail("it is damaged, and cannot be unpacked");
    has_ended_ = status == Z_STREAM_END;
    bytes.append(block.data(), block.size() - stream_->avail_out);
  }
}

void ZipMember::unpack_all(std::string& bytes) {
  if (!stream_) bytes.reserve(sum_of_bytes({entry_.packed_size}));
  unpack_to(bytes, sum_of_bytes({entry_.size}));
  unpack_to(bytes, bytes.size() + 1);
  if (bytes.size() != entry_.size) fail("it is damaged: it does not unpack to its {} bytes", entry_.size);
  if (crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()) != entry_.checksum) {
    fail("its checksum is wrong");
  }
}

}  // namespace dodiff
