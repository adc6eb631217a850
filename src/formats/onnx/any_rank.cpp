#include "formats/onnx/any_rank.hpp"

#include <algorithm>

#include "formats/import/rank.hpp"
#include "formats/onnx/converters/converters.hpp"
#include "formats/onnx/straight_through.hpp"
#include "ops/control/branches.hpp"

namespace dodiff::onnx {
namespace {

constexpr int kMostTriedRank = 6;

bool lacks_rank(const Value& value) { return value.tensor.defined() && !value.tensor.shape().has_rank(); }

// The node for inputs of this rank, or nothing if it does not suit them. Inputs that lack a rank get the same one, as
// a recurrent layer's input and states have.
std::optional<Closure> convert_for_rank(const Call& call, const Converter& converter, int rank) {
  try {
    return trace_subgraph(call.graph(), {}, [&](const Variables& /*none*/) {
      Values inputs = call.values();
      for (Value& input : inputs) {
        if (lacks_rank(input)) input.tensor = with_rank(input.tensor, rank);
      }
      Values outputs = converter(call.with_inputs(std::move(inputs)));
      outputs.resize(std::min(outputs.size(), call.output_count()));
      note_enclosed(call.context(), outputs);
      return tensors_of(outputs);
    });
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

Values convert_for_any_rank(const Call& call, const Converter& converter) {
  try {
    return converter(call);
  } catch (const NotYetKnown&) {
    const auto open = std::ranges::find_if(call.values(), lacks_rank);
    if (open == call.values().end()) throw;
    std::optional<Closure> chosen;
    for (int rank = kMostTriedRank; rank >= 0; --rank) {
      const std::optional<Closure> own = convert_for_rank(call, converter, rank);
      if (!own) continue;
      const auto choose = [&](const Variables& /*none*/) {
        return ops::add_cond(equal(element_count(shape_of(open->tensor)), rank), *own, *chosen);
      };
      chosen = chosen ? trace_subgraph(call.graph(), {}, choose) : *own;
    }
    if (!chosen) throw;
    return values_of(chosen->subgraph(call.graph(), chosen->captures));
  }
}

}  // namespace dodiff::onnx
