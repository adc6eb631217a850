#include <algorithm>
#include <cmath>

#include "ops/table/op_table.hpp"

namespace dodiff::testing {
namespace {

Tensor bytes(DType dtype, const Sizes& shape) {
  return dtype == int8 ? integers(shape, -128, 128, int8) : integers(shape, 0, 256, uint8);
}

// Codes [rows, bytes], scales and perhaps zero points.
OpCase dequantize_case(const Tensors& inputs, std::int64_t bits, const Sizes& block, std::int64_t columns) {
  const auto reference = [=](const Tensors& given) -> Tensors {
    const bool is_signed = given[0].dtype() == int8;
    const int levels = 1 << bits;
    const auto element = [&](const Sizes& index) {
      const int byte = static_cast<int>(at(given[0], {index[0], index[1] * bits / 8})) + 256;
      int code = (byte >> (index[1] * bits % 8)) % levels;
      if (is_signed && code >= levels / 2) code -= levels;
      const Sizes place{index[0] / block[0], index[1] / block[1]};
      const double middle = is_signed ? 0 : levels / 2.0;
      return (code - (given.size() > 2 ? at(given[2], place) : middle)) * at(given[1], place);
    };
    return {tabulate({given[0].shape()[0], columns}, element)};
  };
  return {.op = "dequantize",
          .inputs = inputs,
          .attributes = {{"bits", bits}, {"block_rows", block[0]}, {"block_size", block[1]}, {"columns", columns}},
          .reference = reference};
}

// The elements keep clear of ties: each block has 127 / 64, and the others lie near multiples of 1 / 64.
OpCase rounding_case(const Sizes& shape, std::int64_t block) {
  const Tensor levels = integers(shape, -126, 127);
  const auto level = [=](const Sizes& index) { return index.back() % block == 0 ? 127 : at(levels, index); };
  const auto near = [=](const Sizes& index) {
    return (level(index) + (index.back() % block % 2 == 0 ? 0 : 0.125)) / 64;
  };
  // Its gradient is the identity, which differences of its values do not show.
  return {.op = "round_to_int8",
          .inputs = {tabulate(shape, near)},
          .attributes = {{"block_size", block}},
          .reference = gives({tabulate(shape, [=](const Sizes& index) { return level(index) / 64; })}),
          .order = 0};
}

OpCase integer_case(DType a, const Sizes& shape, DType b, std::int64_t columns, const Sizes& zeros) {
  const auto reference = [=](const Tensors& given) -> Tensors {
    Sizes result = shape;
    result.back() = columns;
    const auto element = [&](const Sizes& index) {
      double sum = 0;
      Sizes left = index;
      for (left.back() = 0; left.back() < shape.back(); ++left.back()) {
        sum +=
            (at(given[0], left) - at(given[2], {})) * (at(given[1], {left.back(), index.back()}) - at(given[3], index));
      }
      return sum;
    };
    return {tabulate(result, element, int32)};
  };
  return {.op = "integer_matmul",
          .inputs = {bytes(a, shape), bytes(b, {shape.back(), columns}), bytes(a, {}), bytes(b, zeros)},
          .reference = reference};
}

OpCases quantization_cases() {
  const auto scales = [](const Sizes& shape) { return reals(shape, 0.01, 0.03); };
  return {
      dequantize_case({bytes(uint8, {3, 4}), scales({3, 2})}, 4, {1, 4}, 7),
      dequantize_case({bytes(int8, {3, 2}), scales({2, 4}), integers({2, 4}, -8, 8, int8)}, 4, {2, 1}, 4),
      dequantize_case({bytes(uint8, {2, 5}), scales({2, 2}), reals({2, 2}, 1, 2)}, 8, {1, 3}, 5),
      dequantize_case({bytes(int8, {2, 3}), scales({1, 1})}, 8, {2, 3}, 3),
      dequantize_case({bytes(uint8, {18, 150}), scales({18, 10}), integers({18, 10}, 0, 16, uint8)}, 4, {1, 32}, 299),
      rounding_case({2, 5}, 3),
      rounding_case({3, 37}, 16),
      integer_case(uint8, {2, 3}, int8, 4, {}),
      integer_case(int8, {5}, uint8, 3, {3}),
      integer_case(uint8, {2, 4, 7}, uint8, 70, {70}),
  };
}

const OpRows kRows("quantization", quantization_cases);

}  // namespace
}  // namespace dodiff::testing
