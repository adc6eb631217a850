#include <algorithm>
#include <array>

#include "ops/table/op_table.hpp"

namespace dodiff::testing {
namespace {

// Shapes are channels-first here, and every list is spelled out.
struct Geometry {
  Sizes input;
  Sizes weights;
  Sizes output;
  Sizes strides;
  Sizes dilations;
  Sizes pads;
  std::int64_t groups = 1;
  bool channels_last = false;
  // Whether the ops are left to work out those pads.
  bool same = false;

  Sizes laid_out(Sizes image) const {
    if (channels_last) std::rotate(image.begin() + 1, image.begin() + 2, image.end());
    return image;
  }
  std::array<Sizes, 3> shapes() const { return {laid_out(input), weights, laid_out(output)}; }
};

enum Role : std::uint8_t { kInput, kWeights, kOutput };

// The tensor of one role, given those of the others.
Tensor plain_convolution(const Geometry& geometry, Role wanted, Role first, Role second, const Tensors& given) {
  const Sizes shape = geometry.shapes()[wanted];
  const Tensor result = Tensor::zeros(float64, shape);
  const Sizes patch(geometry.weights.begin() + 1, geometry.weights.end());
  for_each_index(geometry.output, [&](const Sizes& output) {
    for_each_index(patch, [&](const Sizes& term) {
      Sizes input{output[0], (output[1] / (geometry.output[1] / geometry.groups) * patch[0]) + term[0]};
      for (std::size_t i = 0; i + 1 < term.size(); ++i) {
        input.push_back((output[i + 2] * geometry.strides[i]) + (term[i + 1] * geometry.dilations[i]) -
                        geometry.pads[i]);
        if (input.back() < 0 || input.back() >= geometry.input[i + 2]) return;
      }
      std::array indices{geometry.laid_out(input), term, geometry.laid_out(output)};
      indices[kWeights].insert(indices[kWeights].begin(), output[1]);
      std::int64_t offset = 0;
      for (std::size_t i = 0; i < shape.size(); ++i) offset = (offset * shape[i]) + indices[wanted][i];
      result.data<double>()[offset] += at(given[0], indices[first]) * at(given[1], indices[second]);
    });
  });
  return result;
}

OpCase convolution_case(const Geometry& geometry, const std::string& op, Role first, Role second,
                        Attributes attributes) {
  attributes.insert({{"strides", geometry.strides},
                     {"dilations", geometry.dilations},
                     {"groups", geometry.groups},
                     {"channels_last", geometry.channels_last}});
  attributes.insert(geometry.same ? Attributes::value_type{"same", true}
                                  : Attributes::value_type{"pads", geometry.pads});
  const auto wanted = static_cast<Role>(kInput + kWeights + kOutput - first - second);
  return {.op = op,
          .inputs = {reals(geometry.shapes()[first]), reals(geometry.shapes()[second])},
          .attributes = attributes,
          .reference = [=](const Tensors& inputs) -> Tensors {
            return {plain_convolution(geometry, wanted, first, second, inputs)};
          }};
}

OpCases convolution_cases() {
  const std::vector<Geometry> geometries{
      {{2, 2, 8}, {3, 2, 2}, {2, 3, 2}, {3}, {2}, {0, 0}},
      {{2, 2, 4, 3}, {3, 2, 3, 2}, {2, 3, 4, 3}, {1, 1}, {1, 1}, {1, 0, 1, 1}, 1, true},
      {{1, 4, 5, 4}, {6, 2, 2, 3}, {1, 6, 3, 2}, {2, 1}, {1, 2}, {1, 2, 0, 0}, 2},
      {{2, 3, 4, 5}, {3, 1, 3, 3}, {2, 3, 2, 3}, {2, 2}, {1, 1}, {0, 1, 1, 1}, 3, true, true},
      {{1, 2, 3, 3, 4}, {2, 2, 2, 1, 3}, {1, 2, 3, 2, 2}, {1, 2, 1}, {1, 1, 1}, {1, 0, 0, 0, 0, 0}, 1, true},
      {{0, 2, 4}, {3, 2, 2}, {0, 3, 3}, {1}, {1}, {0, 0}},
      {{2, 0, 4}, {3, 0, 2}, {2, 3, 3}, {1}, {1}, {0, 0}, 1, true},
  };
  const auto spatial = [](const Sizes& shape) { return Sizes(shape.begin() + 2, shape.end()); };
  OpCases cases;
  for (const Geometry& geometry : geometries) {
    cases.push_back(convolution_case(geometry, "conv", kInput, kWeights, {}));
    cases.push_back(
        convolution_case(geometry, "conv_transpose", kOutput, kWeights, {{"shape", spatial(geometry.input)}}));
    cases.push_back(
        convolution_case(geometry, "conv_weight_bp", kInput, kOutput, {{"kernel", spatial(geometry.weights)}}));
  }
  cases.push_back(convolution_case(geometries[0], "conv_transpose", kOutput, kWeights, {{"output_padding", 2}}));
  cases.push_back(convolution_case({{1, 2, 6}, {3, 2, 3}, {1, 3, 3}, {2}, {1}, {0, 1}, 1, false, true},
                                   "conv_transpose", kOutput, kWeights, {}));
  // An output padding may reach the stride where the dilation is larger.
  cases.push_back(convolution_case({{1, 2, 5}, {2, 2, 2}, {1, 2, 2}, {1}, {2}, {0, 0}}, "conv_transpose", kOutput,
                                   kWeights, {{"output_padding", 1}}));
  cases.push_back(convolution_case({{2, 2, 7, 4}, {2, 1, 2, 2}, {2, 2, 2, 2}, {2, 2}, {3, 1}, {1, 0, 0, 1}, 2, true},
                                   "conv_transpose", kOutput, kWeights, {{"output_padding", Sizes{2, 1}}}));
  // Large enough to be shared among threads.
  cases.push_back(convolution_case({{2, 2, 33, 32}, {2, 2, 3, 3}, {2, 2, 33, 32}, {1, 1}, {1, 1}, {1, 1, 1, 1}}, "conv",
                                   kInput, kWeights, {}));
  return cases;
}

const OpRows kRows("convolution", convolution_cases);

}  // namespace
}  // namespace dodiff::testing
