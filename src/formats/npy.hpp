#pragma once

#include "formats/file.hpp"

namespace dodiff {

Tensor read_npy(InputFile& file);
// All that comes before the elements.
std::string npy_header(const Tensor& tensor);

}  // namespace dodiff
