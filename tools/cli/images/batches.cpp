#include "images/batches.hpp"

#include <fmt/format.h>

#include <cmath>
#include <dodiff/error.hpp>
#include <dodiff/io.hpp>
#include <dodiff/parallel.hpp>
#include <map>
#include <mutex>

#include "images/augmentation.hpp"
#include "images/decoder.hpp"
#include "images/picture.hpp"
#include "terminal.hpp"

namespace dodiff::tools {
namespace {

constexpr std::size_t kMostNamedImages = 20;
// The check of more images than this takes long enough to need a note.
constexpr std::int64_t kManyImages = 5000;

// FNV-1a.
std::uint64_t digest_of(std::string_view bytes) {
  std::uint64_t digest = 0xcbf29ce484222325U;
  for (const char byte : bytes) digest = (digest ^ static_cast<std::uint8_t>(byte)) * 0x100000001b3U;
  return digest;
}

void decode_all(std::string_view bytes) {
  const std::unique_ptr<Decoder> image = open_image(bytes);
  for (std::int64_t rows = image->start(HUGE_VAL).height; rows > 0; --rows) image->next_row();
  image->finish();
}

void write_values(const Picture& picture, const ImageInput& input, float* values) {
  const Preprocessing& form = input.preprocessing;
  const std::vector<Preprocessing::Scaling> scalings = form.scalings();
  const bool is_interleaved = form.layout == "hwc";
  const bool is_integer = !is_floating(input.variable.dtype());
  const std::size_t channels = scalings.size();
  const std::size_t pixels = picture.pixels.size();
  for (std::size_t channel = 0; channel < channels; ++channel) {
    const std::size_t colour = form.channels == "bgr" ? 2 - channel : channel;
    const auto [factor, offset] = scalings[channel];
    for (std::size_t at = 0; at < pixels; ++at) {
      const Pixel& pixel = picture.pixels[at];
      const double value = factor * (channels == 1 ? grey_of(pixel) : pixel[colour]) + offset;
      values[is_interleaved ? at * channels + channel : channel * pixels + at] =
          static_cast<float>(is_integer ? std::round(value) : value);
    }
  }
}

}  // namespace

std::uint64_t check_images(ImageFiles& files, const CheckOptions& options) {
  if (files.count() > kManyImages && !options.quiet) print_note("checking {} images", files.count());
  std::mutex mutex;
  std::map<std::int64_t, std::string> faults;
  std::vector<std::uint64_t> digests(files.names.size());
  const auto check = [&](std::int64_t index) {
    try {
      const std::string bytes = files.read(index);
      decode_all(bytes);
      digests[static_cast<std::size_t>(index)] = digest_of(bytes);
    } catch (const Error& error) {
      const std::scoped_lock lock(mutex);
      faults.emplace(index, error.what());
    } catch (const std::bad_alloc&) {
      const std::scoped_lock lock(mutex);
      faults.emplace(index, "there is not enough memory to decode it");
    }
  };
  parallel_for(files.count(), check, options.threads);

  if (!faults.empty()) {
    std::string list;
    for (std::size_t named = 0; const auto& [index, cause] : faults) {
      if (++named <= kMostNamedImages) list += fmt::format("\n  {}: {}", printable(files.path(index)), cause);
    }
    if (faults.size() > kMostNamedImages) list += fmt::format("\n  and {} more", faults.size() - kMostNamedImages);
    const std::string summary = fmt::format("{} of {} images cannot be read", faults.size(), files.count());
    if (std::ssize(faults) == files.count()) throw Error(summary + ':' + list, ErrorKind::file);
    if (!options.skips_unreadable) {
      throw Error(summary + "; repair or remove them, or pass --skip-unreadable:" + list, ErrorKind::file);
    }
    if (!options.quiet) print_note("{}, and are passed over:{}", summary, list);
  }
  std::uint64_t digest = 0;
  for (std::size_t index = 0; index < digests.size(); ++index) {
    if (faults.contains(static_cast<std::int64_t>(index))) {
      files.names[index].clear();
    } else {
      digest = digest_of(fmt::format("{} {} {}", digest, class_of_image(files.names[index]), digests[index]));
    }
  }
  std::erase(files.names, "");
  return digest;
}

Tensor load_images(const ImageFiles& files, std::span<const std::int64_t> indices, const ImageInput& input,
                   const BatchOptions& options) {
  const Tensor batch = Tensor::empty(float32, input.shape_for(std::ssize(indices)));
  auto* const values = batch.data<float>();
  const auto load = [&](std::int64_t row) {
    const std::int64_t index = indices[static_cast<std::size_t>(row)];
    try {
      const std::string bytes = files.read(index);
      const Augmentation augmentation(options.augmentations, options.seed, index);
      Picture picture = read_picture(*open_image(bytes), input.preprocessing, augmentation.region());
      augmentation.apply(picture);
      write_values(picture, input, values + row * (batch.element_count() / std::ssize(indices)));
    } catch (const Error& error) {
      throw Error(fmt::format("{}: {}", files.path(index), error.what()), ErrorKind::file);
    }
  };
  parallel_for(std::ssize(indices), load, options.threads);
  return batch.cast(input.variable.dtype());
}

}  // namespace dodiff::tools
