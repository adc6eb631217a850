#include "images/image_input.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <dodiff/edit.hpp>
#include <dodiff/error.hpp>
#include <dodiff/op.hpp>

#include "inputs.hpp"
#include "terminal.hpp"
#include "values.hpp"

namespace dodiff::tools {
namespace {

Variable only_open_input(const Variables& outputs, const Feeds& feeds) {
  const Variables inputs = placeholders_behind(outputs, feeds);
  if (inputs.size() == 1) return inputs[0];
  if (inputs.empty()) throw Error("the model has no input left for the images");
  throw Error(fmt::format("images feed one input, but the model needs both {} and {}", to_string(inputs[0]),
                          to_string(inputs[1])));
}

// The sizes that the model wants of an image, with -1 for those that it leaves open. It may reshape a flat row.
Sizes wanted_sizes(const Variable& input, const Variables& outputs) {
  if (!input.shape().has_rank()) return {-1, -1, -1};
  Sizes sizes = row_shape(input);
  if (sizes.size() != 1) return sizes;
  for (const Variable& result : dependencies(outputs)) {
    if (result.kind() != VariableKind::result || result.node().op().name != "reshape") continue;
    Sizes image = row_shape(result.shape().has_rank() && result.rank() == 4 ? result : input);
    const auto is_channels = [](std::int64_t size) { return size == 1 || size == 3; };
    if (image.size() == 3 && known_elements(image) == sizes[0] && (is_channels(image[0]) || is_channels(image[2])) &&
        provably_equal(result.node().inputs()[0].shape(), input.shape())) {
      return image;
    }
  }
  return sizes;
}

// Sets the width and height that `sizes` fix. Returns whether images with these channels, in this layout, fit them.
bool fit_to_sizes(Preprocessing& form, const Sizes& sizes) {
  const auto settle = [](std::int64_t& own, std::int64_t wanted) {
    if (own == 0 && wanted > 0) own = wanted;
    return wanted < 0 || (own == wanted && own > 0);
  };
  std::int64_t channels = form.channel_count();
  if (sizes.size() == 3) {
    const std::size_t first = form.layout == "hwc" ? 0 : 1;
    return settle(channels, sizes[first == 0 ? 2 : 0]) && settle(form.height, sizes[first]) &&
           settle(form.width, sizes[first + 1]);
  }
  if (sizes.size() == 2) return channels == 1 && settle(form.height, sizes[0]) && settle(form.width, sizes[1]);
  if (sizes.size() != 1 || sizes[0] == 0) return false;
  if (sizes[0] < 0) return true;
  if (form.width == 0) form.width = form.height = std::llround(std::sqrt(sizes[0] / channels));
  return form.width * form.height * channels == sizes[0];
}

// Whether the shapes of the model's ops allow the images.
bool is_accepted(const ImageInput& input, const Variables& outputs) try {
  const Sizes sizes = input.shape_for(1);
  Dims dims(sizes.begin(), sizes.end());
  dims[0] = "rows";
  const Graph trial;
  const std::string name = input.variable.name();
  splice(trial, extract({}, outputs), {{name, trial.placeholder(name, input.variable.dtype(), dims)}});
  return true;
} catch (const Error&) {
  return false;
}

// Each choice of channels and layout that the settings and the sizes allow, the likeliest first.
std::vector<Preprocessing> possible_forms(const Preprocessing& given, const Sizes& sizes) {
  using Choices = std::vector<std::string>;
  std::vector<Preprocessing> forms;
  for (const std::string& channels : given.channels.empty() ? Choices{"rgb", "grey"} : Choices{given.channels}) {
    for (const std::string& layout : given.layout.empty() ? Choices{"chw", "hwc"} : Choices{given.layout}) {
      Preprocessing form = given;
      form.channels = channels;
      form.layout = layout;
      if (fit_to_sizes(form, sizes)) forms.push_back(form);
    }
  }
  return forms;
}

void settle_range(ImageInput& input) {
  Preprocessing& form = input.preprocessing;
  const DType dtype = input.variable.dtype();
  const bool is_real = is_floating(dtype);
  input.guesses_range = is_real && form.normalize.empty() && form.mean.empty() && form.deviation.empty();
  if (form.normalize.empty()) form.normalize = is_real ? "0..1" : "0..255";
  if (!is_real && dtype != uint8 && dtype != int32 && dtype != int64) {
    throw Error(fmt::format("the input {} cannot hold an image's values", to_string(input.variable)));
  }
  if (!is_real && (form.normalize != "0..255" || !form.mean.empty() || !form.deviation.empty())) {
    throw Error(fmt::format("the input {} takes the integers from 0 to 255, which cannot be normalised",
                            to_string(input.variable)));
  }
  form.scalings();
}

}  // namespace

ImageInput::ImageInput(const Variables& outputs, const Feeds& feeds, const ImageSettings& settings)
    : variable(only_open_input(outputs, feeds)),
      preprocessing(settings),
      rank(variable.shape().has_rank() ? variable.rank() : 4) {
  const std::string input = "the input " + to_string(variable);
  const Sizes sizes = wanted_sizes(variable, outputs);
  std::vector<Preprocessing> forms = possible_forms(preprocessing, sizes);
  // Three values in a row are far more likely to be a pixel, in an input that has no axis for the batch.
  if (sizes.size() == 2 && sizes[1] == 3 && preprocessing.width == 0) forms.clear();
  if (forms.empty()) {
    ImageSettings shaping = settings;
    std::erase_if(shaping, [](const auto& setting) {
      return setting.first != "--image-size" && setting.first != "--channels" && setting.first != "--layout";
    });
    throw Error(!shaping.empty()    ? fmt::format("{} does not take images with {}", input, as_options(shaping))
                : sizes.size() == 1 ? input + " is not a square image; give --image-size WIDTHxHEIGHT"
                                    : input + " is not a batch of images with 1 or 3 channels");
  }
  if (forms[0].width == 0 || forms[0].height == 0) {
    throw Error(input + " takes images of any size; choose one with --image-size, such as --image-size 224");
  }
  if (sizes.size() == 1 && forms[0].channel_count() > 1 && preprocessing.layout.empty()) {
    throw Error(input +
                " is flat; give --layout chw for one channel after another, or hwc for one pixel after another");
  }
  const auto accepted = std::ranges::find_if(forms, [&](const Preprocessing& form) {
    preprocessing = form;
    return forms.size() == 1 || (form.width > 0 && form.height > 0 && is_accepted(*this, outputs));
  });
  if (accepted == forms.end()) preprocessing = forms[0];
  settle_range(*this);
}

void ImageInput::note_guessed_range() const {
  if (!guesses_range) return;
  print_note("the values are from 0 to 1; a pretrained model may need --normalize, as torchvision's need imagenet");
}

Sizes ImageInput::shape_for(std::int64_t images) const {
  const std::int64_t channels = preprocessing.channel_count();
  const std::int64_t height = preprocessing.height;
  const std::int64_t width = preprocessing.width;
  if (rank == 2) return {images, channels * height * width};
  if (rank == 3) return {images, height, width};
  return preprocessing.layout == "hwc" ? Sizes{images, height, width, channels}
                                       : Sizes{images, channels, height, width};
}

}  // namespace dodiff::tools
