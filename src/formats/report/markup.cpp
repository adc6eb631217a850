#include "formats/report/markup.hpp"

#include <algorithm>
#include <cmath>

#include "base/message.hpp"
#include "formats/report/figures.hpp"

namespace dodiff::report {
namespace {

// The plot's edges, in a picture of 480 by 300.
constexpr double kLeft = 60;
constexpr double kRight = 465;
constexpr double kTop = 15;
constexpr double kBottom = 255;
constexpr std::size_t kMostPoints = 2000;

struct Axis {
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  bool is_logarithmic = false;

  void include(double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  void widen_if_flat() {
    if (high - low > 1e-4 * std::abs(high)) return;
    const double margin = high == 0 ? 1 : std::abs(high) / 2;
    low -= margin;
    high += margin;
  }
  // From 0 to 1, with a margin.
  double place(double value) const {
    return 0.02 + 0.96 * (is_logarithmic ? (std::log(value) - std::log(low)) / (std::log(high) - std::log(low))
                                         : (value - low) / (high - low));
  }
  // About five round numbers, at least `least_step` apart.
  std::vector<double> ticks(double least_step) const {
    const double first = is_logarithmic ? std::log10(low) : low;
    const double last = is_logarithmic ? std::log10(high) : high;
    const double rough = std::max((last - first) / 6, is_logarithmic ? 1 : least_step);
    const double decade = std::pow(10, std::floor(std::log10(rough)));
    const double step = decade * (rough <= decade ? 1 : rough <= 2 * decade ? 2 : rough <= 5 * decade ? 5 : 10);
    std::vector<double> values;
    for (int index = 0; index < 8; ++index) {
      const double tick = (std::ceil(first / step) + index) * step;
      if (tick <= last) values.push_back(is_logarithmic ? std::pow(10, tick) : tick);
    }
    return values;
  }
};

Series drawable(const Series& all) {
  Series kept{.name = all.name};
  const std::size_t stride = 1 + all.xs.size() / kMostPoints;
  for (std::size_t at = 0; at < all.xs.size(); ++at) {
    if ((at % stride != 0 && at + 1 < all.xs.size()) || !std::isfinite(all.xs[at] + all.ys[at])) continue;
    kept.xs.push_back(all.xs[at]);
    kept.ys.push_back(all.ys[at]);
  }
  return kept;
}

}  // namespace

std::string escaped(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    if (std::string_view("&<>\"'").find(letter) == std::string_view::npos) {
      result += letter;
    } else {
      result += message("&#{};", static_cast<int>(letter));
    }
  }
  return result;
}

std::string table(const std::vector<std::vector<std::string>>& rows, std::size_t text_columns) {
  std::string html = "<div class=\"scroll\"><table>\n";
  for (const std::vector<std::string>& row : rows) {
    html += "<tr>";
    for (std::size_t column = 0; column < row.size(); ++column) {
      html += message("<{0}{1}>{2}</{0}>", &row == rows.data() ? "th" : "td",
                      column < text_columns ? " class=\"text\"" : "", escaped(row[column]));
    }
    html += "</tr>\n";
  }
  return html + "</table></div>\n";
}

std::string figure_of(const Chart& chart) {
  std::vector<Series> all;
  Axis x;
  Axis y;
  for (const Series& given : chart.series) {
    const Series& series = all.emplace_back(drawable(given));
    for (const double value : series.xs) x.include(value);
    for (const double value : series.ys) y.include(value);
  }
  if (x.low > x.high) return {};
  if (chart.is_scatter) y.include(0);
  y.is_logarithmic = y.low > 0 && y.high > 100 * y.low;
  x.widen_if_flat();
  y.widen_if_flat();
  const auto across = [&](double value) { return fixed(std::lerp(kLeft, kRight, x.place(value)), 1); };
  const auto down = [&](double value) { return fixed(std::lerp(kBottom, kTop, y.place(value)), 1); };

  std::string svg;
  for (const double tick : y.ticks(0)) {
    svg += message(
        R"(<path class="{4}" d="M{0} {1}H{2}"/><text x="{0}" y="{1}" dx="-6" dy="4" text-anchor="end">{3}</text>)",
        kLeft, down(tick), kRight, figure(tick), tick == 0 && chart.is_scatter ? "zero" : "grid");
  }
  for (const double tick : x.ticks(chart.is_scatter ? 0 : 1)) {
    svg +=
        message(R"(<path class="grid" d="M{0} {1}V{2}"/><text x="{0}" y="{2}" dy="16" text-anchor="middle">{3}</text>)",
                across(tick), kTop, kBottom, figure(tick, 6));
  }
  svg += message(R"(<text x="{}" y="292" text-anchor="middle">{}</text>)", (kLeft + kRight) / 2, escaped(chart.x_name));
  std::string legend;
  for (std::size_t index = 0; index < all.size(); ++index) {
    const Series& series = all[index];
    if (series.xs.empty()) continue;
    // A segment of no length is drawn as a dot.
    const bool has_dots = chart.is_scatter || series.xs.size() == 1;
    std::string path;
    for (std::size_t at = 0; at < series.xs.size(); ++at) {
      path += message("{}{} {}{}", has_dots || at == 0 ? "M" : "L", across(series.xs[at]), down(series.ys[at]),
                      has_dots ? "h0" : "");
    }
    svg += message("\n<path class=\"{} series{}\" d=\"{}\"/>", has_dots ? "dots" : "curve", index, path);
    if (!series.name.empty()) legend += message(R"( <span class="series{}">● {}</span>)", index, escaped(series.name));
  }
  return message(
      "<figure><figcaption>{0}{1}</figcaption><svg viewBox=\"0 0 480 300\" role=\"img\" "
      "aria-label=\"{0}\">{2}</svg></figure>\n",
      escaped(chart.title), legend, svg);
}

}  // namespace dodiff::report
