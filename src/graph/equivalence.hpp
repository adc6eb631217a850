#pragma once

#include "dodiff/attribute.hpp"

namespace dodiff {

// Whether both are equal, or are subgraphs that are made of the same nodes.
bool same_attribute(const Attribute& a, const Attribute& b);

}  // namespace dodiff
