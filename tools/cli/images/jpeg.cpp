#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <dodiff/error.hpp>
#include <string>
#include <vector>

// These need <cstdio> before them, and this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "images/decoder.hpp"
#include "images/exif.hpp"

namespace dodiff::tools {
namespace {

// Each scan of a progressive image visits all its pixels, and may take only a few bytes. Real images have about ten.
constexpr int kMostScans = 500;
// Some cameras leave a few bytes behind a scan.
constexpr int kMostStrayBytes = 32;

// It uses libjpeg's own interface, because TurboJPEG reports only an image's first warning, which may be harmless.
class JpegDecoder final : public Decoder {
 public:
  ~JpegDecoder() override { jpeg_destroy_decompress(&jpeg_); }

  void open(std::string_view bytes) {
    bytes_ = bytes;
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = [](j_common_ptr jpeg) { of(jpeg).fail(); };
    errors_.emit_message = [](j_common_ptr jpeg, int level) {
      if (level < 0) of(jpeg).judge_warning();
    };
    progress_.progress_monitor = [](j_common_ptr jpeg) {
      if (of(jpeg).jpeg_.input_scan_number > kMostScans) of(jpeg).fail("it has more than 500 scans");
    };
    guarded([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_.progress = &progress_;
      jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(bytes.data()),
                   static_cast<unsigned long>(bytes.size()));
      jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, 0xffff);
      jpeg_read_header(&jpeg_, TRUE);
      needs_end_marker_ = jpeg_has_multiple_scans(&jpeg_) != FALSE || jpeg_.arith_code != FALSE;
    });
    width = jpeg_.image_width;
    height = jpeg_.image_height;
    for (jpeg_saved_marker_ptr marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (!data.starts_with(kExifPrefix)) continue;
      orientation = exif_orientation(data);
      break;
    }
  }

  RowFormat start(double reduction) override {
    const int factor = reduction >= 8 ? 8 : reduction >= 4 ? 4 : reduction >= 2 ? 2 : 1;
    jpeg_.scale_num = 1;
    jpeg_.scale_denom = factor;
    if (jpeg_.out_color_space == JCS_UNKNOWN) throw Error("its colours are not grey, RGB or CMYK");
    guarded([&] { jpeg_start_decompress(&jpeg_); });
    row_.resize(std::size_t{jpeg_.output_width} * jpeg_.output_components);
    return {.height = jpeg_.output_height, .channels = std::min(jpeg_.output_components, 3), .reduction = factor};
  }

  const std::uint8_t* next_row() override {
    JSAMPROW row = row_.data();
    guarded([&] { jpeg_read_scanlines(&jpeg_, &row, 1); });
    if (jpeg_.out_color_space == JCS_CMYK) convert_inks();
    return row_.data();
  }

  void finish() override {
    guarded([&] { jpeg_finish_decompress(&jpeg_); });
  }

 private:
  static JpegDecoder& of(j_common_ptr jpeg) { return *static_cast<JpegDecoder*>(jpeg->client_data); }

  // libjpeg leaves `action` by longjmp, so it must hold nothing that has a destructor.
  template <class Action>
  void guarded(const Action& action) {
    if (setjmp(exit_) != 0) {  // NOLINT(modernize-avoid-setjmp-longjmp)
      throw Error(std::string("the JPEG data is broken: ") + (has_ended_ ? "the file is truncated" : failure_.data()));
    }
    action();
  }

  // Without a cause, it takes libjpeg's.
  [[noreturn]] void fail(const char* cause = nullptr) {
    if (cause == nullptr) {
      errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), failure_.data());
    } else {
      std::snprintf(failure_.data(), failure_.size(), "%s", cause);
    }
    std::longjmp(exit_, 1);  // NOLINT(modernize-avoid-setjmp-longjmp)
  }

  // libjpeg only warns of damage, and makes up the pixels that it lacks.
  void judge_warning() {
    switch (errors_.msg_code) {
      case JWRN_ADOBE_XFORM:
      case JWRN_JFIF_MAJOR:
      case JWRN_NOT_SEQUENTIAL: return;
      case JWRN_JPEG_EOF:
        // A single Huffman scan gives another warning if any of its pixels are missing.
        has_ended_ = true;
        if (needs_end_marker_) fail();
        return;
      case JWRN_EXTRANEOUS_DATA:
        if (jpeg_.input_scan_number > 0 && (has_ended_ || !is_padding(errors_.msg_parm.i[0]))) fail();
        return;
      default: fail();
    }
  }

  // Whether the bytes that were just skipped are harmless. After damage, a scan often ends before its data does.
  bool is_padding(int count) const {
    if (count <= kMostStrayBytes) return true;
    const auto end = bytes_.size() - jpeg_.src->bytes_in_buffer;
    const std::size_t length = std::min<std::size_t>(count - kMostStrayBytes / 2, end);
    const std::string_view skipped = bytes_.substr(end - length, length);
    return skipped.find_first_not_of(skipped[0]) == std::string_view::npos;
  }

  // From CMYK to RGB, in place. Adobe's files hold 255 minus each ink.
  void convert_inks() {
    const int inversion = jpeg_.saw_Adobe_marker != FALSE ? 0 : 255;
    for (std::size_t pixel = 0; pixel < jpeg_.output_width; ++pixel) {
      const int light = row_[4 * pixel + 3] ^ inversion;
      for (std::size_t channel = 0; channel < 3; ++channel) {
        row_[3 * pixel + channel] =
            static_cast<std::uint8_t>(((row_[4 * pixel + channel] ^ inversion) * light + 127) / 255);
      }
    }
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf exit_{};
  std::array<char, JMSG_LENGTH_MAX> failure_{};
  std::string_view bytes_;
  bool needs_end_marker_ = true;
  // libjpeg has asked for more bytes than the file has.
  bool has_ended_ = false;
  std::vector<std::uint8_t> row_;
};

}  // namespace

std::unique_ptr<Decoder> open_jpeg(std::string_view bytes) {
  auto decoder = std::make_unique<JpegDecoder>();
  decoder->open(bytes);
  return decoder;
}

}  // namespace dodiff::tools
