#pragma once

#include <initializer_list>
#include <optional>

#include "ops/support/elementwise.hpp"

// Declaring an op that is made of others. Its results' types, its derivatives and its batching all come from its
// decomposition:
//
//   add_composite(all, {"cube", "x³.", "", "", {"SDMath.cube"}}, {.takes = Takes::numbers},
//                 [](const BuildContext& op) { return square(op.input(0)) * op.input(0); });
//
// The decomposition also runs on symbolic shapes, and may `fail` for bad arguments. Where it asks for a rank or an
// attribute that only a run gives, the results have no rank until then.
namespace dodiff::ops {

struct Signature {
  Arity inputs = 1;
  Arity outputs = 1;
  std::initializer_list<AttributeDef> attributes{};
  // The element types of the first input. The decomposition's nodes check the others.
  Takes takes = Takes::anything;
  // The element type of every result, if that is neither the first input's nor the attribute "dtype".
  std::optional<DType> gives{};
  // Without Trait::any_dtype, float16 and bfloat16 are computed in float32 and rounded once.
  Trait traits = Trait::none;
};

// Each adds the record, and returns it for any further fields, such as a `doDiff` or an `infer` that knows more.
OpDef& add_composite(OpDefs& all, const OpNames& names, const Signature& signature,
                     Variable (*decompose)(const BuildContext& op));
OpDef& add_composite(OpDefs& all, const OpNames& names, const Signature& signature,
                     Variables (*decompose)(const BuildContext& op));

}  // namespace dodiff::ops
