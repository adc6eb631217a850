#include "images/picture.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace dodiff::tools {
namespace {

// The decoder's own reduction is crude, so it leaves at least this factor to the filter.
constexpr double kFilteredReduction = 2;

// A triangle filter along one axis. It widens with the reduction, so that every source pixel counts.
class Filter {
 public:
  // It makes `count` pixels of an extent of the `available` ones. The last of a reduced image may be a fraction.
  Filter(Extent extent, double available, std::size_t count) {
    const double step = extent.length / static_cast<double>(count);
    const double radius = std::max(step, 1.0);
    const auto nearest_edge = [&](double place) { return std::clamp(std::round(place), 0.0, std::ceil(available)); };
    taps.reserve(count);
    for (std::size_t index = 0; index < count; ++index) {
      const double centre = extent.start + (static_cast<double>(index) + 0.5) * step;
      const auto weight_of = [&](std::size_t source) {
        const auto left = static_cast<double>(source);
        const double width = std::min(1.0, available - left);
        return width * std::max(0.0, 1 - std::abs(left + width / 2 - centre) / radius);
      };
      const Taps own{.first = static_cast<std::size_t>(nearest_edge(centre - radius)),
                     .end = static_cast<std::size_t>(nearest_edge(centre + radius)),
                     .offset = weights.size()};
      double total = 0;
      for (std::size_t source = own.first; source < own.end; ++source) total += weight_of(source);
      for (std::size_t source = own.first; source < own.end; ++source) {
        weights.push_back(static_cast<float>(weight_of(source) / total));
      }
      taps.push_back(own);
    }
  }

  // The source pixels of one result, and where their weights start.
  struct Taps {
    std::size_t first;
    std::size_t end;
    std::size_t offset;
  };
  std::vector<Taps> taps;
  std::vector<float> weights;
};

// Colours that have been multiplied by their opacity, and last the share of the background that shows through.
using Blend = std::array<float, 4>;

template <int Channels, bool IsWide>
void read_blends(const std::uint8_t* row, std::size_t first, std::size_t end, Blend* blends) {
  for (std::size_t x = first; x < end; ++x) {
    const auto sample = [&](std::size_t channel) {
      const std::size_t at = x * Channels + channel;
      return IsWide ? static_cast<float>(row[2 * at] * 256 + row[2 * at + 1]) / 257 : static_cast<float>(row[at]);
    };
    const float opacity = Channels % 2 == 0 ? sample(Channels - 1) / 255 : 1;
    const auto colour = [&](std::size_t channel) { return sample(Channels < 3 ? 0 : channel) * opacity; };
    blends[x] = {colour(0), colour(1), colour(2), 1 - opacity};
  }
}

void add_weighted(Blend& sum, const Blend& blend, float weight) {
  for (std::size_t channel = 0; channel < sum.size(); ++channel) sum[channel] += weight * blend[channel];
}

// Reads every row, so that damage anywhere in the file is found.
std::vector<Blend> filter_rows(Decoder& image, const RowFormat& format, const Filter& across, const Filter& down) {
  constexpr std::array kReaders{read_blends<1, false>, read_blends<2, false>, read_blends<3, false>,
                                read_blends<4, false>, read_blends<1, true>,  read_blends<2, true>,
                                read_blends<3, true>,  read_blends<4, true>};
  const auto read = kReaders.at(format.channels - 1 + (format.is_wide ? 4 : 0));
  const std::size_t width = across.taps.size();
  const std::size_t height = down.taps.size();
  std::vector<Blend> result(width * height);
  std::vector<Blend> source(across.taps.back().end);
  std::vector<Blend> narrowed(width);
  std::size_t unfinished = 0;
  for (std::size_t y = 0; std::cmp_less(y, format.height); ++y) {
    const std::uint8_t* const row = image.next_row();
    while (unfinished < height && down.taps[unfinished].end <= y) ++unfinished;
    if (unfinished == height || y < down.taps[unfinished].first) continue;
    read(row, across.taps.front().first, source.size(), source.data());
    for (std::size_t x = 0; x < width; ++x) {
      const auto [first, end, offset] = across.taps[x];
      Blend sum{};
      for (std::size_t at = first; at < end; ++at) add_weighted(sum, source[at], across.weights[offset + at - first]);
      narrowed[x] = sum;
    }
    for (std::size_t target = unfinished; target < height && down.taps[target].first <= y; ++target) {
      const float weight = down.weights[down.taps[target].offset + y - down.taps[target].first];
      for (std::size_t x = 0; x < width; ++x) add_weighted(result[target * width + x], Blend(narrowed[x]), weight);
    }
  }
  image.finish();
  return result;
}

// How one axis of the upright image reaches the picture.
struct AxisMap {
  // The whole pixels that `shares` covers, of `size`.
  AxisMap(Extent shares, std::int64_t size, std::int64_t picture_size, bool runs_backwards)
      : whole(static_cast<double>(size)), count(picture_size), is_reversed(runs_backwards) {
    source.length = std::clamp(std::round(shares.length * whole), 1.0, whole);
    source.start = std::min(std::round(shares.start * whole), whole - source.length);
  }

