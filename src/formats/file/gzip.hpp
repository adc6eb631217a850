#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

struct z_stream_s;

namespace dodiff {

class Descriptor;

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
  // Whether another gzip stream starts at the next byte.
  bool is_at_stream();
  void read_block();
  // Both return how many bytes they have written, which is fewer only at the end.
  std::size_t copy_into(char* target, std::size_t count);
  std::size_t inflate_into(char* target, std::size_t count);

  std::shared_ptr<const Descriptor> file_;
  std::string input_;
  std::size_t taken_ = 0;  // of input_
  bool is_all_read_ = false;
  std::shared_ptr<z_stream_s> stream_;  // if it is gzipped
  bool is_all_inflated_ = false;
};

// The contents of a gzip file.
std::string gzipped(std::string_view bytes);

}  // namespace dodiff
