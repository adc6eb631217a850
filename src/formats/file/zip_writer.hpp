#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace dodiff {

// Lays out an uncompressed zip archive, with the Zip64 fields that lift the limits on sizes and on the number of
// members. minizip 1.1 leaves those out of an archive that is small but has 65,535 members or more.
class ZipWriter {
 public:
  // The member holds `start` and then `rest`, which is not copied and must outlive the writer.
  void add(std::string_view name, std::string_view start, std::string_view rest);
  // Ends the archive, and returns its bytes.
  const std::vector<std::string_view>& finish();

 private:
  std::deque<std::string> headers_;
  std::string directory_;
  std::vector<std::string_view> parts_;
  std::uint64_t size_ = 0;
};

}  // namespace dodiff
