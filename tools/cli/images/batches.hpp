#pragma once

#include <cstdint>
#include <dodiff/tensor.hpp>
#include <span>
#include <string>
#include <vector>

#include "images/folder.hpp"
#include "images/image_input.hpp"

// From image files to the tensors that a model takes. The images are decoded in parallel.
namespace dodiff::tools {

struct CheckOptions {
  bool skips_unreadable = false;
  int threads = 0;
  bool quiet = false;
};

// Decodes every image. Throws if some cannot be read, and names them; or else removes them from the list. Returns a
// digest of the others' contents, classes and order.
std::uint64_t check_images(ImageFiles& files, const CheckOptions& options);

struct BatchOptions {
  // The kinds of Augmentation, and their seed.
  std::vector<std::string> augmentations{};
  std::uint64_t seed = 0;
  int threads = 0;
};

// The images with these indices, in the input's type and shape.
Tensor load_images(const ImageFiles& files, std::span<const std::int64_t> indices, const ImageInput& input,
                   const BatchOptions& options);

}  // namespace dodiff::tools
