#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "formats/tensorflow/graph_def.hpp"

namespace dodiff::tensorflow {

using Nodes = std::vector<const NodeDef*>;

// Finds a GraphDef's nodes, and puts them in order.
class NodeIndex {
 public:
  // Throws if two nodes have one name.
  explicit NodeIndex(const GraphDef& graph);

  // Null if there is none.
  const NodeDef* find(std::string_view name) const;
  // Throws, with the nearest name, if there is none.
  const NodeDef& operator[](std::string_view name) const;

  // `roots` and the nodes that they read, each after those that it reads unless they form a cycle. The search does not
  // go behind a result for which `is_given` holds.
  Nodes needed_by(const Nodes& roots, const std::function<bool(const Endpoint&)>& is_given) const;

  // The nodes that nothing reads or waits for, except for those that only hold a value or give none.
  Nodes sinks() const;

 private:
  const GraphDef* graph_;
  std::map<std::string_view, const NodeDef*> nodes_;
};

}  // namespace dodiff::tensorflow
