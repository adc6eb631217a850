#pragma once

#include <cstddef>
#include <map>
#include <string>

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

}  // namespace dodiff
