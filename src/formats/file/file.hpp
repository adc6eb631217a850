#pragma once

#include <bit>
#include <cstdint>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "base/message.hpp"
#include "dodiff/io.hpp"

namespace dodiff {

static_assert(std::endian::native == std::endian::little, "files hold elements as a little-endian machine does");

// Puts the file's name before the message, which may quote the file and so is made printable. A wrong value that came
// from a file has the kind `file`; the other kinds stay.
Error in_file(const FilePath& path, const Error& error);

// Runs `action`, and passes any Error through in_file.
template <class Action>
auto naming_file(const FilePath& path, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw in_file(path, error);
  } catch (const std::bad_alloc&) {
    throw in_file(path, Error("out of memory", ErrorKind::out_of_memory));
  } catch (const std::length_error&) {
    // In a 32-bit program, a string holds at most 1 GiB.
    throw in_file(path, Error("out of memory", ErrorKind::out_of_memory));
  }
}

class Descriptor;

// A file whose size is known, so that a reader can check what a header claims.
class InputFile {
 public:
  explicit InputFile(const std::string& path);
  // A file's contents that are already in memory.
  static InputFile of_bytes(std::string bytes);

  // Unless it is `none`, tensors are from now on the file's own pages wherever they are aligned, and are fetched when
  // they are first used. Writing to them never changes the file.
  enum class Mapping : std::uint8_t { none, read_only, writable };
  void map(Mapping mapping);

  std::uint64_t size() const { return size_; }
  // The position must be within the file.
  void seek(std::uint64_t position) { position_ = position; }
  std::uint64_t remaining() const { return size_ - position_; }
  // Its first bytes, for reject_format.
  const std::string& head() const { return head_; }

  // Each throws, before it allocates, if the file ends too soon. `what` names the part that is read.
  std::string read(std::uint64_t count, std::string_view what);
  Tensor read_tensor(DType dtype, const Sizes& shape, std::string_view what);
  void skip(std::uint64_t count, std::string_view what);

 private:
  void require(std::uint64_t count, std::string_view what) const;
  void read_into(void* target, std::uint64_t count);

  InputFile() = default;
  void start(std::uint64_t size);

  std::shared_ptr<const Descriptor> file_;
  std::string bytes_;  // if there is no file
  std::shared_ptr<void> mapping_;
  std::uint64_t size_ = 0;
  std::uint64_t position_ = 0;
  std::string head_;
};

// All of a file, which may be a pipe.
std::string read_file(const std::string& path);

// Puts `parts` in the place of the file, whole or not at all, and on the disk before it returns. A pipe or a device
// is written to, never replaced.
void write_file(const std::string& path, const std::vector<std::string_view>& parts);
// Removes from a folder what processes that were killed within write_file have left there.
void remove_abandoned_writes(const std::string& folder);

// What a file that starts with `head` is, such as "JSON" or "an npy file", or nothing where that does not show.
std::string_view format_of(std::string_view head);
// Throws that a file that starts with `head` is not `wanted`, and says what it is, where that shows.
[[noreturn]] void reject_format(std::string_view head, std::string_view wanted);
[[noreturn]] void reject_truncated(std::string_view what, std::uint64_t needed, std::uint64_t left);

std::string_view bytes_of(const Tensor& tensor);
std::uint64_t little_endian(std::string_view bytes);
std::string little_endian_bytes(std::uint64_t value, std::size_t count);
// Turns big-endian elements into ours.
void swap_bytes(const Tensor& tensor);

}  // namespace dodiff
