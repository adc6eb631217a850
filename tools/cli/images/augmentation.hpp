#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "images/picture.hpp"

namespace dodiff::tools {

// The random changes to one training image in one epoch.
class Augmentation {
 public:
  static std::vector<std::string> kind_names();

  // It depends on nothing but its arguments. With no kinds, it changes nothing.
  Augmentation(const std::vector<std::string>& kinds, std::uint64_t seed, std::int64_t image);

  // The part of the image to read.
  const Region& region() const { return region_; }
  void apply(Picture& picture) const;

 private:
  Region region_;
  bool mirrors_x_ = false;
  bool mirrors_y_ = false;
  double angle_ = 0;
  bool changes_colours_ = false;
  float brightness_ = 1;
  float contrast_ = 1;
  float saturation_ = 1;
};

}  // namespace dodiff::tools
