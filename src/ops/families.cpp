#include "graph/registry.hpp"
#include "ops/rules.hpp"

// The list of op families. Nothing registers itself: a static library's linker would drop it.
namespace dodiff {

namespace ops {}  // namespace ops

std::vector<OpDef> builtin_ops() {
  ops::OpDefs all;
  return all;
}

}  // namespace dodiff
