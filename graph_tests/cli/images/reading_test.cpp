#include <algorithm>
#include <cmath>

#include "base/message.hpp"
#include "cli/images/image_project.hpp"
#include "dodiff/io.hpp"
#include "dodiff/ops/convolution.hpp"
#include "dodiff/ops/shape.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {
namespace {

using Samples = std::vector<double>;

Samples as_rgb(const Samples& greys) {
  Samples samples;
  for (const double grey : greys) samples.insert(samples.end(), 3, grey);
  return samples;
}

template <class Expected = Samples>
double distance(const Samples& actual, const Expected& expected) {
  REQUIRE(actual.size() == expected.size());
  double largest = 0;
  for (std::size_t at = 0; at < actual.size(); ++at) {
    const double difference = std::abs(actual[at] - expected[at]);
    if (!(difference <= largest)) largest = difference;
  }
  return largest;
}

TEST_CASE_METHOD(ImageProject, "every kind of PNG gives its samples", "[images]") {
  const auto read = [&](PngImage image, const std::string& options = {}) {
    image.width = 2;
    return samples_of(png_bytes(image), 2, 1, options);
  };
  CHECK(read({.samples = {1, 2, 3, 250, 251, 252}}) == Samples{1, 2, 3, 250, 251, 252});
  CHECK(read({.samples = {0, 1}, .depth = 1}) == as_rgb({0, 255}));
  CHECK(read({.samples = {1, 2}, .depth = 2}) == as_rgb({85, 170}));
  CHECK(read({.samples = {1, 15}, .depth = 4}) == as_rgb({17, 255}));
  CHECK(read({.samples = {7, 128}, .gamma = 1}) == as_rgb({7, 128}));
  CHECK(distance(read({.samples = {1, 32768}, .depth = 16, .gamma = 1}), as_rgb({1 / 257.0, 32768 / 257.0})) < 1e-5);
  CHECK(read({.samples = {257, 514, 771, 65535, 9, 9, 9, 0}, .depth = 16}) == Samples{1, 2, 3, 255, 255, 255});

  CHECK(distance(read({.samples = {100, 51, 100, 255}}), as_rgb({224, 100})) < 1e-4);
  CHECK(distance(read({.samples = {100, 51, 100, 0}}, "--background black"), as_rgb({20, 0})) < 1e-4);
  CHECK(read({.samples = {5, 6}, .transparent_grey = 6}, "--background 1,2,3") == Samples{5, 5, 5, 1, 2, 3});
  CHECK(read({.samples = {1, 0}, .depth = 2, .palette = {9, 9, 9, 0, 10, 20, 30, 255}}) ==
        Samples{10, 20, 30, 255, 255, 255});
  // The colour of a transparent pixel does not leak into its neighbours.
  CHECK(samples_of(png_bytes({2, 1, {255, 0, 0, 0, 0, 0, 100, 255}}), 1, 1, "--background black") == Samples{0, 0, 50});

  const std::vector<int> samples = noise(11 * 9 * 3, 1);
  CHECK(distance(samples_of(png_bytes({.width = 11, .height = 9, .samples = samples, .is_interlaced = true}), 11, 9),
                 samples) == 0);
}

TEST_CASE_METHOD(ImageProject, "every kind of JPEG gives its colours", "[images]") {
  const auto read = [&](const std::vector<int>& pixel, JpegImage image) {
    image.width = image.height = 16;
    image.samples = repeated(pixel, 16 * 16);
    return samples_of(jpeg_bytes(image), 1, 1);
  };
  const Samples colour{200, 100, 40};
  CHECK(distance(read({200, 100, 40}, {}), colour) < 2);
  CHECK(distance(read({200, 100, 40}, {.is_progressive = true}), colour) < 2);
  CHECK(distance(read({77}, {}), as_rgb({77})) < 1);
  CHECK(distance(read({250, 125, 50, 204}, {}), colour) < 2);
  CHECK(distance(read({250, 125, 50, 204}, {.is_ycck = true}), colour) < 2);
  CHECK(distance(read({5, 130, 205, 51}, {.has_adobe_marker = false}), colour) < 2);
}

TEST_CASE_METHOD(ImageProject, "images are turned upright as their EXIF data says", "[images]") {
  // How a picture with the rows 1 2 3 and 4 5 6 is stored under each orientation.
  const std::vector<std::vector<int>> stored{{1, 2, 3, 4, 5, 6}, {3, 2, 1, 6, 5, 4}, {6, 5, 4, 3, 2, 1},
                                             {4, 5, 6, 1, 2, 3}, {1, 4, 2, 5, 3, 6}, {3, 6, 2, 5, 1, 4},
                                             {6, 3, 5, 2, 4, 1}, {4, 1, 5, 2, 6, 3}};
  Samples expected;
  for (int orientation = 1; orientation <= 8; ++orientation) {
    std::vector<int> samples = stored[orientation - 1];
    for (int& sample : samples) sample *= 40;
    const int width = orientation < 5 ? 3 : 2;
    for (const bool is_big_endian : {false, true}) {
      const std::string exif = exif_bytes(orientation, is_big_endian);
      const std::string name = message("data/{}{}", orientation, is_big_endian);
      write(name + ".jpg", jpeg_bytes({.width = width, .height = 6 / width, .samples = samples, .exif = exif}));
      write(
          name + ".png",
          png_bytes(
              {.width = width, .height = 6 / width, .samples = samples, .exif = exif, .has_exif_last = is_big_endian}));
      for (int format = 0; format < 2; ++format) expected.insert(expected.end(), {40, 80, 120, 160, 200, 240});
    }
  }
  // Damaged EXIF data leaves an image as it is.
  for (const std::string& exif : {exif_bytes(6, true).substr(0, 25), exif_bytes(9, false), std::string("MM")}) {
    write(message("data/9{}.png", exif.size()),
          png_bytes({.width = 3, .height = 2, .samples = {40, 80, 120, 160, 200, 240}, .exif = exif}));
    expected.insert(expected.end(), {40, 80, 120, 160, 200, 240});
  }
  const Tensor upright = received({float32, {"n", 2, 3, 1}}, "--normalize 0..255");
  CHECK(distance(upright.to_vector<double>(), expected) < 2);

  // An uneven crop is the same part of the upright picture.
  const Tensor cropped = received({float32, {"n", 2, 2}}, "--normalize 0..255 --resize crop");
  CHECK(distance(cropped.to_vector<double>(), repeated({40, 80, 160, 200}, 35)) < 2);
}

TEST_CASE_METHOD(ImageProject, "a PNG's EXIF data may be stored as text", "[images]") {
  // The orientation is 3, which is half a turn.
  const std::string text = "\nexif\n      28\n4578696600004d4d002a00000008\n0001011200030000000100030000\n";
  for (const bool compresses : {false, true}) {
    const auto read = [&](const std::string& keyword, const std::string& value, const std::string& exif = {}) {
      return samples_of(
          png_bytes(
              {.width = 2, .samples = {10, 20}, .exif = exif, .text = {keyword, value}, .compresses_text = compresses}),
          2, 1);
    };
    CHECK(read("Raw profile type exif", text) == as_rgb({20, 10}));
    CHECK(read("Raw profile type APP1", text + std::string(300'000, '0')) == as_rgb({20, 10}));
    CHECK(read("Raw profile type exif", text, exif_bytes(1, true)) == as_rgb({10, 20}));
    CHECK(read("Raw profile type exif", text.substr(0, 50)) == as_rgb({10, 20}));
    CHECK(read("Comment", text) == as_rgb({10, 20}));
  }
}

TEST_CASE_METHOD(ImageProject, "images are resized with antialiasing, and fitted as asked", "[images]") {
  const Samples stripes = samples_of(png_bytes({60, 4, repeated({0, 0, 255}, 80)}), 4, 1);
  CHECK(distance(stripes, as_rgb({85, 85, 85, 85})) < 5);
  CHECK(samples_of(png_bytes({2, 1, {0, 200}}), 4, 1) == as_rgb({0, 50, 150, 200}));

  const std::string wide = png_bytes({3, 1, {10, 20, 30}});
  CHECK(samples_of(wide, 1, 1, "--resize crop") == as_rgb({20}));
  CHECK(samples_of(wide, 3, 3, "--resize pad --background black") == as_rgb({0, 0, 0, 10, 20, 30, 0, 0, 0}));
  CHECK(distance(samples_of(wide, 3, 2), as_rgb({10, 20, 30, 10, 20, 30})) < 1e-4);

  // A large JPEG is reduced as it is decoded, which must not shift it.
  std::vector<int> ramp(243 * 131);
  for (int at = 0; at < 243 * 131; ++at) ramp[at] = at % 243;
  CHECK(distance(samples_of(jpeg_bytes({243, 131, ramp}), 9, 4), samples_of(png_bytes({243, 131, ramp}), 9, 4)) < 1);
}

TEST_CASE_METHOD(ImageProject, "images take the layout, type and range of the input", "[images]") {
  write("data/a.png", png_bytes({2, 2, {255, 0, 0, 0, 255, 0, 0, 0, 255, 51, 51, 51}}));
  const auto values = [&](const Shape& shape, const std::string& options = {}, DType dtype = float32) {
    return received({dtype, shape}, options).to_vector<double>();
  };
  const Samples planes{1, 0, 0, 0.2, 0, 1, 0, 0.2, 0, 0, 1, 0.2};
  const Samples pixels{1, 0, 0, 0, 1, 0, 0, 0, 1, 0.2, 0.2, 0.2};
  const Samples greys{0.299, 0.587, 0.114, 0.2};
  CHECK(distance(values({"n", 3, 2, 2}), planes) < 1e-6);
  CHECK(distance(values({5, 2, 2, 3}, "", float64), pixels) < 1e-6);
  CHECK(distance(values({"n", 3, "h", "w"}, "--image-size 2"), planes) < 1e-6);
  CHECK(distance(values({"n", 12}, "--layout hwc"), pixels) < 1e-6);
  for (const Shape& shape : {Shape{1, 1, 2, 2}, Shape{"n", 2, 2, 1}, Shape{"n", 2, 2}, Shape{"n", 4}}) {
    CHECK(distance(values(shape), greys) < 1e-6);
  }
  CHECK(values({"n", 2, 2}, "", uint8) == Samples{76, 150, 29, 51});
  CHECK(received({float32, {"n", "h", "w", 3}}, "--image-size 5x4").shape() == Sizes{1, 4, 5, 3});

  const auto first_pixel = [&](const std::string& options) {
    const Samples all = values({"n", 2, 2, 3}, options);
    return Samples(all.begin(), all.begin() + 3);
  };
  CHECK(distance(first_pixel("--normalize -1..1"), {1, -1, -1}) < 1e-6);
  CHECK(distance(first_pixel("--normalize imagenet"), {0.515 / 0.229, -0.456 / 0.224, -0.406 / 0.225}) < 1e-6);
  CHECK(distance(first_pixel("--normalize imagenet --channels bgr"), {-0.406 / 0.225, -0.456 / 0.224, 0.515 / 0.229}) <
        1e-6);
  CHECK(first_pixel("--normalize 0..255 --channels bgr --mean 1,2,5 --std 2") == Samples{-0.5, -1, 125});
  const Graph stating = load(folder.path("probe.json"));
  stating.set_metadata({{"Image.BitmapPixelFormat", "Bgr8"}, {"Image.NominalPixelRange", "NominalRange_0_255"}});
  save(stating, folder.path("stating.onnx"));
  CHECK(predictions("stating.onnx --data data")[2] == 255);

  // The model's ops tell what its input does not.
  save_model("flat.json", [](const Variable& x) { return reshape(x, {-1, 2, 2, 3}); }, {"n", 12});
  CHECK(distance(predictions("flat.json --data data"), pixels) < 1e-6);
  const auto convolve = [](const Variable& x) {
    return conv(x, x.graph().constant(Tensor::full(float32, {1, 1, 1, 1}, 1)), {.channels_last = true});
  };
  save_model("open.json", convolve, {"n", "h", "w", "c"});
  CHECK(distance(predictions("open.json --data data --image-size 2"), greys) < 1e-6);

  const auto refuses = [&](const Shape& shape, const std::string& options, const std::string& cause) {
    save_model("other.json", [](const Variable& x) { return identity(x); }, shape);
    fails(1, "run other.json --data data " + options, cause);
  };
  refuses({"n", 3, "h", "w"}, "", "choose one with --image-size");
  refuses({"n", 3, 2, 2}, "--image-size 3", "does not take images with --image-size 3");
  refuses({"n", 12}, "", "give --layout chw");
  refuses({"n", 10}, "", "is not a square image");
  refuses({"n", 4, 5, 5}, "", "not a batch of images with 1 or 3 channels");
  refuses({"n", 3, 2, 2}, "--mean 123", "add --normalize 0..255");
  fails(2, "run other.json --data data --std 0", "--std takes");
  fails(2, "run other.json --data data --std -1", "--std takes");
  fails(2, "run other.json --data data.csv --resize crop", "--resize is for images");
}

TEST_CASE_METHOD(ImageProject, "broken images are named, and harmless faults are not", "[images]") {
  const std::vector<int> samples = noise(48 * 48 * 3, 2);
  const std::string png = png_bytes({48, 48, samples});
  const std::string jpeg = jpeg_bytes({48, 48, samples});
  const std::string progressive = jpeg_bytes({.width = 48, .height = 48, .samples = samples, .is_progressive = true});
  const auto edited = [](std::string bytes, std::size_t at, std::size_t count, const std::string& text) {
    return bytes.replace(at, count, text);
  };
  const std::string with_stray_bytes = edited(jpeg, jpeg.find("\xff\xdb"), 0, "stray");
  write("data/a/plain.jpg", jpeg);
  write("data/a/stray.jpg", with_stray_bytes);
  write("data/a/padded.jpg", edited(jpeg, jpeg.size() - 2, 0, std::string(300, '\0')));
  write("data/b/trailer.jpg", jpeg + "a video");
  write("data/b/unended.jpg", jpeg.substr(0, jpeg.size() - 2));
  write("data/b/version.jpg", edited(jpeg, jpeg.find("JFIF") + 5, 1, "\x02"));
  const Tensor good = received({float32, {"n", 3, 8, 8}});
  for (int row = 1; row < 6; ++row) CHECK(identical(good.rows(row, row + 1), good.rows(0, 1)));

  const std::size_t sizes = jpeg.find("\xff\xc0") + 5;
  const std::vector<std::tuple<std::string, std::string, std::string>> cases{
      {"cut.png", png.substr(0, png.size() / 2), "the PNG data is broken: the file is truncated"},
      {"changed.png", edited(png, png.size() / 2, 4, "junk"), "the PNG data is broken"},
      {"cut.jpg", jpeg.substr(0, jpeg.size() / 2), "the JPEG data is broken: the file is truncated"},
      {"header.jpg", jpeg.substr(0, 100), "the JPEG data is broken: the file is truncated"},
      {"stray_cut.jpg", with_stray_bytes.substr(0, jpeg.size() - 50), "the JPEG data is broken"},
      {"scans.jpg", progressive.substr(0, progressive.rfind("\xff\xda")), "the JPEG data is broken"},
      {"hole.jpg", edited(jpeg, jpeg.size() / 2, 900, ""), "the JPEG data is broken"},
      {"blank.jpg", jpeg.substr(0, jpeg.size() / 2) + std::string(jpeg.size(), '\0'), "the JPEG data is broken"},
      {"huge.jpg", edited(jpeg, sizes, 4, "\xea\x60\xea\x60"), "it has 60000x60000 pixels, but the limit"},
      {"empty.png", "", "the file is empty"},
      {"page.jpg", "<html>", "it is neither a PNG nor a JPEG image"},
      {"web.jpg", "RIFF1234WEBPVP8 ", "it is in the WebP format"},
      {"unnamed", "GIF89a", "it is in the GIF format"},
      {"phone.HEIC", "1234ftypheic", "it is in the HEIC format"}};
  for (const auto& [name, bytes, cause] : cases) write("data/b/" + name, bytes);
  save_classifier(2);
  for (const std::string command : {" train model.json -o out.json", " run model.json"}) {
    const Outcome outcome = run_line(folder, kProgram + command + " --data data");
    CHECK(outcome.code == 1);
    CHECK_THAT(outcome.errors, says("14 of 20 images cannot be read") && !says("epoch"));
    for (const auto& [name, bytes, cause] : cases)
      CHECK_THAT(outcome.errors, says(message("data/b/{}: {}", name, cause)));
  }
  CHECK(identical(received({float32, {"n", 3, 8, 8}}, "--skip-unreadable"), good));
  const Outcome skipping = succeeds("train model.json --data data --epochs 1 --skip-unreadable -o out.json");
  CHECK_THAT(skipping.errors, says("data/b/cut.png"));
  CHECK_THAT(skipping.output, says("training (6 rows)"));
}

}  // namespace
}  // namespace dodiff::testing
