#include "ops/table/op_table.hpp"

namespace dodiff::testing {
namespace {

OpCases interp_cases() {
  const Tensors table{doubles({2, 3}, {-3, 0.5, 1.5, 2.5, 3.5, 7}), doubles({4}, {0, 1, 3, 4}),
                      doubles({4}, {2, 4, 0, 1})};
  return {
      {.op = "interp", .inputs = table, .reference = gives({doubles({2, 3}, {2, 3, 3, 1, 0.5, 1})})},
      {.op = "interp",
       .inputs = table,
       .attributes = {{"left", -1.0}, {"right", 9.0}},
       .reference = gives({doubles({2, 3}, {-1, 3, 3, 1, 0.5, 9})})},
      {.op = "interp",
       .inputs = {doubles({4}, {-0.5, 0.5, 2, 13.5}), doubles({3}, {3, 1, -1}), doubles({3}, {4, 2, 6})},
       .attributes = {{"period", 8.0}},
       .reference = gives({doubles({4}, {5, 3, 3, 5.25})})},
  };
}

const OpRows kRows("interp", interp_cases);

}  // namespace
}  // namespace dodiff::testing
