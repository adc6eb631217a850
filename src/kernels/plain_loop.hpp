#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include "kernels/elementwise.hpp"

// Making a Loop from a function of single elements.
namespace dodiff::kernels {

template <class T>
struct PlainRow {
  PlainRow(const LoopOperand& operand, std::int64_t row)
      : data(static_cast<T*>(operand.data) + (row * operand.row_stride)), step(operand.repeated ? 0 : 1) {}
  T* data;
  std::int64_t step;
};

template <class Function, class Result, class... Inputs>
void plain_loop(const LoopOperand* operands, std::int64_t rows, std::int64_t columns,
                const Loop::Parameters& /*parameters*/) {
  const auto apply = [columns](Result* target, PlainRow<Inputs>... inputs) {
    for (std::int64_t column = 0; column < columns; ++column) {
      target[column] = static_cast<Result>(Function{}(inputs.data[column * inputs.step]...));
    }
  };
  [&]<std::size_t... kIndices>(std::index_sequence<kIndices...>) {
    for (std::int64_t row = 0; row < rows; ++row) {
      apply(PlainRow<Result>(operands[0], row).data, PlainRow<Inputs>(operands[kIndices + 1], row)...);
    }
  }(std::index_sequence_for<Inputs...>());
}

template <class Result, class... Inputs, class Function>
constexpr NamedLoop plain(std::string_view name, Function /*function*/, int cost = 6) {
  return {name, plain_loop<Function, Result, Inputs...>, cost};
}

// Beside the tables of elementwise.hpp.
NamedLoops bit_loops(DType dtype);

}  // namespace dodiff::kernels
