#include "interpreter/run_op.hpp"

#include <algorithm>

#include "base/message.hpp"
#include "graph/inference.hpp"
#include "interpreter/feeds.hpp"
#include "interpreter/interpreter.hpp"

namespace dodiff {
namespace {

Interpreter::Values run_on_tensors(const OpDef& op, const std::vector<Tensor>& inputs, const Attributes& attributes,
                                   std::span<const Tensor> into, int threads = 0) {
  const std::vector<Attribute> all = complete_attributes(op, attributes);
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (all[i].kind() == AttributeKind::variable || all[i].kind() == AttributeKind::dims) {
      fail("attribute \"{}\" must be given as numbers, since there is no graph", op.attributes[i].name);
    }
  }
  std::vector<Facts> values(inputs.size());
  std::vector<const Facts*> operands;
  operands.reserve(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) operands.push_back(&(values[i] = facts_of(inputs[i])));
  return Interpreter({.threads = threads}).run_op({{op, all}, operands}, into);
}

// The inputs to run on: one that is overwritten while another operand still reads it is copied first.
std::vector<Tensor> safe_inputs(const OpDef& op, std::vector<Tensor> inputs, const std::vector<Tensor>& outputs) {
  for (std::size_t output = 0; output < outputs.size(); ++output) {
    const Tensor& target = outputs[output];
    for (std::size_t other = 0; other < output; ++other) {
      if (overlap(target, outputs[other])) fail("outputs {} and {} overlap", other, output);
    }
    for (std::size_t input = 0; input < inputs.size(); ++input) {
      if (!overlap(target, inputs[input])) continue;
      if (!op.has(Trait::in_place)) fail("output {} overlaps input {}, and it cannot run in place", output, input);
      if (target.bytes() != inputs[input].bytes() || target.type() != inputs[input].type()) {
        fail("output {} overlaps input {} without being the same tensor", output, input);
      }
      if (input != output && !op.loop) inputs[input] = inputs[input].clone();
    }
  }
  return inputs;
}

std::vector<Tensor> run_by_name(std::string_view op, const std::vector<Tensor>& inputs, const Attributes& attributes,
                                int threads) {
  const OpDef& record = op_named(op);
  try {
    std::vector<Tensor> results;
    for (Facts& result : run_on_tensors(record, inputs, attributes, {}, threads))
      results.push_back(release(std::move(result)));
    return results;
  } catch (const Error&) {
    rethrow_within(op);
  }
}

}  // namespace

std::vector<Tensor> run_op(std::string_view op, const std::vector<Tensor>& inputs, const Attributes& attributes) {
  return run_by_name(op, inputs, attributes, 0);
}

std::vector<Tensor> run_op_on_one_thread(std::string_view op, const std::vector<Tensor>& inputs,
                                         const Attributes& attributes) {
  return run_by_name(op, inputs, attributes, 1);
}

void run_op_into(std::string_view op, const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs,
                 const Attributes& attributes) {
  const OpDef& record = op_named(op);
  try {
    if (outputs.empty()) fail("no tensor is given for its result");
    run_on_tensors(record, safe_inputs(record, inputs, outputs), attributes, outputs);
  } catch (const Error&) {
    rethrow_within(op);
  }
}

}  // namespace dodiff
