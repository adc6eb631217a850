#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "dodiff/graph.hpp"
#include "formats/import/batch.hpp"
#include "formats/import/known_values.hpp"
#include "formats/import/rank.hpp"
#include "formats/tensorflow/graph_def.hpp"

namespace dodiff::tensorflow {

// What a converter is given: a node, and the variables that it reads.
struct Call {
  const NodeDef& node;
  Graph graph;
  Variables inputs;
  KnownValues& known;
  BatchLift& batch;

  const Variable& input(std::size_t index = 0) const;
  // An input of one element, with no axes.
  Variable scalar(std::size_t index) const;
  // An input, or any integer variable, as an attribute of an op: a literal where its value is known.
  Integers integers(std::size_t index) const { return as_integers(input(index)); }
  Integers as_integers(const Variable& variable) const;
  Attribute integer(std::size_t index) const;
  // The elements of an integer variable, if they are known.
  std::optional<Sizes> literal(const Variable& variable) const;
  // An input [n, 2] of counts before and after each axis, in the order that `pad` takes.
  Integers margins(std::size_t index) const;

  Variable constant(const Sizes& values) const;
  Variable constant(DType dtype, double value) const;
};

// Adds the nodes that compute a node's results.
class Converter {
 public:
  Converter(std::string_view op, Variable (*convert)(const Call&));
  Converter(std::string_view op, Variables (*convert)(const Call&));
  // For an op that means the same as one of ours, with the same inputs and no attribute that matters.
  Converter(std::string_view op, const char* ours);

  std::string_view op() const { return op_; }
  // The op of ours that it is the same as, or null.
  const char* ours() const { return ours_; }
  Variables operator()(const Call& call) const;

 private:
  std::string_view op_;
  Variable (*one_)(const Call&) = nullptr;
  Variables (*several_)(const Call&) = nullptr;
  const char* ours_ = nullptr;
};

using Converters = std::vector<Converter>;

Converters elementwise_converters();
Converters indexing_converters();
Converters layer_converters();
Converters matrix_converters();
Converters reduction_converters();
Converters shape_converters();
Converters slice_converters();
Converters window_converters();
// Null unless a user has registered an op under that TensorFlow name.
const Converter* user_converter_for(std::string_view op);

const Converters& all_converters();
// The importer's own converter, or else that of a user's op. Null if there is neither.
const Converter* converter_for(std::string_view op);

}  // namespace dodiff::tensorflow
