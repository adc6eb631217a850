#include "images/preprocessing.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <dodiff/error.hpp>
#include <dodiff/parse.hpp>

namespace dodiff::tools {
namespace {

constexpr double kLargestSize = 16384;

// Empty unless the text is a list of finite numbers.
std::vector<double> numbers_in(const std::string& text, char separator) {
  std::vector<double> numbers;
  for (std::size_t start = 0; start <= text.size();) {
    const std::string part = text.substr(start, text.find(separator, start) - start);
    const std::optional<double> number = parse_double(part.substr(std::min(part.find_first_not_of(' '), part.size())));
    if (!number || !std::isfinite(*number)) return {};
    numbers.push_back(*number);
    start += part.size() + 1;
  }
  return numbers;
}

bool are_integers_within(const std::vector<double>& numbers, double least, double most) {
  return std::ranges::all_of(numbers, [=](double x) { return x >= least && x <= most && x == std::floor(x); });
}

// Returns whether the text is valid.
bool parse_setting(const ImageSetting& setting, const std::string& text, Preprocessing& result) {
  const std::string_view option = setting.option;
  if (option == "--image-size") {
    const std::vector<double> sizes = numbers_in(text, 'x');
    if (sizes.empty() || sizes.size() > 2 || !are_integers_within(sizes, 1, kLargestSize)) return false;
    result.width = static_cast<std::int64_t>(sizes.front());
    result.height = static_cast<std::int64_t>(sizes.back());
    return true;
  }
  if (option == "--background") {
    result.background = numbers_in(text == "white" ? "255,255,255" : text == "black" ? "0,0,0" : text, ',');
    return result.background.size() == 3 && are_integers_within(result.background, 0, 255);
  }
  if (option == "--mean" || option == "--std") {
    const std::vector<double>& numbers = (option == "--mean" ? result.mean : result.deviation) = numbers_in(text, ',');
    return (numbers.size() == 1 || numbers.size() == 3) &&
           std::ranges::all_of(result.deviation, [](double deviation) { return deviation > 0; });
  }
  std::string& choice = option == "--resize"     ? result.resize
                        : option == "--channels" ? result.channels
                        : option == "--layout"   ? result.layout
                                                 : result.normalize;
  choice = text == "gray" ? "grey" : text;
  return choice.find('|') == std::string::npos &&
         fmt::format("|{}|", setting.values).find(fmt::format("|{}|", choice)) != std::string::npos;
}

std::string text_in(const Metadata& metadata, std::string_view key) {
  const auto found = metadata.find(key);
  const std::string* text = found == metadata.end() ? nullptr : std::get_if<std::string>(&found->second);
  return text == nullptr ? std::string() : *text;
}

// From the keys that ONNX defines for a model whose input is an image.
ImageSettings stated_settings(const Metadata& metadata) {
  ImageSettings settings;
  if (text_in(metadata, "Image.BitmapPixelFormat") == "Bgr8") settings["--channels"] = "bgr";
  const std::string range = text_in(metadata, "Image.NominalPixelRange");
  if (range == "NominalRange_0_255") settings["--normalize"] = "0..255";
  if (range == "Normalized_1_1") settings["--normalize"] = "-1..1";
  return settings;
}

}  // namespace

Preprocessing::Preprocessing(const ImageSettings& settings) {
  for (const ImageSetting& setting : kImageSettings) {
    const auto found = settings.find(setting.option);
    if (found == settings.end() || parse_setting(setting, found->second, *this)) continue;
    throw Error(fmt::format("{} takes {}, not \"{}\"", setting.option, setting.values, found->second));
  }
}

ImageSettings Preprocessing::settings() const {
  const auto listed = [](const std::vector<double>& numbers) { return fmt::format("{}", fmt::join(numbers, ",")); };
  ImageSettings all{{"--image-size", width == 0 ? "" : fmt::format("{}x{}", width, height)},
                    {"--resize", resize},
                    {"--background", listed(background)},
                    {"--channels", channels},
                    {"--layout", layout},
                    {"--normalize", normalize},
                    {"--mean", listed(mean)},
                    {"--std", listed(deviation)}};
  std::erase_if(all, [](const auto& setting) { return setting.second.empty(); });
  return all;
}

std::vector<Preprocessing::Scaling> Preprocessing::scalings() const {
  std::vector<double> means = mean.empty() ? std::vector{0.0} : mean;
  std::vector<double> deviations = deviation.empty() ? std::vector{1.0} : deviation;
  if (normalize == "imagenet" || normalize == "-1..1") {
    if (!mean.empty() || !deviation.empty()) throw Error("--mean and --std go with --normalize 0..1 or 0..255");
    means = deviations = {0.5};
  }
  if (normalize == "imagenet") {
    means = channels == "grey" ? std::vector{0.449} : std::vector{0.485, 0.456, 0.406};
    deviations = channels == "grey" ? std::vector{0.226} : std::vector{0.229, 0.224, 0.225};
    if (channels == "bgr") {
      std::ranges::reverse(means);
      std::ranges::reverse(deviations);
    }
  }
  if (normalize == "0..1" && std::ranges::max(means) > 1) {
    throw Error("--mean is above 1, but the values are from 0 to 1; add --normalize 0..255");
  }
  const auto count = static_cast<std::size_t>(channel_count());
  if (std::max(means.size(), deviations.size()) > count)
    throw Error("--mean and --std take one number for grey images");
  std::vector<Scaling> result(count);
  for (std::size_t channel = 0; channel < count; ++channel) {
    const double divisor = deviations[channel % deviations.size()];
    result[channel] = {.factor = (normalize == "0..255" ? 1 : 1 / 255.0) / divisor,
                       .offset = -means[channel % means.size()] / divisor};
  }
  return result;
}

ImageSettings remembered_settings(const Graph& model) {
  const Metadata metadata = model.metadata();
  ImageSettings settings;
  for (const ImageSetting& setting : kImageSettings) {
    if (const std::string text = text_in(metadata, setting.metadata_key); !text.empty())
      settings[setting.option] = text;
  }
  return settings;
}

void remember_settings(const Graph& model, const ImageSettings& settings) {
  Metadata metadata = model.metadata();
  for (const ImageSetting& setting : kImageSettings) {
    metadata.erase(setting.metadata_key);
    if (settings.contains(setting.option)) metadata.emplace(setting.metadata_key, settings.at(setting.option));
  }
  model.set_metadata(std::move(metadata));
}

ImageSettings chosen_settings(const Graph& model, const ImageSettings& given, bool learns_anew) {
  ImageSettings remembered = remembered_settings(model);
  try {
    if (!remembered.empty()) remembered = Preprocessing(remembered).settings();
  } catch (const Error& error) {
    throw Error("the model's metadata is not valid: ", error);
  }
  const ImageSettings spelled = Preprocessing(given).settings();
  for (const ImageSetting& setting : kImageSettings) {
    const std::string option = setting.option;
    if (!setting.is_binding || !given.contains(option) || !remembered.contains("--normalize") || learns_anew) continue;
    if (remembered.contains(option) && remembered.at(option) == spelled.at(option)) continue;
    throw Error(fmt::format(
        "the model was trained {}, so it would misread {} {}; only train --replace-head changes that",
        remembered.contains(option) ? fmt::format("with {} {}", option, remembered.at(option)) : "without " + option,
        option, given.at(option)));
  }
  if (learns_anew && given.contains("--normalize")) {
    remembered.erase("--mean");
    remembered.erase("--std");
  }
  ImageSettings chosen = given;
  chosen.merge(remembered);
  chosen.merge(stated_settings(model.metadata()));
  return chosen;
}

std::string as_options(const ImageSettings& settings) {
  std::string text;
  for (const ImageSetting& setting : kImageSettings) {
    if (!settings.contains(setting.option)) continue;
    text += fmt::format("{}{} {}", text.empty() ? "" : " ", setting.option, settings.at(setting.option));
  }
  return text;
}

}  // namespace dodiff::tools
