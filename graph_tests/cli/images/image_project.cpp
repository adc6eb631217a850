#include "cli/images/image_project.hpp"

#include <png.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <sstream>

// It needs <cstdio> before it.
#include <jpeglib.h>

#include "base/message.hpp"
#include "dodiff/io.hpp"
#include "dodiff/layers.hpp"
#include "dodiff/ops/activations.hpp"
#include "dodiff/ops/pooling.hpp"
#include "dodiff/ops/shape.hpp"
#include "platform/standard_path.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {

std::string png_bytes(const PngImage& image) {
  std::string bytes;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  const auto append = [](png_structp writer, png_bytep data, std::size_t count) {
    static_cast<std::string*>(png_get_io_ptr(writer))->append(data, data + count);
  };
  png_set_write_fn(png, &bytes, append, [](png_structp) {});
  const std::vector types{PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GA, PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGBA};
  const std::size_t channels = image.samples.size() / image.width / image.height;
  png_set_IHDR(png, info, image.width, image.height, image.depth,
               image.palette.empty() ? types.at(channels - 1) : PNG_COLOR_TYPE_PALETTE,
               image.is_interlaced ? PNG_INTERLACE_ADAM7 : PNG_INTERLACE_NONE, 0, 0);
  const std::vector<png_byte> entries(image.palette.begin(), image.palette.end());
  std::vector<png_color> colours;
  std::vector<png_byte> alphas;
  for (std::size_t at = 0; at < entries.size(); at += 4) {
    colours.push_back({entries[at], entries[at + 1], entries[at + 2]});
    alphas.push_back(entries[at + 3]);
  }
  if (!colours.empty()) {
    png_set_PLTE(png, info, colours.data(), static_cast<int>(colours.size()));
    png_set_tRNS(png, info, alphas.data(), static_cast<int>(alphas.size()), nullptr);
  }
  png_color_16 key{};
  key.gray = static_cast<png_uint_16>(image.transparent_grey.value_or(0));
  if (image.transparent_grey) png_set_tRNS(png, info, nullptr, 1, &key);
  if (image.gamma > 0) png_set_gAMA(png, info, image.gamma);
  const auto write_exif = [&](bool is_last) {
    if (image.exif.empty() || image.has_exif_last != is_last) return;
    png_write_chunk(png, reinterpret_cast<png_const_bytep>("eXIf"),
                    reinterpret_cast<png_const_bytep>(image.exif.data()), image.exif.size());
  };
  auto [keyword, text] = image.text;
  png_text entry{};
  entry.compression = image.compresses_text ? PNG_TEXT_COMPRESSION_zTXt : PNG_TEXT_COMPRESSION_NONE;
  entry.key = keyword.data();
  entry.text = text.data();
  if (!keyword.empty()) png_set_text(png, info, &entry, 1);
  png_write_info(png, info);
  write_exif(false);
  png_set_packing(png);
  std::vector<png_byte> samples;
  for (const int sample : image.samples) {
    if (image.depth == 16) samples.push_back(static_cast<png_byte>(sample / 256));
    samples.push_back(static_cast<png_byte>(sample % 256));
  }
  std::vector<png_bytep> rows(image.height);
  for (std::size_t row = 0; row < rows.size(); ++row) rows[row] = &samples[row * samples.size() / rows.size()];
  png_write_image(png, rows.data());
  write_exif(true);
  png_write_end(png, nullptr);
  png_destroy_write_struct(&png, &info);
  return bytes;
}

std::string jpeg_bytes(const JpegImage& image) {
  jpeg_compress_struct jpeg{};
  jpeg_error_mgr errors{};
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_compress(&jpeg);
  unsigned char* memory = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&jpeg, &memory, &size);
  const int channels = static_cast<int>(image.samples.size()) / image.width / image.height;
  jpeg.image_width = image.width;
  jpeg.image_height = image.height;
  jpeg.input_components = channels;
  jpeg.in_color_space = channels == 1 ? JCS_GRAYSCALE : channels == 3 ? JCS_RGB : JCS_CMYK;
  jpeg_set_defaults(&jpeg);
  if (image.is_ycck) jpeg_set_colorspace(&jpeg, JCS_YCCK);
  if (!image.has_adobe_marker) jpeg.write_Adobe_marker = FALSE;
  jpeg_set_quality(&jpeg, 100, TRUE);
  if (image.is_progressive) jpeg_simple_progression(&jpeg);
  jpeg_start_compress(&jpeg, TRUE);
  for (const std::string& marker : {std::string("other data"), std::string("Exif\0\0", 6) + image.exif}) {
    if (image.exif.empty()) break;
    jpeg_write_marker(&jpeg, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(marker.data()),
                      static_cast<unsigned>(marker.size()));
  }
  std::vector<JSAMPLE> samples(image.samples.begin(), image.samples.end());
  for (int y = 0; y < image.height; ++y) {
    JSAMPROW row = &samples[y * image.width * channels];
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  std::string bytes(memory, memory + size);
  std::free(memory);
  return bytes;
}

