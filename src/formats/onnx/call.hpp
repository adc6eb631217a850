#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/message.hpp"
#include "dodiff/graph.hpp"
#include "formats/onnx/model.hpp"

namespace dodiff {
class BatchLift;
}

namespace dodiff::onnx {

class Scope;
struct Context;

// What a name stands for: a tensor, a sequence whose length is known, or neither, for an empty optional.
struct Value {
  Value() = default;
  Value(Variable variable) : tensor(std::move(variable)) {}
  static Value sequence_of(Variables elements);

  Variable tensor;
  std::optional<Variables> sequence;
  // For quantised integers: the finite reals, before rounding, that take their gradient. See straight_through.hpp.
  Variable surrogate;
  // For stored 4-bit integers, whose `tensor` has one in each byte: their bytes as stored, with two in each.
  Variable packed;
};
using Values = std::vector<Value>;

Values values_of(const Variables& tensors);
// Throws unless each is a tensor.
Variables tensors_of(const Values& values);

// One node, as its converter sees it. An accessor throws if what it asks for is missing or of another kind.
class Call {
 public:
  Call(const NodeProto& node, Values inputs, const Scope& scope)
      : node_(&node), inputs_(std::move(inputs)), scope_(&scope) {}

  const std::string& op() const { return node_->op; }
  std::int64_t opset() const { return node_->opset; }
  const Graph& graph() const;
  BatchLift& batch() const;
  Context& context() const;
  const NodeProto& node() const { return *node_; }
  // The same node on other inputs.
  Call with_inputs(Values inputs) const { return {*node_, std::move(inputs), *scope_}; }
  // Another node, which must outlive the call, on the same inputs.
  Call as_node(const NodeProto& node) const { return {node, inputs_, *scope_}; }

  std::size_t input_count() const { return inputs_.size(); }
  // An input that is left out is empty, and optional_input gives no variable for it.
  Value value(std::size_t index) const { return index < inputs_.size() ? inputs_[index] : Value(); }
  bool has_input(std::size_t index) const { return value(index).tensor.defined(); }
  Variable optional_input(std::size_t index) const { return value(index).tensor; }
  Variable input(std::size_t index = 0) const;
  const Values& values() const { return inputs_; }
  Variables inputs() const { return tensors_of(inputs_); }
  Variables sequence(std::size_t index = 0) const;

  std::size_t output_count() const { return node_->outputs.size(); }
  bool wants(std::size_t output) const { return output < output_count() && !node_->outputs[output].empty(); }

  bool has(std::string_view attribute) const { return node_->attributes.contains(attribute); }
  const AttributeProto& attribute(std::string_view name) const;
  std::int64_t integer(std::string_view name) const;
  std::int64_t integer(std::string_view name, std::int64_t otherwise) const;
  bool flag(std::string_view name, bool otherwise = false) const { return integer(name, otherwise ? 1 : 0) != 0; }
  double real(std::string_view name, double otherwise) const;
  std::string text(std::string_view name, std::string_view otherwise) const;
  // The place of a text among those allowed, of which the first is the default.
  std::size_t choice(std::string_view name, std::initializer_list<std::string_view> allowed) const;
  DType dtype(std::string_view name, DType otherwise) const;
  Sizes integers(std::string_view name, Sizes otherwise = {}) const;
  // A list that was an attribute before it became this input. It is empty if the node has neither.
  Integers integers_or_input(std::string_view name, std::size_t input) const;

  // The value, if it follows from the model's constants; else no tensor.
  Tensor known(const Variable& variable) const;
  // Integers as an attribute: literal if their value follows, so that shapes are known.
  Integers as_integers(const Variable& variable) const;
  // Throws unless it does.
  Sizes known_integers(const Variable& variable) const;

  Variable constant(const Sizes& integers) const;
  Variable scalar(DType dtype, double number) const;

  const GraphProto& body(std::string_view name) const;
  // The outer value of this name, if a subgraph reads one; else nothing.
  Value captured(const std::string& name) const;
  // Adds the nodes of a subgraph, and returns its outputs.
  Values run(const GraphProto& body, const Values& arguments) const;

 private:
  const NodeProto* node_;
  Values inputs_;
  const Scope* scope_;
};

using Conversion = std::function<Values(const Call&)>;

// Adds the nodes of one op, as the node's opset defines it, and returns its outputs.
class Converter {
 public:
  using One = Variable (*)(const Call&);
  using Many = Values (*)(const Call&);
  Converter(std::string_view op, One convert) : op_(op), one_(convert) {}
  Converter(std::string_view op, Many convert) : op_(op), many_(convert) {}

  std::string_view op() const { return op_; }
  Values operator()(const Call& call) const { return many_ != nullptr ? many_(call) : Values{one_(call)}; }

 private:
  std::string_view op_;
  One one_ = nullptr;
  Many many_ = nullptr;
};
using Converters = std::vector<Converter>;

// The importer's own converter, or else that of a user's op. Null if there is neither.
const Converter* converter_for(std::string_view op);

}  // namespace dodiff::onnx
