#include "images/decoder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <dodiff/error.hpp>

namespace dodiff::tools {
namespace {

using namespace std::string_view_literals;

constexpr std::int64_t kMostPixels = 250'000'000;
constexpr std::int64_t kLongestSide = 1'000'000;

struct Signature {
  std::string_view format;
  // A question mark stands for any byte.
  std::string_view pattern;
};

constexpr auto kSignatures = std::to_array<Signature>({
    {"PNG", "\x89PNG"},
    {"JPEG", "\xff\xd8\xff"},
    {"GIF", "GIF8?a"},
    {"BMP", "BM????\0\0\0\0"sv},
    {"TIFF", "II*\0"sv},
    {"TIFF", "MM\0*"sv},
    {"WebP", "RIFF????WEBP"},
    {"HEIC", "????ftyphei"},
    {"HEIC", "????ftypmif1"},
    {"AVIF", "????ftypavi"},
    {"JPEG 2000", "\0\0\0\x0cjP  "sv},
    {"JPEG XL", "\0\0\0\x0cJXL "sv},
});

}  // namespace

std::string_view image_format(std::string_view start) {
  for (const auto& [format, pattern] : kSignatures) {
    const auto fits = [](char wanted, char byte) { return wanted == '?' || wanted == byte; };
    if (std::ranges::equal(pattern, start.substr(0, pattern.size()), fits)) return format;
  }
  return {};
}

void require_readable_format(std::string_view start) {
  const std::string_view format = image_format(start);
  if (format == "PNG" || format == "JPEG") return;
  if (start.empty()) throw Error("the file is empty");
  if (format.empty()) throw Error("it is neither a PNG nor a JPEG image");
  throw Error(fmt::format("it is in the {} format; convert it to PNG or JPEG", format));
}

std::unique_ptr<Decoder> open_image(std::string_view bytes) {
  require_readable_format(bytes);
  std::unique_ptr<Decoder> image;
#ifdef DODIFF_HAS_IMAGES
  image = image_format(bytes) == "PNG" ? open_png(bytes) : open_jpeg(bytes);
#endif
  if (!image) throw Error("this dodiff was built without libpng and libjpeg, so it cannot read images");
  if (std::max(image->width, image->height) > kLongestSide || image->width * image->height > kMostPixels) {
    throw Error(fmt::format("it has {}x{} pixels, but the limit is {} million, and a million on a side", image->width,
                            image->height, kMostPixels / 1'000'000));
  }
  return image;
}

}  // namespace dodiff::tools
