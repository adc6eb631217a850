#include "formats/onnx/converters/converters.hpp"
#include "ops/control/branches.hpp"
#include "ops/support/arguments.hpp"

namespace dodiff::onnx {
namespace {

struct Branch {
  std::optional<Closure> closure{};
  // Why it could not be converted.
  Error problem{""};
};

Branch branch_of(const Call& call, std::string_view name) {
  const GraphProto& body = call.body(name);
  try {
    return {.closure = trace_subgraph(call.graph(), {},
                                      [&](const Variables& /*none*/) { return tensors_of(call.run(body, {})); })};
  } catch (const Error& error) {
    return {.problem = error};
  }
}

// A branch may not suit the shapes of the inputs, as when each is for another sample rate. Then taking it is the error.
Values convert_if(const Call& call) {
  const Variable predicate = as_scalar(call.input());
  if (const Tensor known = call.known(predicate); known.defined()) {
    return call.run(call.body(known.item<bool>() ? "then_branch" : "else_branch"), {});
  }
  const Branch first = branch_of(call, "then_branch");
  const Branch second = branch_of(call, "else_branch");
  if (first.closure && second.closure) return values_of(ops::add_cond(predicate, *first.closure, *second.closure));
  if (!first.closure && !second.closure) throw Error(first.problem);
  const Closure& sound = first.closure ? *first.closure : *second.closure;
  const Variable is_taken = first.closure ? predicate : logical_not(predicate);
  const std::string complaint =
      message("the branch that is taken cannot run: {}{}", first.problem.what(), second.problem.what());
  Variables results = sound.subgraph(call.graph(), sound.captures);
  for (Variable& result : results) result = ops::ensured(result, is_taken, complaint, ErrorKind::unsupported);
  return values_of(results);
}

}  // namespace

Converters branch_converters() { return {{"If", convert_if}}; }

}  // namespace dodiff::onnx
