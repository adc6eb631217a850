#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>

#include "dodiff/error.hpp"

namespace dodiff {

// Gathers the nodes that an import needs and cannot convert, for one error that lists them all.
class UnsupportedOps {
 public:
  void add(const std::string& op, const std::string& node);
  // Throws unless there are none.
  void report() const;

 private:
  struct Uses {
    std::string first_node;
    std::size_t count = 0;
  };
  std::map<std::string, Uses> ops_;
};

// The error that converting a node gave, after the node's op and name. A converter that needs a rank or a size that
// only a run gives does not support the node.
Error in_node(std::string_view op, std::string_view name, const Error& error);

// Runs a step, and lets it fail if nothing that was asked for depends on it.
template <class Step>
void attempt(bool needed, const Step& step) {
  try {
    step();
  } catch (const Error&) {
    if (needed) throw;
  }
}

}  // namespace dodiff
