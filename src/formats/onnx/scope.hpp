#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "formats/onnx/call.hpp"
#include "formats/onnx/context.hpp"

namespace dodiff::onnx {

// The part of a graph that some of its tensors need.
struct Selection {
  // What computes the `given` tensors is left out.
  Selection(const GraphProto& graph, const Names& wanted, const std::set<std::string>& given = {});

  std::vector<const NodeProto*> nodes;
  std::set<std::string> names;
};

Names output_names(const GraphProto& graph);

// The values of the names of one graph or subgraph.
class Scope {
 public:
  explicit Scope(Context& context, const Scope* outer = nullptr) : context_(&context), outer_(outer) {}

  Context& context() const { return *context_; }

  bool defines(const std::string& name) const { return values_.contains(name); }
  void define(const std::string& name, Value value) { values_.emplace(name, std::move(value)); }
  // Also looks in the scopes around it. Throws if none has the name.
  const Value& operator[](const std::string& name) const;

  // Converts a node and defines those of its outputs that are not yet defined, or throws and adds nothing. In the
  // model's own graph, each becomes a variable of that name.
  void add(const NodeProto& node);

  // See Call::run.
  Values run(const GraphProto& body, const Values& arguments) const;

 private:
  Values convert(const NodeProto& node) const;

  Context* context_;
  const Scope* outer_;
  std::map<std::string, Value> values_;
};

}  // namespace dodiff::onnx
