#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "dodiff/tensor.hpp"

namespace dodiff::train {

// Text as a vector of bytes, for a checkpoint or another rank.
inline Tensor text_tensor(std::string_view text) {
  return {{std::ssize(text)}, std::vector<std::uint8_t>(text.begin(), text.end())};
}

}  // namespace dodiff::train
