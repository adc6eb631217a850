#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include "kernels/elementwise/elementwise.hpp"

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

// The same for a function of two that the compiler can vectorise, where the first operand is not repeated.
template <class Function, class Result, class A, class B>
void quick_loop(const LoopOperand* operands, std::int64_t rows, std::int64_t columns,
                const Loop::Parameters& parameters) {
  if (operands[1].repeated) {
    plain_loop<Function, Result, A, B>(operands, rows, columns, parameters);
    return;
  }
  for (std::int64_t row = 0; row < rows && columns > 0; ++row) {
    Result* const target = PlainRow<Result>(operands[0], row).data;
    const A* const a = PlainRow<A>(operands[1], row).data;
    const B* const b = PlainRow<B>(operands[2], row).data;
    if (operands[2].repeated) {
      const B same = *b;
#pragma omp simd
      for (std::int64_t i = 0; i < columns; ++i) target[i] = static_cast<Result>(Function{}(a[i], same));
    } else {
#pragma omp simd
      for (std::int64_t i = 0; i < columns; ++i) target[i] = static_cast<Result>(Function{}(a[i], b[i]));
    }
  }
}

template <class Result, class A, class B, class Function>
constexpr NamedLoop quick(std::string_view name, Function /*function*/) {
  return {name, quick_loop<Function, Result, A, B>, 3};
}

}  // namespace dodiff::kernels
