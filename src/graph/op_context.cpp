#include "dodiff/op_context.hpp"

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "dodiff/op.hpp"
#include "graph/inference.hpp"

namespace dodiff {

const Attribute& OpContext::attribute(std::string_view name) const { return attributes_[attribute_index(*op_, name)]; }

Attributes OpContext::attributes() const {
  Attributes all;
  for (std::size_t i = 0; i < attributes_.size(); ++i) all.emplace(op_->attributes[i].name, attributes_[i]);
  return all;
}

std::string InferContext::describe(std::size_t input) const {
  if (!name(input).empty()) return message("\"{}\" {}", name(input), type(input));
  return message("input {} {}", input, type(input));
}

Dims InferContext::dims(std::string_view attribute) const {
  const Attribute& value = this->attribute(attribute);
  if (value.kind() == AttributeKind::dims) return value.as<Dims>();
  if (value.kind() == AttributeKind::integer) return {value.as<std::int64_t>()};
  const auto& sizes = value.as<Sizes>();
  return {sizes.begin(), sizes.end()};
}

Sizes KernelContext::strides(std::size_t input) const {
  return input < strides_.size() ? strides_[input] : row_major_strides(sizes(input));
}

AttributeDef::AttributeDef(std::string attribute_name, Attribute value)
    : name(std::move(attribute_name)), kind(value.kind()), default_value(std::move(value)) {}

AttributeDef::AttributeDef(std::string attribute_name, AttributeKind required_kind)
    : name(std::move(attribute_name)), kind(required_kind) {}

TensorTypes same_as_input(const InferContext& op) { return {op.type(0)}; }

std::function<Kernel(const KernelContext&)> tensor_kernel(std::function<void(const TensorCall&)> function) {
  return [function = std::move(function)](const KernelContext& op) {
    std::vector<Attribute> attributes;
    for (const AttributeDef& attribute : op.op().attributes) attributes.push_back(op.attribute(attribute.name));
    TensorTypes inputs;
    TensorTypes outputs;
    for (std::size_t i = 0; i < op.input_count(); ++i) inputs.push_back(op.type(i));
    for (std::size_t i = 0; i < op.output_count(); ++i) outputs.push_back(op.output_type(i));
    return Kernel{.run = [function, &record = op.op(), attributes, inputs, outputs](const KernelCall& call) {
      const auto borrow = [](const TensorTypes& types, const void* const* data) {
        std::vector<Tensor> tensors;
        for (const TensorType& type : types) {
          tensors.push_back(Tensor::borrow(type.dtype, type.shape.sizes(), const_cast<void*>(data[tensors.size()])));
        }
        return tensors;
      };
      function({{record, attributes}, borrow(inputs, call.inputs), borrow(outputs, call.outputs)});
    }};
  };
}

AxisMap AxisContext::same_axis() const {
  return {.inputs = Sizes(input_count(), axis_), .outputs = Sizes(outputs_.size(), axis_)};
}

AxisMap AxisContext::broadcasting() const {
  const std::int64_t from_end = shape(input_).rank() - axis_;
  AxisMap map{.outputs = Sizes(outputs_.size(), output_shape().rank() - from_end)};
  for (std::size_t operand = 0; operand < input_count(); ++operand) {
    const std::int64_t own = shape(operand).rank() - from_end;
    map.inputs.push_back(own < 0 || shape(operand)[own] == 1 ? AxisMap::kWhole : own);
  }
  return map;
}

}  // namespace dodiff
