#pragma once

#include <optional>
#include <string>
#include <vector>

#include "images/preprocessing.hpp"
#include "tables.hpp"

namespace dodiff::tools {

// The options of `run` and `train` for images.
struct ImageOptions {
  // Why the options do not suit the kind of data, if they do not.
  std::optional<std::string> conflict(const TableFile& data, bool has_images) const;

  ImageSettings settings;
  bool skip_unreadable = false;
  // Only for `train`.
  bool replace_head = false;
  bool freeze = false;
  std::vector<std::string> thaw;
  std::vector<std::string> augment;
};

}  // namespace dodiff::tools
