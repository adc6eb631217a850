#include <algorithm>
#include <array>
#include <cstring>

#include "base/lasting.hpp"
#include "base/sizes.hpp"
#include "codegen/routine.hpp"
#include "compiler/passes/symbolic.hpp"
#include "compiler/tuning.hpp"
#include "compiler/unroll/region_ops.hpp"
#include "compiler/unroll/translations.hpp"
#include "compiler/unroll/unroller.hpp"
#include "graph/nested_nodes.hpp"
#include "ops/support/overwrites.hpp"

namespace dodiff::compiler {
namespace {

constexpr std::int64_t kLengthPlace = 2 * sizeof(void*);

struct ScalarProgram {
  codegen::Program program;
  // Where the frame holds the lists of the inputs' and the outputs' pointers, and then an open length.
  std::int64_t lists = 0;
  std::vector<Tensor> constants{};
};

// Without `op`, the inputs are row-major.
ScalarProgram unrolled(const SubgraphData& body, const KernelContext* op) {
  codegen::Builder code;
  Unroller unroller(code);
  const std::int64_t lists = code.reserve(kLengthPlace + sizeof(std::int64_t));
  if (op != nullptr && op->attribute<std::int64_t>("length") > 0)
    unroller.set_open_length(code.load(int64, {.offset = lists + kLengthPlace}, true));
  const auto operands = [&](const Ids& variables, std::int64_t list) {
    const codegen::Value pointers = code.load(kPointer, {.offset = list}, true);
    std::vector<Array> arrays;
    arrays.reserve(variables.size());
    for (const Id variable : variables) {
      const TensorType& type = body.graph->type(variable);
      const auto offset = static_cast<std::int64_t>(arrays.size() * sizeof(void*));
      arrays.push_back(ArrayBuilder::at(type.dtype, type.shape.sizes(),
                                        {.base = code.load(kPointer, {.base = pointers, .offset = offset}, true)}));
    }
    return arrays;
  };
  std::vector<Array> inputs = operands(body.inputs, lists);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    inputs[i].right = Array::Right::fixed;
    if (op != nullptr) inputs[i].memory->strides = op->strides(i);
  }
  unroller.run_into(body, std::move(inputs), operands(body.outputs, lists + static_cast<std::int64_t>(sizeof(void*))));
  return {.program = code.finish(), .lists = lists, .constants = unroller.arrays().take_constants()};
}

// A program that is one loop first copies each large carry to its result, unless the two have the same memory.
void offer_carries(const KernelContext& op, const SubgraphData& body) {
  const NodeData& loop = body.graph->nodes[body.order.front()];
  if (body.order.size() > 1 || !loop.is_any_of(builtin::scan, builtin::while_loop)) return;
  const std::int64_t carries =
      loop.is(builtin::scan) ? loop.context().attribute<std::int64_t>("carries") : loop.output_count - std::int64_t{1};
  for (std::size_t output = 0; output < body.outputs.size(); ++output) {
    const Id carry = body.outputs[output] - loop.first_output;
    if (carry >= carries || std::ranges::count(loop.inputs, loop.inputs[carry]) > 1) continue;
    const auto input =
        static_cast<std::size_t>(std::ranges::find(body.inputs, loop.inputs[carry]) - body.inputs.begin());
    if (input < body.inputs.size() && product(op.sizes(input)) > tuning::kMostUnrolledElements &&
        is_row_major(op.sizes(input), op.strides(input))) {
      ops::offer_overwrite(op, {.output = output, .input = input});
    }
  }
}

struct ScalarRoutine {
  std::unique_ptr<const codegen::Routine> routine;
  std::int64_t lists;
  std::vector<Tensor> constants;
};

Kernel bind_scalar_program(const KernelContext& op) {
  const SubgraphData& body = Access::data(op.attribute<Subgraph>("body"));
  const auto& symbols = op.attribute<Sizes>("symbols");
  const auto length = op.attribute<std::int64_t>("length");
  offer_carries(op, body);
  Sizes key = length > 0 ? Sizes() : symbols;
  for (std::size_t i = 0; i < op.input_count(); ++i) std::ranges::copy(op.strides(i), std::back_inserter(key));
  const auto translate = [&]() -> std::shared_ptr<const void> {
    try {
      ScalarProgram made =
          symbols.empty() ? unrolled(body, &op) : unrolled(substituted(body, Shape(symbols).dims()), &op);
      return std::make_shared<const ScalarRoutine>(
          ScalarRoutine{codegen::make_routine(made.program), made.lists, std::move(made.constants)});
    } catch (const CannotUnroll&) {
      throw NotYetKnown("the region cannot be a register program for these sizes");
    }
  };
  const auto made = std::static_pointer_cast<const ScalarRoutine>(shared_translation(body, std::move(key), translate));
  return {.run =
              [made, length](const KernelCall& call) {
                std::byte* const frame = made->routine->frame(call.workspace);
                const std::array<const void*, 2> pointers{static_cast<const void*>(call.inputs),
                                                          static_cast<const void*>(call.outputs)};
                std::memcpy(frame + made->lists, static_cast<const void*>(pointers.data()), sizeof(pointers));
                std::memcpy(frame + made->lists + kLengthPlace, &length, sizeof(length));
                made->routine->run(frame);
              },
          .workspace_bytes = made->routine->bytes()};
}

TensorTypes infer_scalar_program(const InferContext& op) {
  const SubgraphData& body = Access::data(op.attribute<Subgraph>("body"));
  TensorTypes types;
  types.reserve(body.outputs.size());
  for (const Id output : body.outputs) types.push_back(body.graph->type(output));
  return types;
}

OpDef scalar_program_record(Trait more) {
  return {
      .name = "scalar_program",
      .inputs = {0, Arity::kAny},
      .outputs = {1, Arity::kAny},
      .attributes = {{"body", AttributeKind::subgraph}, {"symbols", Sizes{}}, {"length", 0}},
      .traits = Trait::any_dtype | Trait::strided | more,
      .infer = infer_scalar_program,
      .kernel = bind_scalar_program,
  };
}

}  // namespace

const OpDef& scalar_program_op(bool is_infallible) {
  static const OpDef& safe = *lasting(scalar_program_record(Trait::infallible));
  static const OpDef& checking = *lasting(scalar_program_record(Trait::checks_indices));
  return is_infallible ? safe : checking;
}

bool can_unroll(const SubgraphData& body) {
  // A register program reorders its calls, and drops those whose results it does not read.
  if (std::ranges::any_of(body.order, [&](Id node) { return has_effect(body.graph->nodes[node]); })) return false;
  try {
    unrolled(body, nullptr);
    return true;
  } catch (const CannotUnroll&) {
    return false;
  } catch (const Error&) {
    // A branch may be wrong for shapes with which it is never taken. An ordinary plan then fails only if it runs.
    return false;
  }
}

}  // namespace dodiff::compiler
