#include <algorithm>

#include "ops/table/op_table.hpp"

namespace dodiff::testing {
namespace {

// The operand with a matrix's axes, as [..., outer, inner].
Tensor inner_last(const Tensor& operand, bool swap) {
  if (operand.rank() == 1) return operand.reshaped({1, operand.shape()[0]});
  if (!swap) return operand;
  const auto swapped = [](Sizes index) {
    std::iter_swap(index.end() - 1, index.end() - 2);
    return index;
  };
  return tabulate(swapped(operand.shape()), [&](const Sizes& index) { return at(operand, swapped(index)); });
}

OpCase product_case(const Tensors& operands, const Sizes& batch, bool transpose_a = false, bool transpose_b = false) {
  const auto reference = [=](const Tensors& inputs) -> Tensors {
    const Tensor a = inner_last(inputs[0], transpose_a);
    const Tensor b = inner_last(inputs[1], !transpose_b);
    Sizes full = batch;
    Sizes shape = batch;
    for (std::size_t i = 0; i < 2; ++i) {
      full.push_back((i == 0 ? a : b).shape().end()[-2]);
      if (inputs[i].rank() > 1) shape.push_back(full.back());
    }
    const auto element = [&](const Sizes& index) {
      Sizes left = index;
      Sizes right = index;
      right.end()[-2] = index.back();
      double sum = 0;
      for (std::int64_t k = 0; k < a.shape().back(); ++k) {
        left.back() = right.back() = k;
        sum += at(a, left) * at(b, right);
      }
      return sum;
    };
    return {tabulate(full, element, inputs[0].dtype()).reshaped(shape)};
  };
  return {.op = "matmul",
          .inputs = operands,
          .attributes = {{"transpose_a", transpose_a}, {"transpose_b", transpose_b}},
          .reference = reference};
}

OpCases matmul_cases() {
  return {
      product_case({reals({7, 5}), reals({5, 19})}, {}),
      product_case({reals({4, 3}), reals({4, 2})}, {}, true, false),
      product_case({reals({3, 4}), reals({2, 4})}, {}, false, true),
      product_case({reals({4, 3}), reals({2, 4})}, {}, true, true),
      product_case({reals({5}), reals({5})}, {}, true, true),
      product_case({reals({4}), reals({4, 3})}, {}),
      product_case({reals({4, 3}), reals({4})}, {}, true, true),
      product_case({reals({4}), reals({2, 3, 4})}, {2}, true, true),
      product_case({reals({2, 3, 4}), reals({4})}, {2}),
      product_case({reals({2, 3, 4}), reals({4, 5})}, {2}),
      product_case({reals({2, 2, 4, 3}), reals({5, 4})}, {2, 2}, true, true),
      product_case({reals({3, 4}), reals({2, 4, 5})}, {2}),
      product_case({reals({4, 3}), reals({2, 5, 4})}, {2}, true, true),
      product_case({reals({2, 1, 3, 4}), reals({3, 4, 2})}, {2, 3}),
      product_case({reals({3, 0}), reals({0, 2})}, {}),
      product_case({reals({0, 3, 4}), reals({4, 2})}, {0}),
      product_case({integers({2, 3, 4}, -9, 9), integers({5, 4}, -9, 9)}, {2}, false, true),
      product_case({integers({3, 4}, -5, 5, int8), integers({4}, -5, 5, int8)}, {}),
      // Large enough to be shared among threads.
      product_case({reals({250, 67}), reals({67, 21})}, {}),
  };
}

const OpRows kRows("matmul", matmul_cases);

}  // namespace
}  // namespace dodiff::testing
