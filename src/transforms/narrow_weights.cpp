// Quantising a tensor, and the edit that stores weights in a narrow format.
#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "dodiff/edit.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/quantization.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builder.hpp"
#include "graph/name_index.hpp"
#include "graph/rewire.hpp"
#include "graph/traversal.hpp"
#include "kernels/common/copy.hpp"

namespace dodiff {
namespace {

// What turns a block's elements into codes.
struct Levels {
  float scale;
  float zero;
};

Levels levels_of(std::span<const float> block, float count, bool has_zero_point) {
  float low = 0;
  float high = 0;
  for (const float element : block) {
    if (!std::isfinite(element)) fail("quantize: an element is {}", element);
    low = std::min(low, element);
    high = std::max(high, element);
  }
  // There is one more level below the middle than above it, and the largest magnitude gets it.
  if (!has_zero_point) return {.scale = (-low > high ? low : high) / (-count / 2), .zero = count / 2};
  const float scale = (high / (count - 1)) - (low / (count - 1));
  return {.scale = scale, .zero = scale == 0 ? 0 : std::min(count - 1, std::nearbyint(-low / scale))};
}

void write_codes(std::span<const float> block, std::int64_t size, Levels levels, std::int64_t bits,
                 std::uint8_t* codes) {
  const auto top = static_cast<float>((1 << bits) - 1);
  const float divisor = levels.scale == 0 ? 1 : levels.scale;
  const auto code = [&](std::int64_t i) {
    const float steps = i < std::ssize(block) ? block[i] / divisor : 0;
    // NOLINTNEXTLINE(bugprone-incorrect-roundings): it is not negative
    return static_cast<unsigned>(std::clamp(steps + levels.zero, 0.0F, top) + 0.5F);
  };
  for (std::int64_t i = 0; i < size * bits / 8; ++i) {
    codes[i] = static_cast<std::uint8_t>(bits == 8 ? code(i) : code(2 * i) | (code((2 * i) + 1) << 4U));
  }
}

QuantizedMatrix quantize_rows(const Tensor& matrix, bool transposed, std::int64_t bits, std::int64_t block_size,
                              bool zero_points) {
  if (!is_floating(matrix.dtype()) || matrix.rank() != 2)
    fail("quantize: {} is not a floating-point matrix", matrix.type());
  if (bits != 4 && bits != 8) fail("quantize: a code has 4 or 8 bits, not {}", bits);
  if (block_size < 16 || block_size > 256 || !std::has_single_bit(static_cast<std::uint64_t>(block_size))) {
    fail("quantize: the block size must be a power of two from 16 to 256, not {}", block_size);
  }
  const std::int64_t rows = matrix.shape()[transposed ? 1 : 0];
  const std::int64_t columns = matrix.shape()[transposed ? 0 : 1];
  const std::int64_t blocks = ceil_divide(columns, block_size);
  const std::int64_t block_bytes = block_size * bits / 8;
  QuantizedMatrix result{.codes = Tensor::empty(uint8, {rows, blocks, block_bytes}),
                         .scales = Tensor::empty(float32, {rows, blocks}),
                         .zero_points = zero_points ? Tensor::empty(uint8, {rows, blocks}) : Tensor(),
                         .layout = {.bits = bits, .block_size = block_size, .columns = columns}};
  // Only a few rows are held as float32 at a time.
  constexpr std::int64_t kRows = 32;
  const auto width = static_cast<std::int64_t>(size_of(matrix.dtype()));
  for (std::int64_t first = 0; first < rows && columns > 0; first += kRows) {
    const std::int64_t count = std::min(kRows, rows - first);
    const Tensor part =
        transposed ? Tensor::empty(matrix.dtype(), {count, columns}) : matrix.rows(first, first + count);
    if (transposed) {
      kernels::matrix_copy(size_of(matrix.dtype()))(static_cast<const std::byte*>(matrix.bytes()) + (first * width),
                                                    part.bytes(), {count, 1, columns}, {columns, rows, 1});
    }
    const Elements<float> elements = part.cast(float32).values<float>();
    for (std::int64_t i = 0; i < count * blocks; ++i) {
      const std::int64_t column = i % blocks * block_size;
      const std::span block(elements.data() + (i / blocks * columns) + column,
                            static_cast<std::size_t>(std::min(block_size, columns - column)));
      const Levels levels = levels_of(block, static_cast<float>(1 << bits), zero_points);
      const std::int64_t index = (first * blocks) + i;
      result.scales.data<float>()[index] = levels.scale;
      if (zero_points) result.zero_points.data<std::uint8_t>()[index] = static_cast<std::uint8_t>(levels.zero);
      write_codes(block, block_size, levels, bits, result.codes.data<std::uint8_t>() + (index * block_bytes));
    }
  }
  return result;
}

// Whether this reader picks the matrix's rows or sums along them. Layers take weights [in, out], and sum down columns.
bool reads_whole_rows(const NodeData& node, std::size_t input) {
  if (node.is(builtin::matmul)) {
    return input == 0 ? !node.context().attribute<bool>("transpose_a") : node.context().attribute<bool>("transpose_b");
  }
  return node.is_any_of(builtin::gather, builtin::embedding, builtin::transpose);
}

// Marks the variables that some node reads by whole rows, perhaps after a cast.
std::vector<bool> read_by_rows(const GraphData& graph) {
  std::vector<bool> marks(graph.variables.size());
  const Ids order = all_nodes(graph);
  for (const Id id : std::views::reverse(order)) {
    const NodeData& node = graph.nodes[id];
    const bool passes_on = node.is_any_of(builtin::cast, builtin::identity, builtin::stop_gradient);
    for (std::size_t input = 0; input < node.operand_count; ++input) {
      if (passes_on ? marks[node.first_output] : reads_whole_rows(node, input)) marks[node.inputs[input]] = true;
    }
  }
  return marks;
}

Variable add_narrow_form(const Variable& weight, bool by_rows, const NarrowOptions& options) {
  GraphData& graph = Access::graph_of(weight);
  const auto stored = [&](const Tensor& value, std::string_view part) {
    return value.defined() ? add_constant(graph, value, message("{}/{}", weight.name(), part)) : Variable();
  };
  const Tensor value = weight.kind() == VariableKind::constant ? Access::data(weight).facts.value : weight.value();
  if (options.format == WeightFormat::bfloat16 || options.format == WeightFormat::float16) {
    const DType dtype = options.format == WeightFormat::bfloat16 ? bfloat16 : float16;
    const Tensor narrow = value.cast(dtype);
    const auto is_infinite = [](Float16 element) { return (element.bits & 0x7FFFU) == 0x7C00U; };
    if (dtype == float16 && std::ranges::any_of(narrow.values<Float16>(), is_infinite)) {
      fail("it has an element that is too large for float16");
    }
    return apply_op(builtin::cast.name(), {stored(narrow, "narrow")}, {{"dtype", weight.dtype()}});
  }
  const QuantizedMatrix matrix = quantize_rows(value, !by_rows, options.format == WeightFormat::int4 ? 4 : 8,
                                               options.block_size, options.zero_points);
  const Variable codes = stored(matrix.codes, "codes");
  const Variable scales = stored(matrix.scales, "scales");
  const Variable wide = dequantize(codes, scales, matrix.layout, stored(matrix.zero_points, "zero_points"));
  return cast(by_rows ? wide : transpose(wide), weight.dtype());
}

}  // namespace

QuantizedMatrix quantize(const Tensor& matrix, std::int64_t bits, std::int64_t block_size, bool zero_points) {
  return quantize_rows(matrix, false, bits, block_size, zero_points);
}

Variables narrow_weights(const Variables& weights, const NarrowOptions& options) try {
  if (weights.empty()) return {};
  GraphData& graph = Access::graph_of(weights.front());
  require_editable(graph);
  const Ids ids = ids_in(graph, weights);
  const std::vector<bool> by_rows = read_by_rows(graph);
  Transaction transaction(graph);
  std::map<Id, Id> replacements;
  Variables results;
  for (const Variable& weight : weights) {
    const bool is_stored = weight.kind() == VariableKind::constant || weight.kind() == VariableKind::parameter;
    if (!is_stored) fail("{} is a {}, not a constant or a parameter", weight, weight.kind());
    if (!is_floating(weight.dtype()) || weight.rank() != 2) fail("{} is not a floating-point matrix", weight);
    if (replacements.contains(weight.id())) fail("{} is listed twice", weight);
    try {
      results.push_back(add_narrow_form(weight, by_rows[weight.id()], options));
    } catch (const Error&) {
      rethrow_within(message("{}", weight));
    }
    replacements[weight.id()] = results.back().id();
  }
  std::vector<Wire> wires;
  for (const Id node : all_nodes(graph)) {
    const NodeInputs& inputs = graph.nodes[node].inputs;
    for (std::size_t input = 0; input < inputs.size(); ++input) {
      if (replacements.contains(inputs[input])) wires.push_back({node, input, replacements[inputs[input]]});
    }
  }
  rewire(graph, std::move(wires));
  transaction.commit();
  for (const Id id : ids) {
    std::string name = graph.variables[id].name;
    std::ranges::replace(graph.outputs, id, replacements[id]);
    erase_variable(graph, id);
    set_name(graph, replacements[id], std::move(name));
  }
  graph.memo.reset();
  return results;
} catch (const Error&) {
  rethrow_within("narrow_weights");
}

}  // namespace dodiff
