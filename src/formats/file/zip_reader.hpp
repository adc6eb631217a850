#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "formats/file/file.hpp"

struct z_stream_s;

// Reading zip archives of any size, whose members are stored or deflated. minizip 1.1 misreads the Zip64 sizes that
// NumPy writes from 2 GiB on.
namespace dodiff {

// What an archive's list of contents claims about a member.
struct ZipEntry {
  std::string name{};
  bool is_encrypted = false;
  std::uint64_t method = 0;
  std::uint64_t checksum = 0;
  std::uint64_t packed_size = 0;
  std::uint64_t size = 0;
  std::uint64_t offset = 0;
};

std::vector<ZipEntry> read_zip_contents(InputFile& archive);

// Unpacks one member. Nothing else may read the archive meanwhile.
class ZipMember {
 public:
  ZipMember(InputFile& archive, const ZipEntry& entry);

  // Appends bytes until the text has at least `size`, or the member ends. Memory is taken only as they arrive.
  void unpack_to(std::string& bytes, std::size_t size);
  // Appends the rest to the text, which must hold all that came before, and checks the whole.
  void unpack_all(std::string& bytes);

 private:
  InputFile& archive_;
  const ZipEntry& entry_;
  std::uint64_t unread_;
  std::string packed_;
  bool has_ended_ = false;
  std::unique_ptr<z_stream_s, void (*)(z_stream_s*)> stream_;  // null if the member is stored
};

}  // namespace dodiff
