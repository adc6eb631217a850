#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "dodiff/attribute.hpp"
#include "dodiff/tensor.hpp"
#include "formats/import/expansion.hpp"

// The messages of TensorFlow's graph.proto. Views point into the file's bytes.
namespace dodiff::tensorflow {

// One result of a node: "node" or "node:0" is its first, and "node:1" its second.
struct Endpoint {
  explicit Endpoint(std::string_view name);
  Endpoint(std::string node_name, std::size_t result) : node(std::move(node_name)), index(result) {}
  // The shorter spelling.
  std::string name() const;

  std::string node;
  std::size_t index = 0;
};

struct NodeDef {
  std::string name;
  std::string op;
  // Without the control inputs, which order nothing in a pure graph.
  std::vector<Endpoint> inputs;
  // Encoded AttrValues.
  std::map<std::string, std::string_view, std::less<>> attributes;

  // A file may leave out an attribute that has its default. Those with no default here must be present.
  std::int64_t integer(std::string_view attribute) const;
  std::int64_t integer(std::string_view attribute, std::int64_t usual) const;
  double real(std::string_view attribute, float usual) const;
  bool flag(std::string_view attribute, bool usual = false) const;
  std::string text(std::string_view attribute) const;
  std::string text(std::string_view attribute, std::string_view usual) const;
  DType dtype(std::string_view attribute) const;
  DType dtype(std::string_view attribute, DType usual) const;
  // Empty if it is left out.
  Sizes integers(std::string_view attribute) const;
  // Of unknown rank if it is left out.
  Shape shape(std::string_view attribute) const;
  Tensor tensor(std::string_view attribute, ExpansionBudget& budget) const;

  // Whether the node has the attribute, and it is a single value or a list as that kind is.
  bool holds(std::string_view attribute, AttributeKind kind) const;
  // Throws unless it is of that kind.
  Attribute value(std::string_view attribute, AttributeKind kind) const;
};

struct GraphDef {
  // In any order.
  std::vector<NodeDef> nodes;
  // The names that some node has as a control input.
  std::vector<std::string> awaited;
  // The version of the format. Freezing often leaves it out, and then it is 0.
  std::int64_t producer = 0;
};

GraphDef read_graph_def(std::string_view contents);

}  // namespace dodiff::tensorflow
