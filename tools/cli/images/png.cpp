#include <png.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <dodiff/error.hpp>
#include <new>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "images/decoder.hpp"
#include "images/exif.hpp"

namespace dodiff::tools {
namespace {

// Returns the start of the text in a zTXt chunk, given the bytes that follow its keyword.
std::string inflated_text(std::string_view data) {
  // This holds 64 KiB of EXIF data, which is all that a JPEG file could have had.
  std::string text(std::size_t{1} << 18U, '\0');
  data.remove_prefix(std::min<std::size_t>(data.size(), 1));  // the compression method
  auto size = static_cast<uLongf>(text.size());
  const int status = uncompress(reinterpret_cast<Bytef*>(text.data()), &size,
                                reinterpret_cast<const Bytef*>(data.data()), static_cast<uLong>(data.size()));
  text.resize(status == Z_OK || status == Z_BUF_ERROR ? size : 0);
  return text;
}

// ImageMagick and Exiv2 may store EXIF data as text: a name, a length, and then lines of hexadecimal digits.
std::string exif_in_text(const std::string& text) {
  std::istringstream words(text);
  std::string exif;
  std::string word;
  for (words >> word >> word; words >> word;) {
    for (std::size_t at = 0; at + 2 <= word.size(); at += 2) {
      unsigned byte = 0;
      std::from_chars(word.data() + at, word.data() + at + 2, byte, 16);
      exif += static_cast<char>(byte);
    }
  }
  return exif;
}

// The chunks may follow the pixels, where libpng would find them too late.
int png_orientation(std::string_view bytes) {
  using namespace std::string_view_literals;
  constexpr std::string_view kExifKeyword = "Raw profile type exif\0"sv;
  constexpr std::string_view kOlderKeyword = "Raw profile type APP1\0"sv;
  std::optional<std::string> text;
  // A chunk has a length, a type, its data and a checksum.
  for (std::uint64_t offset = 8; offset + 12 <= bytes.size();) {
    const std::string_view chunk = bytes.substr(static_cast<std::size_t>(offset));
    const std::uint32_t length = integer_at(chunk, 0, 4);
    const std::string_view type = chunk.substr(4, 4);
    const std::string_view data = chunk.substr(8, length);
    if (type == "eXIf") return exif_orientation(data);
    const bool is_exif_text =
        (type == "tEXt" || type == "zTXt") && (data.starts_with(kExifKeyword) || data.starts_with(kOlderKeyword));
    if (is_exif_text && !text) {
      const std::string_view rest = data.substr(data.find('\0') + 1);
      text = type == "zTXt" ? inflated_text(rest) : std::string(rest);
    }
    offset += std::uint64_t{length} + 12;
  }
  return text ? exif_orientation(exif_in_text(*text)) : 1;
}

class PngDecoder final : public Decoder {
 public:
  ~PngDecoder() override { png_destroy_read_struct(&png_, &info_, nullptr); }

  void open(std::string_view bytes) {
    unread_ = bytes;
    png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail, [](png_structp, png_const_charp) {});
    info_ = png_create_info_struct(png_);
    if (info_ == nullptr) throw std::bad_alloc();
    guarded([&] {
      png_set_read_fn(png_, this, read);
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
      // This skips every optional chunk but the transparency, so no gamma or colour profile changes the samples.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_read_info(png_, info_);
    });
    width = png_get_image_width(png_, info_);
    height = png_get_image_height(png_, info_);
    orientation = png_orientation(bytes);
  }

  RowFormat start(double /*reduction*/) override {
    constexpr std::int64_t kBestCompression = 1032;
    const std::int64_t bits = width * height * png_get_channels(png_, info_) * png_get_bit_depth(png_, info_);
    if (bits / 8 / kBestCompression > std::ssize(unread_))
      throw Error("the file is too short for its width and height");
    int passes = 1;
    guarded([&] {
      png_set_expand(png_);
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    row_bytes_ = png_get_rowbytes(png_, info_);
    // No row of an interlaced image is complete before the last passes.
    is_whole_ = passes > 1;
    rows_.resize(row_bytes_ * static_cast<std::size_t>(is_whole_ ? height : 1));
    for (int pass = 0; is_whole_ && pass < passes; ++pass) {
      for (std::size_t offset = 0; offset < rows_.size(); offset += row_bytes_) read_row(offset);
    }
    return {
        .height = height, .channels = png_get_channels(png_, info_), .is_wide = png_get_bit_depth(png_, info_) == 16};
  }

  const std::uint8_t* next_row() override {
    if (is_whole_) return &rows_[row_bytes_ * rows_given_++];
    read_row(0);
    return rows_.data();
  }

  void finish() override {
    guarded([&] { png_read_end(png_, nullptr); });
  }

 private:
  // libpng leaves `action` by longjmp, so it must hold nothing that has a destructor.
  template <class Action>
  void guarded(const Action& action) {
    if (setjmp(png_jmpbuf(png_)) != 0) throw Error(failure_.data());  // NOLINT(modernize-avoid-setjmp-longjmp)
    action();
  }

  void read_row(std::size_t offset) {
    guarded([&] { png_read_row(png_, &rows_[offset], nullptr); });
  }

  static void fail(png_structp png, png_const_charp cause) {
    auto& failure = static_cast<PngDecoder*>(png_get_error_ptr(png))->failure_;
    std::snprintf(failure.data(), failure.size(), "the PNG data is broken: %s", cause);
    png_longjmp(png, 1);
  }

  static void read(png_structp png, png_bytep target, std::size_t count) {
    std::string_view& unread = static_cast<PngDecoder*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "the file is truncated");
    std::memcpy(target, unread.data(), count);
    unread.remove_prefix(count);
  }

  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
  std::string_view unread_;
  std::array<char, 256> failure_{};
  bool is_whole_ = false;
  std::vector<std::uint8_t> rows_;
  std::size_t row_bytes_ = 0;
  std::size_t rows_given_ = 0;
};

}  // namespace

std::unique_ptr<Decoder> open_png(std::string_view bytes) {
  auto decoder = std::make_unique<PngDecoder>();
  decoder->open(bytes);
  return decoder;
}

}  // namespace dodiff::tools
