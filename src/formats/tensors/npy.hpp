#pragma once

#include "dodiff/data.hpp"
#include "formats/file/file.hpp"

namespace dodiff {

inline constexpr std::size_t kMostNpyHeaderBytes = 65535;
inline constexpr std::string_view kNpySignature = "\x93NUMPY";

// What an npy file's header says.
struct NpyHeader {
  // Why the elements cannot be read, if they cannot. Nothing else is then set.
  std::string unreadable{};
  // NumPy's letter for a kind of strings, 'U' or 'S', or else 0.
  char text_kind = 0;
  // The strings' code points or bytes count as a last axis.
  TensorType type{};
  bool big_endian = false;
  bool fortran_order = false;

  // Throws unless the elements have so many bytes.
  void require_bytes(std::uint64_t bytes) const;
};

NpyHeader read_npy_header(InputFile& file);
// Each reads the rest of the file.
Tensor read_npy_numbers(InputFile& file, const NpyHeader& header);
// Nothing, if some string is not Unicode.
std::optional<TextArray> read_npy_texts(InputFile& file, const NpyHeader& header);
inline constexpr std::string_view kNotUnicode = "its strings are not Unicode or UTF-8";

// All that comes before the elements.
std::string npy_header(const Tensor& tensor);

}  // namespace dodiff