std::string exif_bytes(int orientation, bool is_big_endian) {
  std::string bytes = is_big_endian ? "MM" : "II";
  const std::vector<std::pair<int, int>> fields{{42, 2},     {8, 4}, {2, 2},  // the header, and the number of entries
                                                {0x0100, 2}, {3, 2}, {1, 4}, {5, 2},           {0, 2},  // a width
                                                {0x0112, 2}, {3, 2}, {1, 4}, {orientation, 2}, {0, 2}, {0, 4}};
  for (const auto& [value, size] : fields) {
    for (int at = 0; at < size; ++at) bytes += static_cast<char>(value >> 8 * (is_big_endian ? size - 1 - at : at));
  }
  return bytes;
}

std::vector<int> repeated(const std::vector<int>& pixel, int count) {
  std::vector<int> samples;
  for (int copy = 0; copy < count; ++copy) samples.insert(samples.end(), pixel.begin(), pixel.end());
  return samples;
}

std::vector<int> noise(int count, int seed) { return Tensor::uniform(float64, {count}, seed, 0, 256).to_vector<int>(); }

void ImageProject::write(const std::string& name, const std::string& bytes) const {
  std::filesystem::create_directories(platform::to_path(folder.path(name)).parent_path());
  folder.write(name, bytes);
}

void ImageProject::write_classes(const std::string& root, const std::vector<std::string>& classes) const {
  for (int label = 0; label < std::ssize(classes); ++label) {
    for (int number = 0; number < 6; ++number) {
      const int width = 5 + 4 * number;
      std::vector<int> samples = noise(width * 12 * 3, 10 * label + number);
      for (int at = 0; at < std::ssize(samples); ++at) samples[at] = samples[at] / 3 + (at % 3 == label % 3 ? 160 : 0);
      write(message("{}/{}/{}.{}", root, classes[label], number, number % 2 == 0 ? "png" : "jpg"),
            number % 2 == 0 ? png_bytes({width, 12, samples}) : jpeg_bytes({width, 12, samples}));
    }
  }
}

Tensor ImageProject::received(const TensorType& input, const std::string& options) const {
  const Graph graph;
  graph.set_outputs({identity(graph.placeholder("x", input.dtype, input.shape)).named("y")});
  save(graph, folder.path("probe.json"));
  succeeds("run probe.json --data data -o received.npy " + options);
  return load_npy(folder.path("received.npy"));
}

std::vector<double> ImageProject::samples_of(const std::string& bytes, int width, int height,
                                             const std::string& options) const {
  write("data/image.jpg", bytes);
  return received({float32, {"n", height, width, 3}}, "--layout hwc --normalize 0..255 " + options).to_vector<double>();
}

void ImageProject::save_classifier(std::int64_t classes) const {
  const auto build = [&](const Variable& x) {
    const Variable features = relu(layers::batch_norm(layers::conv(x, "conv", 6, {3, 3}), "norm", {.momentum = 0.5}));
    return layers::dense(global_avg_pool(features), "head", classes);
  };
  save_model("model.json", build, {"batch", 3, 8, 8});
}

std::vector<std::string> ImageProject::classes_of(const std::string& model) const {
  return std::get<std::vector<std::string>>(load(folder.path(model)).metadata().at("classes"));
}

void ImageProject::check_predictions(const std::string& model) const {
  std::istringstream lines(succeeds("run " + model + " --data data").output);
  std::string line;
  std::getline(lines, line);
  CHECK(line == "file,class,probability");
  int count = 0;
  for (; std::getline(lines, line); ++count) {
    CHECK_THAT(line, says("," + line.substr(0, line.find('/')) + ","));
    const double probability = std::stod(line.substr(line.rfind(',') + 1));
    CHECK((probability > 0.34 && probability <= 1));
  }
  CHECK(count >= 12);
}

}  // namespace dodiff::testing
