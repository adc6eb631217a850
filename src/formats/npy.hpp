#pragma once

#include "formats/file.hpp"

namespace dodiff {

inline constexpr std::size_t kMostNpyHeaderBytes = 65535;

Tensor read_npy(InputFile& file);
// Throws unless a file that has this start, which holds all of its header, should be `size` bytes long.
void check_npy_size(const std::string& start, std::uint64_t size);
// All that comes before the elements.
std::string npy_header(const Tensor& tensor);

}  // namespace dodiff
