// The nodes that neither index nor hold a subgraph.
#include <algorithm>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "base/serial_workers.hpp"
#include "base/sizes.hpp"
#include "compiler/passes/rewriter.hpp"
#include "compiler/passes/shapes.hpp"
#include "compiler/tuning.hpp"
#include "compiler/unroll/unroller.hpp"
#include "interpreter/binding.hpp"
#include "kernels/elementwise/program.hpp"
#include "ops/support/unrolling.hpp"

namespace dodiff::compiler {
namespace {

struct NoSubgraphs final : SubgraphBinder {
  Kernel bind(const Subgraph& /*subgraph*/, const std::vector<Facts>& /*inputs*/,
              const TensorTypes& /*outputs*/) const override {
    throw CannotUnroll();
  }
};

template <class Rule>
auto with_kernel_context(const GraphData& graph, const NodeData& node, const Rule& rule) {
  const NodeView view(graph, node);
  return rule(KernelContext(view.context(), view.outputs(), NoSubgraphs()));
}

// Makes the errors of a call name its node.
ArrayBuilder::Callee naming(std::string node, ArrayBuilder::Callee callee) {
  return [node = std::move(node), callee = std::move(callee)](void* const* operands) {
    try {
      callee(operands);
    } catch (const Error&) {
      rethrow_within(node);
    }
  };
}

}  // namespace

Array Unroller::add_view(Site& site) {
  Array& input = *site.inputs[0];
  const NodeView view(site.graph, site.node);
  const TensorType& type = site.output_type();
  Array result{.dtype = type.dtype, .sizes = type.shape.sizes()};
  const auto layout_in = [&](Sizes strides) { return view_of(view.context(), type, {.strides = std::move(strides)}); };

  const bool has_registers = !input.elements.empty() || (input.constant.defined() && input.is_small());
  std::optional<Layout> layout;
  if (code_.lanes() == 1 && (!result.is_small() || !has_registers)) {
    arrays_.place(input);
    layout = layout_in(input.memory->strides);
    if (!layout && !input.is_small()) arrays_.place_densely(input);
    if (!layout) layout = layout_in(input.memory->strides);
  }
  if (!layout) {
    layout = layout_in(row_major_strides(input.sizes));
    if (!layout) fail("its view rule gives no layout for a row-major input");
    const Registers& elements = arrays_.elements(input);
    for (const std::int64_t position : ops::element_positions(result.sizes, *layout))
      result.elements.push_back(elements[position]);
    return result;
  }
  result.memory = {.start = input.address(layout->offset), .strides = std::move(layout->strides)};
  result.right = handed_over(site, 0, site.inputs).right;
  if (result.right == Array::Right::borrowed && result.is_small()) {
    arrays_.elements(result);
    result.memory.reset();
  } else if (input.right == Array::Right::owned && !site.is_last[0]) {
    input.right = Array::Right::borrowed;
  }
  return result;
}

Registers Unroller::apply_rule(Site& site, std::span<const Registers> inputs) {
  const NodeView view(site.graph, site.node);
  const TensorType& type = site.output_type();
  Registers elements = site.node.op->unroll({view.context(), type, inputs, typed_});
  if (typed_.take_refusal()) return {};
  for (const Register& element : elements) {
    if (element.builder() != &typed_ || element.dtype() != type.dtype)
      fail("its unroll rule gives something other than a register of {}", type.dtype);
  }
  return elements;
}

Array Unroller::add_elementwise(Site& site) {
  const OpDef& op = *site.node.op;
  Array result{.dtype = site.output_type().dtype, .sizes = site.output_type().shape.sizes()};
  const std::int64_t count = result.count();
  if (is_half(result.dtype) || (code_.lanes() == 1 && !result.is_small())) throw CannotUnroll();
  // For each input, the element that each of the result's reads.
  std::vector<Sizes> positions;
  const auto find_positions = [&] {
    for (std::size_t i = positions.size(); i < site.inputs.size(); ++i) {
      positions.push_back(ops::broadcast_positions(site.inputs[i]->sizes, result.sizes));
    }
  };
  if (count > 1) find_positions();

  // Storing an operand for the op's loop would cost as much as computing the result.
  const auto is_scattered = [&](const Array* input) {
    return input->count() > 1 && !input->constant.defined() && !(input->is_dense() && input->count() == count);
  };
  const bool is_inline = op.has(Trait::costly)
                             ? count <= tuning::kMostScalarCalls
                             : count <= tuning::kMostInlineElements || std::ranges::any_of(site.inputs, is_scattered);
  if (op.unroll && (is_inline || code_.lanes() > 1)) {
    std::vector<Registers> inputs(site.inputs.size(), Registers(1));
    for (std::int64_t element = 0; element < count; ++element) {
      for (std::size_t i = 0; i < inputs.size(); ++i)
        inputs[i][0] = arrays_.elements(*site.inputs[i])[count == 1 ? 0 : positions[i][element]];
      const Registers computed = apply_rule(site, inputs);
      if (computed.empty()) break;
      result.elements.push_back(computed.front());
    }
    if (std::ssize(result.elements) == count) return result;
  }
  find_positions();
  return call_loop(site, with_kernel_context(site.graph, site.node, op.loop), positions);
}

Array Unroller::call_loop(Site& site, const Loop& loop, const std::vector<Sizes>& positions) {
  constexpr std::size_t kMostOperands = kernels::Program::kMostOperands;
  if (site.inputs.size() >= kMostOperands) throw CannotUnroll();
  const std::int64_t lanes = code_.lanes();
  const std::int64_t count = std::ssize(positions.front());
  // An operand in scratch memory, with all lanes of each element together.
  const auto in_scratch = [&](std::size_t part, DType dtype) {
    if (lanes > 1 && !is_floating(dtype)) throw CannotUnroll();
    return ArrayBuilder::at(dtype, {count * lanes}, arrays_.scratch(part, memory_for(count * lanes, size_of(dtype))));
  };
  const DType dtype = site.output_type().dtype;
  const bool stays_in_memory = lanes == 1 && count > tuning::kMostInlineElements;
  Array result = stays_in_memory ? room_for(site, 0) : in_scratch(0, dtype);
  codegen::Values operands{arrays_.pointer(result)};
  std::uint64_t repeated = 0;  // a bit for each operand
  for (std::size_t i = 0; i < site.inputs.size(); ++i) {
    Array& input = *site.inputs[i];
    const bool repeats = lanes == 1 && input.count() == 1;
    repeated |= std::uint64_t{repeats} << (i + 1);
    if (input.constant.defined() && lanes == 1) arrays_.place(input);
    if (input.is_dense() && (repeats || input.count() == count)) {
      operands.push_back(arrays_.pointer(input));
      continue;
    }
    const Array room = in_scratch(i + 1, input.dtype);
    for (std::int64_t element = 0; element < (repeats ? 1 : count); ++element)
      typed_.store(room.address(element * lanes), arrays_.elements(input)[positions[i][element]]);
    operands.push_back(arrays_.pointer(room));
  }
  ArrayBuilder::Callee callee = [loop, repeated, size = operands.size(),
                                 columns = count * lanes](void* const* pointers) {
    // Only the operands that there are get written, which saves clearing the rest on each call.
    alignas(LoopOperand) std::array<std::byte, kMostOperands * sizeof(LoopOperand)> room;  // NOLINT(*-member-init)
    auto* const all = reinterpret_cast<LoopOperand*>(room.data());
    for (std::size_t i = 0; i < size; ++i)
      std::construct_at(all + i, LoopOperand{.data = pointers[i], .repeated = (repeated >> i & 1U) != 0});
    loop.function(all, 1, columns, loop.parameters);
  };
  arrays_.call(operands,
               site.node.op->has(Trait::infallible) ? std::move(callee) : naming(describe(), std::move(callee)));
  if (stays_in_memory) return result;
  Array loaded{.dtype = dtype, .sizes = site.output_type().shape.sizes()};
  for (std::int64_t element = 0; element < count; ++element)
    loaded.elements.push_back(typed_.load(dtype, result.address(element * lanes), false));
  return loaded;
}

std::vector<Array> Unroller::call_kernel(Site& site) {
  if (code_.lanes() > 1) throw CannotUnroll();
  codegen::Values operands;
  for (Array* input : site.inputs) {
    if (!input->is_small()) throw CannotUnroll();
    arrays_.place_densely(*input);
    operands.push_back(arrays_.pointer(*input));
  }
  std::vector<Array> results;
  for (std::size_t output = 0; output < site.node.output_count; ++output) {
    if (site.output_type(output).shape.element_count().size() > tuning::kMostUnrolledElements) throw CannotUnroll();
    operands.push_back(arrays_.pointer(results.emplace_back(room_for(site, output))));
  }
  const Kernel kernel = with_kernel_context(site.graph, site.node, [](const KernelContext& op) {
    return bind_kernel(op.op().loop ? Route::nothing : Route::kernel, op);
  });
  operands.push_back(code_.pointer(arrays_.scratch(0, kernel.workspace_bytes), uint8));
  operands.push_back(code_.pointer(arrays_.scratch(1, kernel.scratch_bytes), uint8));
  arrays_.call(operands, naming(describe(), [run = kernel.run, inputs = site.inputs.size(),
                                             end = operands.size() - 2](void* const* pointers) {
                 SerialWorkers workers(static_cast<std::byte*>(pointers[end + 1]));
                 run({.inputs = pointers,
                      .outputs = pointers + inputs,
                      .workspace = static_cast<std::byte*>(pointers[end]),
                      .workers = &workers});
               }));
  return results;
}

}  // namespace dodiff::compiler
