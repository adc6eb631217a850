#pragma once

#include "dodiff/io.hpp"

namespace dodiff {

// As load_safetensors, for tensors that will never be written. Mapped ones then count against no limit on data.
NamedTensors load_safetensors_read_only(const FilePath& path);

}  // namespace dodiff
