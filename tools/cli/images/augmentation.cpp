#include "images/augmentation.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

namespace dodiff::tools {
namespace {

constexpr double kLeastArea = 0.5;
constexpr double kMostDistortion = 4.0 / 3;
constexpr double kMostAngle = 15 * std::numbers::pi / 180;
constexpr double kMostColourChange = 0.2;

// Bilinear. The corners that come into view repeat the nearest edge.
void rotate_picture(Picture& picture, double angle) {
  Picture source = picture;
  const auto right = static_cast<double>(picture.width - 1);
  const auto bottom = static_cast<double>(picture.height - 1);
  const double cosine = std::cos(angle);
  const double sine = std::sin(angle);
  for (std::int64_t y = 0; y < picture.height; ++y) {
    for (std::int64_t x = 0; x < picture.width; ++x) {
      const double dx = static_cast<double>(x) - right / 2;
      const double dy = static_cast<double>(y) - bottom / 2;
      const double from_x = std::clamp(right / 2 + cosine * dx - sine * dy, 0.0, right);
      const double from_y = std::clamp(bottom / 2 + sine * dx + cosine * dy, 0.0, bottom);
      const auto x0 = static_cast<std::int64_t>(from_x);
      const auto y0 = static_cast<std::int64_t>(from_y);
      const std::int64_t x1 = std::min(x0 + 1, picture.width - 1);
      const std::int64_t y1 = std::min(y0 + 1, picture.height - 1);
      const auto share_x = static_cast<float>(from_x - static_cast<double>(x0));
      const auto share_y = static_cast<float>(from_y - static_cast<double>(y0));
      const auto mix = [](float a, float b, float share) { return a + share * (b - a); };
      for (std::size_t channel = 0; channel < 3; ++channel) {
        picture.at(x, y)[channel] = mix(mix(source.at(x0, y0)[channel], source.at(x1, y0)[channel], share_x),
                                        mix(source.at(x0, y1)[channel], source.at(x1, y1)[channel], share_x), share_y);
      }
    }
  }
}

}  // namespace

std::vector<std::string> Augmentation::kind_names() { return {"flip", "vflip", "crop", "rotate", "color"}; }

Augmentation::Augmentation(const std::vector<std::string>& kinds, std::uint64_t seed, std::int64_t image) {
  if (kinds.empty()) return;
  // The standard fixes this engine's numbers, but not those of its distributions.
  std::mt19937_64 engine(seed + static_cast<std::uint64_t>(image));
  const auto draw = [&](double low, double high) {
    return low + (high - low) * std::ldexp(static_cast<double>(engine() >> 11U), -53);
  };
  const auto has = [&](std::string_view kind) { return std::ranges::find(kinds, kind) != kinds.end(); };
  mirrors_x_ = has("flip") && draw(0, 1) < 0.5;
  mirrors_y_ = has("vflip") && draw(0, 1) < 0.5;
  if (has("crop")) {
    const double area = draw(kLeastArea, 1);
    const double distortion = std::pow(kMostDistortion, draw(-1, 1));
    region_.x.length = std::min(1.0, std::sqrt(area * distortion));
    region_.y.length = std::min(1.0, std::sqrt(area / distortion));
    for (Extent* const extent : {&region_.x, &region_.y}) extent->start = draw(0, 1 - extent->length);
  }
  if (has("rotate")) angle_ = draw(-kMostAngle, kMostAngle);
  changes_colours_ = has("color");
  for (float* const factor : {&brightness_, &contrast_, &saturation_}) {
    *factor = static_cast<float>(draw(1 - kMostColourChange, 1 + kMostColourChange));
  }
}

void Augmentation::apply(Picture& picture) const {
  // Reversing all pixels mirrors both axes.
  if (mirrors_y_) std::ranges::reverse(picture.pixels);
  for (std::int64_t y = 0; mirrors_x_ != mirrors_y_ && y < picture.height; ++y) {
    std::reverse(&picture.at(0, y), &picture.at(0, y) + picture.width);
  }
  if (angle_ != 0) rotate_picture(picture, angle_);
  if (!changes_colours_) return;
  double total = 0;
  for (const Pixel& pixel : picture.pixels) total += grey_of(pixel);
  const auto middle = static_cast<float>(total / static_cast<double>(picture.pixels.size()));
  for (Pixel& pixel : picture.pixels) {
    const float grey = grey_of(pixel);
    for (float& value : pixel) {
      const float saturated = grey + saturation_ * (value - grey);
      value = std::clamp(brightness_ * (middle + contrast_ * (saturated - middle)), 0.0F, 255.0F);
    }
  }
}

}  // namespace dodiff::tools
