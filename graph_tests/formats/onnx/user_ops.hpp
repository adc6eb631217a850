#pragma once

#include <optional>
#include <string>

#include "dodiff/error.hpp"
#include "dodiff/op.hpp"
#include "dodiff/ops/arithmetic.hpp"

namespace dodiff::testing {

// Registers an op that multiplies by its "factor", unless it is there already. It has an attribute of each other kind
// too.
inline void register_scaling(const std::string& name, const std::string& foreign_name, double factor = 1) {
  if (has_op(name)) return;
  register_op({.name = name,
               .onnx_name = foreign_name,
               .tensorflow_name = foreign_name,
               .attributes = {{"factor", factor},
                              {"count", 0},
                              {"exact", false},
                              {"to", float32},
                              {"mode", ""},
                              {"sizes", Sizes{}},
                              {"weights", std::vector<double>{}},
                              {"mask", std::vector<bool>{}},
                              {"types", std::vector<DType>{}}},
               .infer = same_as_input,
               .decompose = [](const BuildContext& op) -> Variables {
                 return {op.input(0) * op.attribute<double>("factor")};
               }});
}

// The kind of the Error that `action` throws, if it throws one.
template <class Action>
std::optional<ErrorKind> kind_thrown(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.kind();
  }
  return std::nullopt;
}

}  // namespace dodiff::testing
