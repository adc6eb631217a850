#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

struct gzFile_s;

namespace dodiff {

// A file or a pipe that is unzipped as it is read, if it is gzipped.
class ZippedFile {
 public:
  explicit ZippedFile(const std::string& path);

  // Appends up to `count` bytes. The text grows as they arrive, since a header may claim any size.
  void append_to(std::string& bytes, std::size_t count);
  std::string read_some(std::size_t count);
  // Throws if the file ends too soon. `what` names the part that is read.
  std::string read(std::size_t count, std::string_view what);

 private:
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
};

// The contents of a gzip file.
std::string gzipped(std::string_view bytes);

}  // namespace dodiff
