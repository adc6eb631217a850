#include "kernels/elementwise/elementwise.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "kernels/elementwise/conversions.hpp"

namespace dodiff::kernels {
namespace {

// The parameters are the two types.
void cast_any(const LoopOperand* operands, std::int64_t rows, std::int64_t columns,
              const Loop::Parameters& parameters) {
  const auto from = static_cast<DType>(static_cast<int>(parameters[0]));
  const auto to = static_cast<DType>(static_cast<int>(parameters[1]));
  const auto from_bytes = static_cast<std::int64_t>(size_of(from));
  const auto to_bytes = static_cast<std::int64_t>(size_of(to));
  const std::int64_t distinct = operands[1].repeated ? std::min<std::int64_t>(columns, 1) : columns;
  for (std::int64_t row = 0; row < rows; ++row) {
    const auto* source = static_cast<const std::byte*>(operands[1].data) + (row * operands[1].row_stride * from_bytes);
    auto* target = static_cast<std::byte*>(operands[0].data) + (row * operands[0].row_stride * to_bytes);
    const std::int64_t whole = convert_vectors(from, source, to, target, distinct);
    convert_elements(from, source + (whole * from_bytes), to, target + (whole * to_bytes), distinct - whole);
    for (std::int64_t done = distinct; done < columns; done *= 2) {
      std::memcpy(target + (done * to_bytes), target,
                  static_cast<std::size_t>(std::min(done, columns - done) * to_bytes));
    }
  }
}

bool is_vectorised(DType dtype) { return dtype == float32 || dtype == float64; }

}  // namespace

Loop elementwise_loop(std::string_view name, DType dtype, double parameter) {
  using Table = NamedLoops (*)(DType);
  static constexpr std::array<Table, 4> kVectorised{vector_arithmetic_loops, vector_math_loops, vector_rare_loops,
                                                    plain_loops};
  static constexpr std::array<Table, 2> kPlain{plain_loops, bit_loops};
  for (const Table table :
       is_vectorised(dtype) ? std::span<const Table>(kVectorised) : std::span<const Table>(kPlain)) {
    const NamedLoops loops = table(dtype);
    const auto found = std::ranges::find(loops, name, &NamedLoop::name);
    if (found != loops.end()) return {.function = found->function, .parameters = {parameter}, .cost = found->cost};
  }
  fail("there is no {} loop for {}", name, dtype);
}

Loop cast_loop(DType from, DType to) {
  if (from == float32 && to == float64) return elementwise_loop("from_float32", to);
  if (from == float64 && to == float32) return elementwise_loop("to_float32", from);
  if (from == boolean && is_vectorised(to)) return elementwise_loop("from_bool", to);
  if (to == boolean && is_vectorised(from)) return elementwise_loop("to_bool", from);
  return {.function = cast_any,
          .parameters = {static_cast<double>(from), static_cast<double>(to)},
          .cost = (is_half(from) || is_half(to)) && from != float32 && to != float32 ? 20 : 6};
}

}  // namespace dodiff::kernels
