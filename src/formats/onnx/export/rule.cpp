#include "formats/onnx/export/rule.hpp"

#include <algorithm>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "formats/onnx/export/writer.hpp"
#include "ops/support/rules.hpp"

namespace dodiff::onnx_export {

Variables Export::decomposed() const {
  if (!op().decompose) fail("ONNX has nothing that computes \"{}\"", op().name);
  return op().decompose(*this);
}

Variable Export::onnx(std::string op, const Variables& inputs, const Attributes& attributes) const {
  return onnx(result(), std::move(op), inputs, attributes);
}

Variable Export::onnx(const TensorType& type, std::string op, const Variables& inputs,
                      const Attributes& attributes) const {
  return writer_->add_node(std::move(op), inputs, attributes, {type}).front();
}

Variable Export::carried(std::string op, const Variables& inputs, const Attributes& attributes) const {
  return carried(result(), std::move(op), inputs, attributes);
}

Variable Export::carried(const TensorType& type, std::string op, Variables inputs, const Attributes& attributes) const {
  const DType carrier = carrier_of(type.dtype);
  for (Variable& input : inputs) {
    if (input.defined() && input.dtype() == type.dtype) input = cast(input, carrier);
  }
  return cast(onnx({.dtype = carrier, .shape = type.shape}, std::move(op), inputs, attributes), type.dtype);
}

Variable Export::vector(std::string_view name) const {
  const Attribute& given = attribute(name);
  return ops::as_variable(graph(), given.kind() == AttributeKind::integer ? Integers(given.as<std::int64_t>()) : given);
}

Variable Export::constant(const Sizes& values) const { return graph().constant(Tensor({std::ssize(values)}, values)); }
Variable Export::constant(DType dtype, double value) const { return graph().constant(Tensor::full(dtype, {}, value)); }

void Export::require_literal(std::string_view name) const {
  if (attribute(name).kind() == AttributeKind::variable) {
    fail(R"(ONNX cannot take the "{}" of "{}" from a variable)", name, op().name);
  }
}

DType carrier_of(DType dtype) {
  if (is_floating(dtype)) return computing_type(dtype);
  return dtype == int32 || size_of(dtype) < 4 ? int32 : int64;
}

Variable comparable(const Variable& x) {
  return cast(x.dtype() == uint64 ? x + (std::uint64_t{1} << 63U) : x, carrier_of(x.dtype()));
}

Variables Rule::operator()(const Export& op) const {
  if (several_ != nullptr) return several_(op);
  return {one_ != nullptr ? one_(op) : op.onnx(op.op().onnx_name, op.inputs())};
}

const Rule* rule_for(std::string_view op) {
  static const Rules kAll = [] {
    Rules all;
    for (const auto family : {arithmetic_rules, control_flow_rules, function_rules, indexing_rules, layer_rules,
                              reduction_rules, resampling_rules, shape_rules, special_rules, window_rules}) {
      std::ranges::copy(family(), std::back_inserter(all));
    }
    return all;
  }();
  const auto found = std::ranges::find(kAll, op, &Rule::op);
  return found == kAll.end() ? nullptr : &*found;
}

}  // namespace dodiff::onnx_export
