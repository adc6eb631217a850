#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dodiff/op.hpp"

// How each op that has no decomposition, or a better way than that, is said in ONNX. Rules keep to the element types
// for which ONNX Runtime has kernels, which are fewer than the standard allows.
namespace dodiff::onnx_export {

class Writer;

// Given to a rule.
class Export : public BuildContext {
 public:
  Export(const BuildContext& node, Writer& writer, TensorTypes results)
      : BuildContext(node), writer_(&writer), results_(std::move(results)) {}

  Writer& writer() const { return *writer_; }
  const TensorTypes& results() const { return results_; }
  const TensorType& result(std::size_t index = 0) const { return results_.at(index); }
  DType dtype() const { return input(0).dtype(); }
  // Throws if the op has no decomposition.
  Variables decomposed() const;

  // Adds an ONNX node whose result has the type of this node's, or `type`.
  Variable onnx(std::string op, const Variables& inputs, const Attributes& attributes = {}) const;
  Variable onnx(const TensorType& type, std::string op, const Variables& inputs,
                const Attributes& attributes = {}) const;
  // The same for an ONNX op that takes few types: the inputs of the result's type go in as its carrier.
  Variable carried(std::string op, const Variables& inputs, const Attributes& attributes = {}) const;
  Variable carried(const TensorType& type, std::string op, Variables inputs, const Attributes& attributes = {}) const;

  // An attribute of integers as an int64 vector.
  Variable vector(std::string_view name) const;
  Variable constant(const Sizes& values) const;
  Variable constant(DType dtype, double value) const;
  // An attribute that ONNX needs to be a literal. Throws if it comes from a variable.
  template <class T>
  const T& fixed(std::string_view name) const {
    require_literal(name);
    return attribute<T>(name);
  }

 private:
  void require_literal(std::string_view name) const;

  Writer* writer_;
  TensorTypes results_;
};

// float32, float64, int32 or int64: whichever holds the type's bits.
DType carrier_of(DType dtype);
// x in a carrier's type, with its elements in the same order of size.
Variable comparable(const Variable& x);

// Gives variables that have the values of a node's results.
class Rule {
 public:
  Rule(std::string_view op, Variable (*write)(const Export&)) : op_(op), one_(write) {}
  Rule(std::string_view op, Variables (*write)(const Export&)) : op_(op), several_(write) {}
  // For an op that is ONNX's op of the name in its record, with the same inputs.
  Rule(const char* op) : op_(op) {}

  std::string_view op() const { return op_; }
  Variables operator()(const Export& op) const;

 private:
  std::string_view op_;
  Variable (*one_)(const Export&) = nullptr;
  Variables (*several_)(const Export&) = nullptr;
};

using Rules = std::vector<Rule>;

Rules arithmetic_rules();
Rules control_flow_rules();
Rules function_rules();
Rules indexing_rules();
Rules layer_rules();
Rules reduction_rules();
Rules resampling_rules();
Rules shape_rules();
Rules special_rules();
Rules window_rules();

// Null for an op that goes through its decomposition.
const Rule* rule_for(std::string_view op);

}  // namespace dodiff::onnx_export
