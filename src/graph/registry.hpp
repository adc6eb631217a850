#pragma once

#include <vector>

#include "dodiff/op.hpp"

namespace dodiff {

// The records with which the registry starts; ops/families.cpp defines it.
std::vector<OpDef> builtin_ops();

// The records that register_op has added, in that order.
std::vector<const OpDef*> user_ops();

}  // namespace dodiff
