#include "ops/table/op_table.hpp"

namespace dodiff::testing {
namespace {

OpCases print_cases() {
  const auto unchanged = [](const Tensors& in) { return in; };
  return {{.op = "print", .inputs = {reals({2, 3})}, .attributes = {{"label", "x"}}, .reference = unchanged},
          {.op = "print", .inputs = {integers({4}, 0, 9)}, .reference = unchanged}};
}

const OpRows kRows("print", print_cases);

}  // namespace
}  // namespace dodiff::testing
