#include <algorithm>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builder.hpp"
#include "graph/inference.hpp"
#include "kernels/control/control_flow.hpp"
#include "ops/control/loops.hpp"
#include "ops/support/overwrites.hpp"

namespace dodiff::ops {
namespace {

// What a while_loop node's attributes and inputs say.
struct WhileSignature {
  explicit WhileSignature(const InferContext& op)
      : condition(op.attribute<Subgraph>("condition")),
        body(op.attribute<Subgraph>("body")),
        carries(output_count(body)) {
    if (std::min(input_count(body), input_count(condition)) <= carries) {
      fail("the body and the condition must take the index, and then the {} carries that the body gives", carries);
    }
    require_input_count(op, carries + invariants(body) + invariants(condition));
    body_arguments = iteration_facts(op, carries, {}, input_facts(op, carries, invariants(body)));
    condition_arguments =
        iteration_facts(op, carries, {}, input_facts(op, carries + invariants(body), invariants(condition)));
  }
  std::size_t invariants(const Subgraph& subgraph) const { return input_count(subgraph) - 1 - carries; }

  Subgraph condition;
  Subgraph body;
  std::size_t carries;
  std::vector<Facts> body_arguments;
  std::vector<Facts> condition_arguments;
};

TensorTypes infer_while(const InferContext& op) {
  const WhileSignature loop(op);
  count_attribute(op, "segment", std::numeric_limits<std::ptrdiff_t>::max());
  const TensorTypes verdicts = types_of(infer_subgraph(loop.condition, loop.condition_arguments));
  if (verdicts.size() != 1) fail("the condition must give one result, not {}", verdicts.size());
  require_predicate(verdicts.front(), message("the condition's result, {},", verdicts.front()));
  require_steady_carries(op, loop.carries, types_of(infer_subgraph(loop.body, loop.body_arguments)));
  return chained(types_of(input_facts(op, 0, loop.carries)), {index_type()});
}

Kernel bind_while(const KernelContext& op) {
  const WhileSignature loop(op);
  const TensorTypes types = range_of(output_types(op), 0, loop.carries);
  kernels::WhileLayout layout{.body_invariants = loop.invariants(loop.body),
                              .condition_invariants = loop.invariants(loop.condition)};
  for (const TensorType& type : types) layout.carry_bytes.push_back(byte_count(type));
  TensorType verdict = infer_subgraph(loop.condition, loop.condition_arguments).front().type;
  verdict.shape = Sizes(verdict.shape.dims().size(), 1);
  Kernel condition = op.binder().bind(loop.condition, loop.condition_arguments, {verdict});
  BoundSubgraph body = bind_in_place(op, loop.body, loop.body_arguments, types);
  for (std::size_t i = 0; i < loop.carries; ++i) {
    layout.in_place.push_back(body.allows({.output = i, .input = 1 + i}));
    if (layout.in_place.back()) offer_overwrite(op, {.output = i, .input = i});
  }
  return kernels::while_kernel(std::move(layout), std::move(condition), std::move(body.kernel));
}

// Once the trips are counted, the loop is a scan.
Gradients differentiate_while(const DiffContext& op) {
  const While loop = While::of(op);
  const Variable trips = op.output(loop.carries.size());
  const Scan counted{.graph = loop.graph,
                     .body = loop.body,
                     .carries = loop.carries,
                     .invariants = loop.body_invariants,
                     .length = trips};
  const auto run = [&](const Variables& /*inputs*/) {
    return (loop.options.checkpoint ? counted.add_in_segments(loop.options.segment) : counted.add()).carries;
  };
  const Pullback pullback(op);
  return pullback.placed(counted_block(trips, [&] { return pullback(run); }));
}

// Each entry of the batch stops in its own time. It carries its own count of trips and whether it goes on, and the
// loop ends when none does.
std::vector<Batched> batch_ragged_while(const BatchContext& op, const While& loop) {
  const std::size_t carries = loop.carries.size();
  const std::vector<Batched> invariants = rest_of(as_batched(op.inputs(), batched_inputs(op)), carries);
  const std::size_t state = carries + 2;
  // The arguments of `start` and `advance` are the index, the carries, the count, the flag and the invariants.
  const auto test = [&](const Variable& index, const Variables& current, const Variables& arguments) {
    const Variables constants = rest_of(arguments, 1 + state + loop.body_invariants.size());
    return reshape(loop.condition(loop.graph, chained(chained({index}, current), constants)).front(), {});
  };
  const auto start = [&](const Variables& arguments) {
    const Variables current = range_of(arguments, 1, carries);
    return chained(current, {arguments.front(), test(arguments.front(), current, arguments)});
  };
  const auto advance = [&](const Variables& arguments) {
    const auto step = [&] {
      const Variables constants = range_of(arguments, 1 + state, loop.body_invariants.size());
      const Variables next = loop.body(loop.graph, chained(range_of(arguments, 0, 1 + carries), constants));
      const Variable count = arguments.front() + 1;
      return chained(next, {count, test(count, next, arguments)});
    };
    return cond(arguments[state], step, [&] { return range_of(arguments, 1, state); });
  };
  const Mask every(state, true);
  const Batched zero(loop.graph.constant(Tensor::scalar(std::int64_t{0})), false);
  const std::vector<Batched> initial = chained(as_batched(loop.carries, batched_inputs(op)), {zero, zero});

  While mapped = loop;
  mapped.carries = map_over_batch(op, start, chained(chained({zero}, initial), invariants), every);
  const auto any_goes_on = [](const Variables& current, const Variable& /*index*/) {
    return Variables{any(current.back())};
  };
  const auto step_all = [&](const Variables& current, const Variable& index) {
    const std::vector<Batched> arguments = chained({Batched(index, false)}, as_batched(current, every));
    return map_over_batch(op, advance, chained(arguments, invariants), every);
  };
  return as_batched(range_of(mapped.with_functions(any_goes_on, step_all).add(), 0, carries + 1), every);
}

std::vector<Batched> batch_while(const BatchContext& op) {
  const While loop = While::of(op);
  const std::size_t carries = loop.carries.size();
  const Mask inputs = batched_inputs(op);
  const std::size_t operands = carries + loop.body_invariants.size();
  const Mask body_arguments =
      chained({false}, widened_operands(loop.body, carries, range_of(inputs, 0, operands), Flow::elements));
  const Mask condition_arguments = chained(range_of(body_arguments, 0, 1 + carries), rest_of(inputs, operands));
  if (batched_results(loop.condition, condition_arguments).front()) return batch_ragged_while(op, loop);

  const Mask results = range_of(body_arguments, 1, carries);
  While mapped = loop;
  for (std::size_t i = 0; i < carries; ++i) {
    if (results[i]) mapped.carries[i] = op.batched_input(i);
  }
  const auto test = [&](const Variables& current, const Variable& index) {
    const Variables arguments = chained(chained({index}, current), loop.condition_invariants);
    return map_over_batch(op, function_of(loop.graph, loop.condition), as_batched(arguments, condition_arguments),
                          {false});
  };
  const auto step = [&](const Variables& current, const Variable& index) {
    const Variables arguments = chained(chained({index}, current), loop.body_invariants);
    return map_over_batch(op, function_of(loop.graph, loop.body), as_batched(arguments, body_arguments), results);
  };
  return as_batched(mapped.with_functions(test, step).add(), chained(results, {false}));
}

}  // namespace

While While::of(const BuildContext& op) {
  const auto& body = op.attribute<Subgraph>("body");
  const std::size_t carries = output_count(body);
  const std::size_t operands = input_count(body) - 1;
  return {
      .graph = op.graph(),
      .condition = op.attribute<Subgraph>("condition"),
      .body = body,
      .carries = range_of(op.inputs(), 0, carries),
      .body_invariants = range_of(op.inputs(), carries, operands - carries),
      .condition_invariants = rest_of(op.inputs(), operands),
      .options = {.checkpoint = op.attribute<bool>("checkpoint"), .segment = op.attribute<std::int64_t>("segment")}};
}

While While::with_functions(const LoopFunction& test, const LoopFunction& step) const {
  const auto close = [&](const LoopFunction& function) {
    return trace_subgraph(graph, chained({index_type()}, types_of(carries)), [&](const Variables& arguments) {
      return function(rest_of(arguments, 1), arguments.front());
    });
  };
  const Closure tested = close(test);
  const Closure stepped = close(step);
  if (output_count(stepped.subgraph) != carries.size()) {
    fail("while_loop: the loop has {} carries, but its body gives {}", carries.size(), output_count(stepped.subgraph));
  }
  return {.graph = graph,
          .condition = tested.subgraph,
          .body = stepped.subgraph,
          .carries = carries,
          .body_invariants = stepped.captures,
          .condition_invariants = tested.captures,
          .options = options};
}

Variables While::add() const {
  return add_node(
      graph, "while_loop", chained(chained(carries, body_invariants), condition_invariants),
      {{"condition", condition}, {"body", body}, {"checkpoint", options.checkpoint}, {"segment", options.segment}});
}

void add_while_ops(OpDefs& all) {
  all.push_back({
      .name = "while_loop",
      .summary = "Runs `body` for as long as `condition` holds. Each takes an index, the carries and its own inputs, "
                 "the body's first. It gives the last carries, and then the number of trips.",
      .onnx_name = "Loop",
      .tensorflow_name = "While",
      .inputs = {0, Arity::kAny},
      .outputs = {1, Arity::kAny},
      .attributes = {{"condition", AttributeKind::subgraph},
                     {"body", AttributeKind::subgraph},
                     {"checkpoint", false},
                     {"segment", 0}},
      .traits = Trait::any_dtype | Trait::costly,
      .infer = infer_while,
      .doDiff = differentiate_while,
      .batch = batch_while,
      .kernel = bind_while,
  });
}

}  // namespace dodiff::ops
