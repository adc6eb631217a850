#pragma once

#include "graph/builder.hpp"
#include "transforms/region.hpp"

namespace dodiff {

// Held while a transform's rule adds nodes on behalf of `node`. They get its source line, and rules that call
// each other without end get an error.
class RuleScope {
 public:
  enum class Kind : std::uint8_t {
    derivative,  // the new nodes' origin is the forward node from which `node` stems
    stand_in,    // they have the origin that `node` has
  };

  RuleScope(Place node, Kind kind);
  RuleScope(const RuleScope&) = delete;
  RuleScope& operator=(const RuleScope&) = delete;
  ~RuleScope();

 private:
  OriginScope origin_;
};

}  // namespace dodiff
