#pragma once

#include <vector>

#include "dodiff/op.hpp"

namespace dodiff {

// The records with which the registry starts; ops/families.cpp defines it.
std::vector<OpDef> builtin_ops();

// Whether the record is one of those.
bool is_builtin(const OpDef& op);
// Whether register_op has added it. The ops that only plans have are neither.
bool is_user_op(const OpDef& op);

// The records that register_op has added, in that order.
std::vector<const OpDef*> user_ops();

}  // namespace dodiff
