#pragma once

#include <vector>

#include "dodiff/op.hpp"

namespace dodiff {

// The records with which the registry starts; ops/families.cpp defines it.
std::vector<OpDef> builtin_ops();

}  // namespace dodiff
