#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

// From the bytes of a PNG or JPEG file to rows of samples. Every function throws Error if the image is broken.
namespace dodiff::tools {

struct RowFormat {
  std::int64_t height = 0;
  // Grey, grey with alpha, RGB, or RGB with alpha.
  int channels = 0;
  // Each sample has two bytes, the high one first.
  bool is_wide = false;
  // So many of the image's pixels make one here, along each axis. The sizes are rounded up.
  int reduction = 1;
};

// Call start, then next_row for each row from the top, and then finish. The file's bytes must outlive it.
class Decoder {
 public:
  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  // The decoder may reduce the image by up to this factor, if that saves it work.
  virtual RowFormat start(double reduction) = 0;
  // The row is valid until the next call.
  virtual const std::uint8_t* next_row() = 0;
  virtual void finish() = 0;

  // As the image is stored, before it is turned upright.
  std::int64_t width = 0;
  std::int64_t height = 0;
  // EXIF's code, from 1 to 8.
  int orientation = 1;
};

// So many of a file's first bytes tell its format.
inline constexpr std::size_t kSignatureBytes = 16;
// The name of an image's format, such as "PNG" or "WebP". It is empty if these are not the first bytes of an image.
std::string_view image_format(std::string_view start);
// Throws unless these are the first bytes of an image that can be decoded.
void require_readable_format(std::string_view start);

// Reads the header of an image in either format.
std::unique_ptr<Decoder> open_image(std::string_view bytes);

// These exist if the command is built with libpng and libjpeg.
std::unique_ptr<Decoder> open_png(std::string_view bytes);
std::unique_ptr<Decoder> open_jpeg(std::string_view bytes);

}  // namespace dodiff::tools
