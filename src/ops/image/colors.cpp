#include <array>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/image.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/composite.hpp"

namespace dodiff {
namespace ops {
namespace {

// Three channels, without their axis.
using Color = std::array<Variable, 3>;
using Mixture = std::array<std::array<double, 3>, 3>;

constexpr Mixture kRgbToYiq{
    {{0.299, 0.587, 0.114}, {0.59590059, -0.27455667, -0.32134392}, {0.2115, -0.52273617, 0.31119955}}};
constexpr Mixture kRgbToYuv{
    {{0.299, 0.587, 0.114}, {-0.14714119, -0.28886916, 0.43601035}, {0.61497538, -0.51496512, -0.10001026}}};

constexpr Mixture inverted(const Mixture& m) {
  const auto cofactor = [&](std::size_t i, std::size_t j) {
    return m[(i + 1) % 3][(j + 1) % 3] * m[(i + 2) % 3][(j + 2) % 3] -
           m[(i + 1) % 3][(j + 2) % 3] * m[(i + 2) % 3][(j + 1) % 3];
  };
  const double determinant = m[0][0] * cofactor(0, 0) + m[0][1] * cofactor(0, 1) + m[0][2] * cofactor(0, 2);
  Mixture result{};
  for (std::size_t i = 0; i < 9; ++i) result[i / 3][i % 3] = cofactor(i % 3, i / 3) / determinant;
  return result;
}
constexpr Mixture kYiqToRgb = inverted(kRgbToYiq);
constexpr Mixture kYuvToRgb = inverted(kRgbToYuv);

Color color_of(const BuildContext& op) {
  const Variable& x = op.input(0);
  const auto axis = op.attribute<std::int64_t>("axis");
  if (provably_different(x.shape()[axis], 3)) fail("axis {} of {} must hold 3 channels", axis, x);
  return {select(x, axis, 0), select(x, axis, 1), select(x, axis, 2)};
}

Variable image_from(const BuildContext& op, const Color& color) {
  return stack({color.begin(), color.end()}, op.attribute<std::int64_t>("axis"));
}

template <const Mixture& kMixture>
Variable mix(const BuildContext& op) {
  const Color from = color_of(op);
  Color to;
  for (std::size_t i = 0; i < to.size(); ++i)
    to[i] = from[0] * kMixture[i][0] + from[1] * kMixture[i][1] + from[2] * kMixture[i][2];
  return image_from(op, to);
}

Color to_hsv(const Color& rgb) {
  const auto& [red, green, blue] = rgb;
  const Variable value = maximum(maximum(red, green), blue);
  const Variable range = value - minimum(minimum(red, green), blue);
  const Variable sixths = where(equal(red, value), (green - blue) / range,
                                where(equal(green, value), (blue - red) / range + 2, (red - green) / range + 4));
  return {where(equal(range, 0), 0, where(sixths < 0, sixths + 6, sixths) / 6), where(value <= 0, 0, range / value),
          value};
}

Color to_rgb(const Color& hsv) {
  const Variable sixths = (hsv[0] - floor(hsv[0])) * 6;
  const auto channel = [&](const Variable& level) { return (1 + hsv[1] * (clip(level, 0, 1) - 1)) * hsv[2]; };
  return {channel(abs(sixths - 3) - 1), channel(2 - abs(sixths - 2)), channel(2 - abs(sixths - 4))};
}

Variable decompose_adjust_hue(const BuildContext& op) {
  // Measured from the least channel, a colour has saturation 1 and so keeps its range, even if it is negative.
  const Color rgb = color_of(op);
  expect_broadcast_to("the turn", op.input(1), rgb[0]);
  const Variable least = minimum(minimum(rgb[0], rgb[1]), rgb[2]);
  const Color hsv = to_hsv(rgb);
  Color turned = to_rgb({hsv[0] + op.input(1), scalar_like(least, 1), hsv[2] - least});
  for (Variable& channel : turned) channel += least;
  return image_from(op, turned);
}

// Each channel's distance from the greatest is in proportion to the saturation, so the hue is not needed.
Variable decompose_adjust_saturation(const BuildContext& op) {
  Color rgb = color_of(op);
  expect_broadcast_to("the factor", op.input(1), rgb[0]);
  const Color hsv = to_hsv(rgb);
  const Variable factor = maximum(where(hsv[1] * op.input(1) > 1, 1 / hsv[1], op.input(1)), 0);
  for (Variable& channel : rgb) channel = hsv[2] - (hsv[2] - channel) * factor;
  return image_from(op, rgb);
}

Variable decompose_adjust_contrast(const BuildContext& op) {
  const Variable& x = op.input(0);
  expect_rank("the image", x, 3);
  expect_broadcast_to("the factor", op.input(1), x);
  Sizes axes{-3, -2, -1};
  if (std::erase(axes, normalize_axis(op.attribute<std::int64_t>("axis"), x.rank()) - x.rank()) == 0) {
    fail("the channels of {} must be one of its last three axes", x);
  }
  const Variable middle = mean(x, axes, true);
  return (x - middle) * op.input(1) + middle;
}

void add_color_op(OpDefs& all, const OpNames& names, Arity inputs, Variable (*decompose)(const BuildContext&)) {
  add_composite(all, names, {.inputs = inputs, .attributes = {{"axis", -1}}, .takes = Takes::reals}, decompose);
}

}  // namespace

void add_color_ops(OpDefs& all) {
  add_color_op(
      all, {"rgb_to_hsv", "Red, green and blue to hue, saturation and value.", "", "RGBToHSV", {"SDImage.rgbToHsv"}}, 1,
      [](const BuildContext& op) { return image_from(op, to_hsv(color_of(op))); });
  add_color_op(
      all, {"hsv_to_rgb", "Hue, saturation and value to red, green and blue.", "", "HSVToRGB", {"SDImage.hsvToRgb"}}, 1,
      [](const BuildContext& op) { return image_from(op, to_rgb(color_of(op))); });
  add_color_op(all, {"rgb_to_yiq", "Red, green and blue to YIQ.", "", "", {"SDImage.rgbToYiq"}}, 1, mix<kRgbToYiq>);
  add_color_op(all, {"yiq_to_rgb", "YIQ to red, green and blue.", "", "", {"SDImage.yiqToRgb"}}, 1, mix<kYiqToRgb>);
  add_color_op(all, {"rgb_to_yuv", "Red, green and blue to YUV.", "", "", {"SDImage.rgbToYuv"}}, 1, mix<kRgbToYuv>);
  add_color_op(all, {"yuv_to_rgb", "YUV to red, green and blue.", "", "", {"SDImage.yuvToRgb"}}, 1, mix<kYuvToRgb>);
  add_color_op(all,
               {"adjust_hue",
                "Turns the hue of RGB colours by the second input, in whole turns.",
                "",
                "AdjustHue",
                {"SDImage.adjustHue"}},
               2, decompose_adjust_hue);
  add_color_op(all,
               {"adjust_saturation",
                "Multiplies the saturation of RGB colours by the second input.",
                "",
                "AdjustSaturation",
                {"SDImage.adjustSaturation"}},
               2, decompose_adjust_saturation);
  add_color_op(all,
               {"adjust_contrast",
                "Multiplies the distances from each channel's mean by the second input.",
                "",
                "AdjustContrastv2",
                {"SDImage.adjustContrast"}},
               2, decompose_adjust_contrast);
}

}  // namespace ops

Variable rgb_to_hsv(const Input& x, Integer axis) { return apply_op("rgb_to_hsv", {x}, {{"axis", axis}}); }
Variable hsv_to_rgb(const Input& x, Integer axis) { return apply_op("hsv_to_rgb", {x}, {{"axis", axis}}); }
Variable rgb_to_yiq(const Input& x, Integer axis) { return apply_op("rgb_to_yiq", {x}, {{"axis", axis}}); }
Variable yiq_to_rgb(const Input& x, Integer axis) { return apply_op("yiq_to_rgb", {x}, {{"axis", axis}}); }
Variable rgb_to_yuv(const Input& x, Integer axis) { return apply_op("rgb_to_yuv", {x}, {{"axis", axis}}); }
Variable yuv_to_rgb(const Input& x, Integer axis) { return apply_op("yuv_to_rgb", {x}, {{"axis", axis}}); }

Variable adjust_hue(const Input& x, const Operand& delta, Integer axis) {
  return ops::apply_operands("adjust_hue", {x, delta}, {{"axis", axis}});
}
Variable adjust_saturation(const Input& x, const Operand& factor, Integer axis) {
  return ops::apply_operands("adjust_saturation", {x, factor}, {{"axis", axis}});
}
Variable adjust_contrast(const Input& x, const Operand& factor, Integer axis) {
  return ops::apply_operands("adjust_contrast", {x, factor}, {{"axis", axis}});
}

}  // namespace dodiff
