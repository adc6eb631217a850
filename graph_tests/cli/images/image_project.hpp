#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cli/project.hpp"

namespace dodiff::testing {

struct PngImage {
  int width = 1;
  int height = 1;
  // Grey, grey with alpha, RGB, or RGB with alpha, by their number in a pixel. With a palette, they are its indices.
  std::vector<int> samples{};
  int depth = 8;
  // Each entry has red, green, blue and alpha.
  std::vector<int> palette{};
  std::optional<int> transparent_grey{};
  bool is_interlaced = false;
  double gamma = 0;
  std::string exif{};
  bool has_exif_last = false;
  // A keyword and its text.
  std::pair<std::string, std::string> text{};
  bool compresses_text = false;
};
std::string png_bytes(const PngImage& image);

struct JpegImage {
  int width = 1;
  int height = 1;
  // Grey, RGB or CMYK, by their number in a pixel.
  std::vector<int> samples{};
  bool is_progressive = false;
  bool is_ycck = false;
  bool has_adobe_marker = true;
  std::string exif{};
};
std::string jpeg_bytes(const JpegImage& image);

// EXIF data with another entry before the orientation.
std::string exif_bytes(int orientation, bool is_big_endian);

// `count` copies of a pixel.
std::vector<int> repeated(const std::vector<int>& pixel, int count);
// Samples from 0 to 255.
std::vector<int> noise(int count, int seed);

struct ImageProject : TableProject {
  // Makes the file's folders too.
  void write(const std::string& name, const std::string& bytes) const;
  // Six noisy images of each class, in both formats and several sizes. The classes are red, green and blue in turn.
  void write_classes(const std::string& root, const std::vector<std::string>& classes) const;

  // What an input of this type receives from the images in the folder `data`.
  Tensor received(const TensorType& input, const std::string& options = {}) const;
  // The RGB samples of one image at this size, row by row, from 0 to 255.
  std::vector<double> samples_of(const std::string& bytes, int width, int height,
                                 const std::string& options = {}) const;

  // A small network for 8x8 images in model.json, with batch norm.
  void save_classifier(std::int64_t classes) const;
  std::vector<std::string> classes_of(const std::string& model) const;
  // Whether `run` gives each image in `data` the name of its folder as its class.
  void check_predictions(const std::string& model) const;
};

}  // namespace dodiff::testing
