// Arithmetic, comparisons, casts and bits.
#include "dodiff/ops/arithmetic.hpp"

#include <limits>

#include "base/elements.hpp"
#include "dodiff/ops/bitwise.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/special.hpp"
#include "formats/onnx/export/rule.hpp"

namespace dodiff::onnx_export {
namespace {

Variable write_carried(const Export& op) { return op.carried(op.op().onnx_name, op.inputs()); }
Variable write_rounding(const Export& op) {
  return is_floating(op.dtype()) ? op.onnx(op.op().onnx_name, op.inputs()) : op.input(0);
}

Variable write_extreme(const Export& op) {
  return op.dtype() == uint64 ? op.onnx(op.op().onnx_name, op.inputs()) : write_carried(op);
}

Variable write_comparison(const Export& op) {
  const DType dtype = op.dtype() == boolean ? int32 : op.dtype();
  return op.onnx(op.op().onnx_name, {cast(op.input(0), dtype), cast(op.input(1), dtype)});
}

Variable write_where(const Export& op) {
  const Variable& condition = op.input(0);
  if (op.result().dtype != boolean) return op.carried("Where", op.inputs());
  return logical_or(logical_and(condition, op.input(1)), logical_and(logical_not(condition), op.input(2)));
}

// ONNX leaves it open what becomes of a real that the integer type cannot hold.
Variable write_cast(const Export& op) {
  const DType to = op.result().dtype;
  if (!is_floating(op.dtype()) || !is_integer(to)) return op.onnx("Cast", op.inputs(), {{"to", to}});
  const Variable x = cast(op.input(0), carrier_of(op.dtype()));
  const Variable least = op.constant(to, -std::numeric_limits<double>::infinity());
  const Variable most = op.constant(to, std::numeric_limits<double>::infinity());
  const Variable above = x >= most.value().item<double>();
  const Variable inside = where(logical_or(above, is_nan(x)), 0, maximum(x, least.value().item<double>()));
  return where(above, most, op.onnx("Cast", {inside}, {{"to", to}}));
}

Variable write_fmod(const Export& op) {
  if (is_floating(op.dtype())) return op.onnx("Mod", op.inputs(), {{"fmod", 1}});
  return op.input(0) - op.input(0) / op.input(1) * op.input(1);
}

// Whether division towards zero, which left `rest`, was not division downwards.
Variable rounded_up(const Variable& rest, const Variable& divisor) {
  return logical_and(not_equal(rest, 0), logical_xor(rest < 0, divisor < 0));
}

Variable write_mod(const Export& op) {
  if (!is_floating(op.dtype())) return op.onnx("Mod", op.inputs());
  const Variable rest = fmod(op.input(0), op.input(1));
  return where(rounded_up(rest, op.input(1)), rest + op.input(1), rest);
}

Variable write_floor_divide(const Export& op) {
  const Variable& a = op.input(0);
  const Variable& b = op.input(1);
  const Variable rest = fmod(a, b);
  const Variable excess = cast(rounded_up(rest, b), op.dtype());
  return is_floating(op.dtype()) ? where(equal(b, 0), a / b, round((a - rest) / b) - excess) : a / b - excess;
}

Variable write_clip(const Export& op) {
  const bool has_scalar_bounds = op.input(1).shape() == Shape() && op.input(2).shape() == Shape();
  if (has_scalar_bounds && is_floating(op.dtype())) return op.onnx("Clip", op.inputs());
  return minimum(maximum(op.input(0), op.input(1)), op.input(2));
}

Variable write_chain(const Export& op) {
  Variable product = op.input(0);
  Variable any_zero = equal(product, 0);
  for (std::size_t i = 1; i < op.inputs().size(); ++i) {
    product *= op.input(i);
    any_zero = logical_or(any_zero, equal(op.input(i), 0));
  }
  return where(any_zero, 0, product);
}

Variable scaled(const Export& op, const Variable& x) {
  const double scale = op.attribute<double>("scale");
  return scale == 1 ? x : chain(x, scale);
}

Variable write_chain_divide(const Export& op) {
  return scaled(op, where(logical_or(equal(op.input(0), 0), is_inf(op.input(1))), 0, op.input(0) / op.input(1)));
}

Variable write_maximum_bp(const Export& op) {
  return where(op.input(0) < op.input(1), 0, where(equal(op.input(0), op.input(1)), op.input(2) * 0.5, op.input(2)));
}

Variable write_norm2_bp(const Export& op) {
  return where(equal(op.input(1), 0), 0, chain(op.input(2), op.input(0) / op.input(1)));
}

std::uint64_t width_of(const Export& op) { return 8 * size_of(op.dtype()); }

// x's bits, with zeros above them. ONNX shifts only unsigned types.
Variable bits_of(const Export& op, const Variable& x) {
  return bitwise_and(cast(x, uint64), ~std::uint64_t{0} >> (64 - width_of(op)));
}

Variable shifted(const Export& op, const Variable& x, const Variable& count, const char* direction) {
  const Variable places = cast(count, uint64);
  const Variable moved = op.onnx({.dtype = uint64, .shape = op.result().shape}, "BitShift",
                                 {bits_of(op, x), minimum(places, 63)}, {{"direction", direction}});
  return cast(where(places < width_of(op), moved, 0), op.dtype());
}

Variable write_right_shift(const Export& op) {
  const Variable sign = -cast(op.input(0) < 0, op.dtype());
  return bitwise_xor(shifted(op, bitwise_xor(op.input(0), sign), op.input(1), "RIGHT"), sign);
}

Variable write_rotate_left(const Export& op) {
  const Variable count = bitwise_and(cast(op.input(1), uint64), width_of(op) - 1);
  // Each shift writes an ONNX node, and compilers differ in which argument they evaluate first.
  const Variable high = shifted(op, op.input(0), count, "LEFT");
  return bitwise_or(high, shifted(op, op.input(0), width_of(op) - count, "RIGHT"));
}

// Adds neighbouring fields of 1, 2, 4 and more bits.
Variable write_bit_count(const Export& op) {
  Variable counts = bits_of(op, op.input(0));
  for (std::uint64_t field = 1; field < width_of(op); field *= 2) {
    const std::uint64_t base = std::uint64_t{1} << field;
    const std::uint64_t mask = ~std::uint64_t{0} / (base + 1);
    counts = bitwise_and(counts, mask) + bitwise_and(counts / base, mask);
  }
  return cast(counts, op.result().dtype);
}

}  // namespace

Rules arithmetic_rules() {
  return {
      "abs",
      "add",
      "bitwise_and",
      "bitwise_not",
      "bitwise_or",
      "bitwise_xor",
      "divide",
      "equal",
      "is_inf",
      "is_nan",
      "logical_and",
      "logical_not",
      "logical_or",
      "logical_xor",
      "multiply",
      "sign",
      "subtract",
      {"bit_count", write_bit_count},
      {"cast", write_cast},
      {"ceil", write_rounding},
      {"chain", write_chain},
      {"chain_divide", write_chain_divide},
      {"clip", write_clip},
      {"floor", write_rounding},
      {"floor_divide", write_floor_divide},
      {"fmod", write_fmod},
      {"greater", write_comparison},
      {"greater_equal", write_comparison},
      {"is_finite", +[](const Export& op) { return abs(op.input(0)) < std::numeric_limits<double>::infinity(); }},
      {"left_shift", +[](const Export& op) { return shifted(op, op.input(0), op.input(1), "LEFT"); }},
      {"less", write_comparison},
      {"less_equal", write_comparison},
      {"maximum", write_extreme},
      {"maximum_bp", write_maximum_bp},
      {"minimum", write_extreme},
      {"mod", write_mod},
      {"negative", write_carried},
      {"norm2_bp", write_norm2_bp},
      {"not_equal", +[](const Export& op) { return logical_not(equal(op.input(0), op.input(1))); }},
      {"pow", write_carried},
      {"right_shift", write_right_shift},
      {"rotate_left", write_rotate_left},
      {"round", write_rounding},
      {"scaled_chain", +[](const Export& op) { return scaled(op, write_chain(op)); }},
      {"square", +[](const Export& op) { return op.input(0) * op.input(0); }},
      {"where", write_where},
  };
}

}  // namespace dodiff::onnx_export
