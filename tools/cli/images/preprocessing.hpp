#pragma once

#include <array>
#include <cstdint>
#include <dodiff/graph.hpp>
#include <map>
#include <string>
#include <vector>

// The settings that turn an image into a model's input, as options and in a model's metadata.
namespace dodiff::tools {

// The values of the settings as text, by the names of their options, such as {"--resize", "crop"}.
using ImageSettings = std::map<std::string, std::string>;

struct ImageSetting {
  const char* option;
  const char* metadata_key;
  const char* values;
  const char* help;
  // Whether it decides what the input's numbers mean. A trained model would misread any other choice.
  bool is_binding;
};

inline constexpr auto kImageSettings = std::to_array<ImageSetting>({
    {"--image-size", "image_size", "WIDTHxHEIGHT", "For a model that takes any size; one number gives a square", false},
    {"--resize", "image_resize", "stretch|crop|pad", "How another aspect ratio is fitted; by default stretch", false},
    {"--background", "image_background", "white|black|R,G,B", "Behind transparency and padding; by default white",
     false},
    {"--channels", "image_channels", "rgb|bgr|grey", "By default rgb or grey, as the model's input allows", true},
    {"--layout", "image_layout", "chw|hwc", "The order of the axes, if the model's input does not tell", true},
    {"--normalize", "image_normalize", "0..1|-1..1|0..255|imagenet", "The range of the values; by default 0..1", true},
    {"--mean", "image_mean", "X|X,X,X", "Then subtract this from each of the model's channels", true},
    {"--std", "image_std", "X|X,X,X", "Then divide each of the model's channels by this", true},
});

struct Preprocessing {
  // Throws if a value is not valid.
  explicit Preprocessing(const ImageSettings& settings);
  // Those that are set, each in one fixed spelling.
  ImageSettings settings() const;

  std::int64_t channel_count() const { return channels == "grey" ? 1 : 3; }

  // The model receives `factor * sample + offset`, for samples from 0 to 255.
  struct Scaling {
    double factor = 1;
    double offset = 0;
  };
  // One for each of the model's channels. Throws if the settings do not go together.
  std::vector<Scaling> scalings() const;

  // A size of 0, or an empty value, is not yet known.
  std::int64_t width = 0;
  std::int64_t height = 0;
  std::string channels;
  std::string layout;
  std::string normalize;
  std::vector<double> mean;
  std::vector<double> deviation;
  std::string resize = "stretch";
  std::vector<double> background{255, 255, 255};
};

// The settings that `train` has left in the model.
ImageSettings remembered_settings(const Graph& model);
void remember_settings(const Graph& model, const ImageSettings& settings);

// The given settings, over those that the model remembers or that ONNX's standard metadata states. Throws if one that
// is binding differs from the remembered one, unless the model is to learn anew.
ImageSettings chosen_settings(const Graph& model, const ImageSettings& given, bool learns_anew);

// As they would be typed.
std::string as_options(const ImageSettings& settings);

}  // namespace dodiff::tools