  double reduction() const { return source.length / static_cast<double>(count); }
  // Keeps the middle of the source, so that it has this reduction.
  void crop(double factor) {
    const double length = std::clamp(std::round(factor * static_cast<double>(count)), 1.0, source.length);
    source = {.start = source.start + std::floor((source.length - length) / 2), .length = length};
  }
  // Fills only the middle of the picture, so that it has this reduction.
  void pad(double factor) {
    const auto filled = std::clamp<std::int64_t>(std::llround(source.length / factor), 1, count);
    margin = (count - filled) / 2;
    count = filled;
  }

  // The filter in the direction in which the axis is stored.
  Filter filter(int factor) const {
    const double start = is_reversed ? whole - source.start - source.length : source.start;
    return {
        {.start = start / factor, .length = source.length / factor}, whole / factor, static_cast<std::size_t>(count)};
  }
  std::int64_t stored_index(std::int64_t index) const { return is_reversed ? count - 1 - index : index; }

  double whole;
  Extent source;
  std::int64_t count;
  std::int64_t margin = 0;
  bool is_reversed;
};

}  // namespace

Picture read_picture(Decoder& image, const Preprocessing& form, const Region& region) {
  const int code = image.orientation;
  const bool is_transposed = code >= 5;
  AxisMap across(region.x, is_transposed ? image.height : image.width, form.width,
                 code == 2 || code == 3 || code == 6 || code == 7);
  AxisMap down(region.y, is_transposed ? image.width : image.height, form.height,
               code == 3 || code == 4 || code == 7 || code == 8);
  const auto [least, most] = std::minmax({across.reduction(), down.reduction()});
  for (AxisMap* const axis : {&across, &down}) {
    if (form.resize == "crop") axis->crop(least);
    if (form.resize == "pad") axis->pad(most);
  }

  const RowFormat format = image.start(std::min(across.reduction(), down.reduction()) / kFilteredReduction);
  const std::vector<Blend> blends = filter_rows(image, format, (is_transposed ? down : across).filter(format.reduction),
                                                (is_transposed ? across : down).filter(format.reduction));

  Pixel background{};
  std::ranges::transform(form.background, background.begin(), [](double value) { return static_cast<float>(value); });
  Picture picture{form.width, form.height, std::vector(static_cast<std::size_t>(form.width * form.height), background)};
  for (std::int64_t y = 0; y < down.count; ++y) {
    for (std::int64_t x = 0; x < across.count; ++x) {
      const std::int64_t stored = is_transposed ? across.stored_index(x) * down.count + down.stored_index(y)
                                                : down.stored_index(y) * across.count + across.stored_index(x);
      const Blend& blend = blends[static_cast<std::size_t>(stored)];
      Pixel& pixel = picture.at(across.margin + x, down.margin + y);
      for (std::size_t channel = 0; channel < pixel.size(); ++channel) {
        pixel[channel] = std::min(blend[channel] + blend[3] * background[channel], 255.0F);
      }
    }
  }
  return picture;
}

}  // namespace dodiff::tools
