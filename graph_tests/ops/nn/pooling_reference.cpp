#include "ops/nn/pooling_reference.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "ops/table/op_table.hpp"

namespace dodiff::testing {
namespace {

struct Slide {
  std::int64_t stride;
  std::int64_t dilation;
  std::int64_t before;
  std::int64_t after;
  std::int64_t outputs = 0;
};

std::size_t first_spatial(const PoolReference& pool) { return pool.channels_last ? 1 : 2; }

std::vector<Slide> slides_of(const PoolReference& pool, const Sizes& image) {
  const auto entry = [](const Sizes& list, std::size_t i, std::int64_t otherwise) {
    return list.empty() ? otherwise : list[i];
  };
  std::vector<Slide> slides;
  for (std::size_t i = 0; i < pool.kernel.size(); ++i) {
    Slide slide{.stride = entry(pool.strides, i, 1),
                .dilation = entry(pool.dilations, i, 1),
                .before = entry(pool.pads, i, 0),
                .after = entry(pool.pads, i + pool.kernel.size(), 0)};
    const std::int64_t size = image[first_spatial(pool) + i];
    const std::int64_t span = (pool.kernel[i] - 1) * slide.dilation + 1;
    if (pool.same) {
      while (slide.outputs * slide.stride < size) ++slide.outputs;
      const std::int64_t pads = std::max<std::int64_t>(0, (slide.outputs - 1) * slide.stride + span - size);
      slide.before = pads / 2;
      slide.after = pads - slide.before;
    } else {
      const std::int64_t padded = slide.before + size + slide.after;
      while (slide.outputs * slide.stride + span <= padded) ++slide.outputs;
      const std::int64_t next = slide.outputs * slide.stride;
      if (pool.ceil && next - slide.stride + span < padded && next < slide.before + size) ++slide.outputs;
    }
    slides.push_back(slide);
  }
  return slides;
}

struct Window {
  std::size_t output = 0;
  // Of the cells in the input: their flat positions there, and their taps.
  std::vector<std::size_t> cells{};
  std::vector<std::size_t> taps{};
  double divisor = 0;
};

void for_each_window(const PoolReference& pool, const Sizes& image, const std::function<void(const Window&)>& visit) {
  const std::vector<Slide> slides = slides_of(pool, image);
  std::vector<Sizes> taps;
  for_each_index(pool.kernel, [&](const Sizes& tap) { taps.push_back(tap); });
  const std::size_t first = first_spatial(pool);
  Window window;
  for_each_index(pool.pooled_shape(image), [&](const Sizes& index) {
    for (std::size_t tap = 0; tap < taps.size(); ++tap) {
      std::int64_t flat = 0;
      bool inside = true;
      bool overhangs = false;
      for (std::size_t axis = 0; axis < image.size(); ++axis) {
        std::int64_t position = index[axis];
        if (axis >= first && axis - first < slides.size()) {
          const Slide& slide = slides[axis - first];
          position = position * slide.stride + taps[tap][axis - first] * slide.dilation - slide.before;
          inside = inside && position >= 0 && position < image[axis];
          overhangs = overhangs || position >= image[axis] + slide.after;
        }
        flat = flat * image[axis] + position;
      }
      if (pool.count_pads ? !overhangs : inside) ++window.divisor;
      if (!inside) continue;
      window.cells.push_back(static_cast<std::size_t>(flat));
      window.taps.push_back(tap);
    }
    visit(window);
    window = {.output = window.output + 1};
  });
}

double reduce(const PoolReference& pool, const Window& window, std::span<const double> x) {
  double greatest = -std::numeric_limits<double>::infinity();
  double sum = 0;
  double powers = 0;
  for (const std::size_t cell : window.cells) {
    if (x[cell] > greatest || std::isnan(x[cell])) greatest = x[cell];
    sum += x[cell];
    powers += std::pow(std::abs(x[cell]), pool.p);
  }
  if (pool.type == "max") return greatest;
  return pool.type == "avg" ? sum / window.divisor : std::pow(powers, 1 / pool.p);
}

Sizes windows_shape(const PoolReference& pool, const Sizes& image) {
  Sizes shape = pool.pooled_shape(image);
  shape.insert(shape.begin() + 1, Shape(pool.kernel).element_count().size());
  return shape;
}

// Calls `visit` with each cell's flat position in the image and among the extracted windows.
void for_each_cell(const PoolReference& pool, const Sizes& image,
                   const std::function<void(std::size_t, std::size_t)>& visit) {
  const auto taps = static_cast<std::size_t>(Shape(pool.kernel).element_count().size());
  const auto outputs = static_cast<std::size_t>(Shape(pool.pooled_shape(image)).element_count().size() / image[0]);
  for_each_window(pool, image, [&](const Window& window) {
    for (std::size_t i = 0; i < window.cells.size(); ++i) {
      visit(window.cells[i], (window.output / outputs * taps + window.taps[i]) * outputs + window.output % outputs);
    }
  });
}

}  // namespace

Attributes PoolReference::geometry() const {
  Attributes result{{"kernel", kernel}, {"same", same}, {"ceil", ceil}, {"channels_last", channels_last}};
  if (!strides.empty()) result.emplace("strides", strides);
  if (!dilations.empty()) result.emplace("dilations", dilations);
  if (!pads.empty()) result.emplace("pads", pads);
  return result;
}

Attributes PoolReference::attributes() const {
  Attributes result = geometry();
  result.insert({{"type", type}, {"count_pads", count_pads}, {"p", p}});
  return result;
}

Sizes PoolReference::pooled_shape(const Sizes& image) const {
  Sizes shape = image;
  std::size_t axis = first_spatial(*this);
  for (const Slide& slide : slides_of(*this, image)) shape[axis++] = slide.outputs;
  return shape;
}

Tensor PoolReference::forward(const Tensor& x) const {
  const std::vector<double> input = x.to_vector<double>();
  std::vector<double> y;
  for_each_window(*this, x.shape(), [&](const Window& window) { y.push_back(reduce(*this, window, input)); });
  return {pooled_shape(x.shape()), y};
}

Tensor PoolReference::backward(const Tensor& x, const Tensor& gradient) const {
  const std::vector<double> input = x.to_vector<double>();
  const std::vector<double> incoming = gradient.to_vector<double>();
  std::vector<double> result(input.size());
  for_each_window(*this, x.shape(), [&](const Window& window) {
    const double y = reduce(*this, window, input);
    const double share = incoming[window.output];
    for (const std::size_t cell : window.cells) {
      if (type == "avg") {
        result[cell] += share / window.divisor;
      } else if (type == "pnorm") {
        if (input[cell] != 0)
          result[cell] += share * std::copysign(std::pow(std::abs(input[cell]) / y, p - 1), input[cell]);
      } else if (input[cell] == y || std::isnan(input[cell])) {
        result[cell] += share;
        break;
      }
    }
  });
  return {x.shape(), result};
}

Tensor PoolReference::select(const Tensor& x, const Tensor& values) const {
  const std::vector<double> input = x.to_vector<double>();
  const std::vector<double> choices = values.to_vector<double>();
  std::vector<double> result;
  for_each_window(*this, x.shape(), [&](const Window& window) {
    const double y = reduce(*this, window, input);
    const auto winner = std::ranges::find_if(
        window.cells, [&](std::size_t cell) { return input[cell] == y || std::isnan(input[cell]); });
    result.push_back(winner == window.cells.end() ? 0 : choices[*winner]);
  });
  return {pooled_shape(x.shape()), result};
}

Tensor PoolReference::extract(const Tensor& x) const {
  const std::vector<double> input = x.to_vector<double>();
  Tensor windows = Tensor::zeros(float64, windows_shape(*this, x.shape()));
  for_each_cell(*this, x.shape(),
                [&](std::size_t cell, std::size_t place) { windows.data<double>()[place] = input[cell]; });
  return windows;
}

Tensor PoolReference::fold(const Tensor& windows, const Sizes& image) const {
  const std::vector<double> cells = windows.to_vector<double>();
  Tensor result = Tensor::zeros(float64, image);
  for_each_cell(*this, image,
                [&](std::size_t cell, std::size_t place) { result.data<double>()[cell] += cells[place]; });
  return result;
}

}  // namespace dodiff::testing
