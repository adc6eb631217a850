#include <algorithm>

#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builder.hpp"
#include "graph/inference.hpp"
#include "graph/literals.hpp"
#include "ops/control/loops.hpp"
#include "ops/support/overwrites.hpp"
#include "ops/support/shape_rules.hpp"

// Ops that run a subgraph once, and differ from its nodes only in how they are transformed.
namespace dodiff {
namespace ops {
namespace {

const Subgraph& body_of(const OpContext& op) { return op.attribute<Subgraph>("body"); }

// A body reads the inputs from `first` on, as many as it takes.
TensorTypes infer_body(const InferContext& op, std::size_t first) {
  return types_of(infer_subgraph(body_of(op), input_facts(op, first, input_count(body_of(op)))));
}

// The shape rule of an op whose body takes all its inputs from `kFirst` on.
template <std::size_t kFirst>
TensorTypes infer_block(const InferContext& op) {
  require_input_count(op, kFirst + input_count(body_of(op)));
  return infer_body(op, kFirst);
}

Variables inline_body(const BuildContext& op) {
  return body_of(op)(op.graph(), range_of(op.inputs(), 0, input_count(body_of(op))));
}

Graph graph_of_arguments(std::string_view function, const Variables& arguments) {
  if (arguments.empty()) fail("{}: at least one argument is needed", function);
  return arguments.front().graph();
}

Gradients differentiate_checkpoint(const DiffContext& op) {
  const Pullback pullback(op);
  Variables barrier(1);
  for (const Variable& cotangent : pullback.cotangents()) barrier.push_back(stop_gradient(cotangent));
  return pullback.placed(pullback([&](Variables inputs) {
    for (Variable& input : inputs) {
      barrier.front() = input;
      input = apply_op("after", barrier);
    }
    return body_of(op)(op.graph(), inputs);
  }));
}

std::vector<Batched> batch_checkpoint(const BatchContext& op) {
  const Mask inputs = batched_inputs(op);
  const Mask results = batched_results(body_of(op), inputs);
  const auto block = [&](const Variables& arguments) {
    return map_over_batch(op, function_of(op.graph(), body_of(op)), as_batched(arguments, inputs), results);
  };
  return as_batched(checkpoint(block, op.inputs()), results);
}

// The node's inputs are the arguments, what the body captures, and what the gradient captures. The gradient takes the
// arguments, the results, their cotangents and its captures.
struct CustomGradient {
  explicit CustomGradient(const OpContext& op)
      : body(body_of(op)), gradient(op.attribute<Subgraph>("gradient")), arguments(output_count(gradient)) {}

  template <class T>
  std::vector<T> gradient_operands(const std::vector<T>& inputs, const std::vector<T>& results,
                                   const std::vector<T>& cotangents) const {
    return chained(chained(chained(range_of(inputs, 0, arguments), results), cotangents),
                   rest_of(inputs, input_count(body)));
  }

  Subgraph body;
  Subgraph gradient;
  std::size_t arguments;
};

TensorTypes infer_custom_gradient(const InferContext& op) {
  const CustomGradient custom(op);
  const std::size_t given = custom.arguments + (2 * output_count(custom.body));
  if (input_count(custom.body) < custom.arguments || input_count(custom.gradient) < given) {
    fail(
        "the gradient must take the body's arguments, its results and their cotangents, and give one for each "
        "argument");
  }
  require_input_count(op, input_count(custom.body) + input_count(custom.gradient) - given);
  TensorTypes types = infer_body(op, 0);
  std::vector<Facts> results;
  for (const TensorType& type : types) results.push_back({.type = type});
  const std::vector<Facts> gradients =
      infer_subgraph(custom.gradient, custom.gradient_operands(input_facts(op, 0, op.input_count()), results, results));
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (provably_different(gradients[i].type, op.type(i))) {
      fail("the gradient of argument {}, {}, cannot be {}", i, op.describe(i), gradients[i].type);
    }
  }
  return types;
}

Gradients differentiate_custom_gradient(const DiffContext& op) {
  const CustomGradient custom(op);
  const SubgraphData& body = Access::data(custom.body);
  Mask seeded;
  Variables results;
  Variables cotangents;
  for (std::size_t i = 0; i < body.outputs.size(); ++i) {
    seeded.push_back(op.has_gradient(i));
    results.push_back(op.output(i));
    cotangents.push_back(op.gradient(i));
  }
  const Mask matters = leading_to(body, seeded, Flow::gradients);
  for (std::size_t i = custom.arguments; i < body.inputs.size(); ++i) {
    if (op.wants(i) && matters[body.inputs[i]]) {
      fail(
          "its function captures {}, which so has no gradient; make that an argument, or read it through stop_gradient",
          op.input(i));
    }
  }
  return custom.gradient(op.graph(), custom.gradient_operands(op.inputs(), results, cotangents));
}

std::vector<Batched> batch_custom_gradient(const BatchContext& op) {
  const CustomGradient custom(op);
  const std::vector<Batched> inputs = as_batched(op.inputs(), batched_inputs(op));
  const Mask batched = batched_inputs(op);
  const Mask every_result(output_count(custom.body), true);
  const auto given = [&](const Variables& arguments) {
    return chained(as_batched(arguments, batched), rest_of(inputs, custom.arguments));
  };
  const auto function = [&](const Variables& arguments) {
    const std::vector<Batched> operands = range_of(given(arguments), 0, input_count(custom.body));
    return map_over_batch(op, function_of(op.graph(), custom.body), operands, every_result);
  };
  const auto gradient = [&](const Variables& arguments, const Variables& results, const Variables& cotangents) {
    const std::vector<Batched> operands = custom.gradient_operands(given(arguments), as_batched(results, every_result),
                                                                   as_batched(cotangents, every_result));
    Variables gradients =
        map_over_batch(op, function_of(op.graph(), custom.gradient), operands, Mask(custom.arguments, true));
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      if (!batched[i]) gradients[i] = is_floating(arguments[i].dtype()) ? sum(gradients[i], 0) : Variable();
    }
    return gradients;
  };
  return as_batched(custom_gradient(function, gradient, range_of(op.inputs(), 0, custom.arguments)), every_result);
}

Variables run_counted_body(const BuildContext& op, const Variables& inputs) {
  return body_of(op)(op.graph(), rest_of(inputs, 1));
}

Gradients differentiate_counted_block(const DiffContext& op) {
  const Pullback pullback(op);
  const auto body = [&](const Variables& inputs) { return run_counted_body(op, inputs); };
  return pullback.placed(counted_block(op.input(0), [&] { return pullback(body); }));
}

std::vector<Batched> batch_counted_block(const BatchContext& op) {
  const Mask inputs = batched_inputs(op);
  if (!op.batched(0)) {
    const Mask results = batched_results(body_of(op), rest_of(inputs, 1));
    const std::vector<Batched> operands = rest_of(as_batched(op.inputs(), inputs), 1);
    const auto block = [&] { return map_over_batch(op, function_of(op.graph(), body_of(op)), operands, results); };
    return as_batched(counted_block(op.input(0), block), results);
  }
  // The sizes inside differ from entry to entry, so each has its turn.
  const auto run_entry = [&](const Variables& /*carries*/, const Variables& slices, const Variable& /*index*/) {
    Variables entry = spread(slices, inputs);
    for (std::size_t i = 0; i < entry.size(); ++i) {
      if (!entry[i].defined()) entry[i] = op.input(i);
    }
    return ScanResult{.outputs = add_node(op.graph(), op.op().name, entry, op.attributes())};
  };
  const Variables results =
      Scan{.graph = op.graph(), .sequences = chosen(op.inputs(), inputs)}.with_body(run_entry).add().outputs;
  return {results.begin(), results.end()};
}

// As a kernel the block runs on one thread. Inlined it has them all, but cuts the plan around it.
bool is_small_block(const InferContext& op) {
  constexpr std::size_t kMostBytes = std::size_t{64} << 10U;
  std::uint64_t bytes = 0;
  for (std::size_t i = 0; i < op.input_count(); ++i) bytes += nominal_bytes(op.type(i));
  return bytes <= kMostBytes;
}

Kernel bind_counted_block(const KernelContext& op) {
  BoundSubgraph body = bind_in_place(op, body_of(op), input_facts(op, 1, op.input_count() - 1), output_types(op));
  for (const auto [output, input] : body.overwrites) offer_overwrite(op, {.output = output, .input = 1 + input});
  Kernel kernel = std::move(body.kernel);
  kernel.run = [run = std::move(kernel.run)](KernelCall call) {
    ++call.inputs;
    run(call);
  };
  return kernel;
}

}  // namespace

Variables counted_block(const Variable& count, const std::function<Variables()>& block) {
  const Closure body = trace_subgraph(count.graph(), {}, [&](const Variables& /*none*/) { return block(); });
  if (output_count(body.subgraph) == 0) return {};
  return add_node(count.graph(), "counted_block", chained({count}, body.captures), {{"body", body.subgraph}});
}

void add_block_ops(OpDefs& all) {
  all.push_back({
      .name = "checkpoint",
      .summary = "Runs `body`. Its gradient computes the body's values again instead of keeping them.",
      .inputs = {1, Arity::kAny},
      .outputs = {1, Arity::kAny},
      .attributes = {{"body", AttributeKind::subgraph}},
      .traits = Trait::any_dtype | Trait::costly,
      .infer = infer_block<0>,
      .doDiff = differentiate_checkpoint,
      .batch = batch_checkpoint,
      .decompose = inline_body,
  });
  all.push_back({
      .name = "after",
      .summary = "The first input, once the others exist. What is computed from it is not merged with earlier work.",
      .inputs = {1, Arity::kAny},
      .traits = Trait::any_dtype,
      .infer = same_as_input,
      .contents = same_contents,
      .doDiff = [](const DiffContext& op) -> Gradients { return {op.gradient()}; },
      .batch = [](const BatchContext& op) -> std::vector<Batched> {
        return {{apply_op("after", op.inputs()), op.batched(0)}};
      },
      .view = [](const KernelContext& /*op*/, const Layout& input) -> std::optional<Layout> { return input; },
  });
  all.push_back({
      .name = "custom_gradient",
      .summary = "Runs `body`, and is differentiated by `gradient`, which takes the arguments, the results and their "
                 "cotangents. The inputs are the arguments, the body's other inputs and the gradient's.",
      .inputs = {1, Arity::kAny},
      .outputs = {1, Arity::kAny},
      .attributes = {{"body", AttributeKind::subgraph}, {"gradient", AttributeKind::subgraph}},
      .traits = Trait::any_dtype | Trait::costly,
      .infer = infer_custom_gradient,
      .doDiff = differentiate_custom_gradient,
      .batch = batch_custom_gradient,
      .decompose = inline_body,
  });
  all.push_back({
      .name = "counted_block",
      .summary = "Runs `body` on the inputs after the first, whose value decides sizes inside the body but not those "
                 "of its results.",
      .inputs = {1, Arity::kAny},
      .outputs = {1, Arity::kAny},
      .attributes = {{"body", AttributeKind::subgraph}},
      .traits = Trait::any_dtype | Trait::costly,
      .infer = infer_block<1>,
      .doDiff = differentiate_counted_block,
      .batch = batch_counted_block,
      .decompose = [](const BuildContext& op) { return run_counted_body(op, op.inputs()); },
      .kernel = bind_counted_block,
      .accepts = is_small_block,
  });
}

}  // namespace ops

Variables checkpoint(const GraphFunction& block, const Variables& arguments, SourceLocation where) {
  if (has_literals(arguments)) {
    return using_constants(arguments, {}, [&](const Variables& typed) { return checkpoint(block, typed, where); });
  }
  const Graph graph = ops::graph_of_arguments("checkpoint", arguments);
  note_location(Access::data(graph), where);
  Transaction transaction(Access::data(graph));
  const Closure body = trace_subgraph(graph, ops::types_of(arguments), block);
  if (ops::output_count(body.subgraph) == 0) return {};
  Variables results = add_node(graph, "checkpoint", ops::chained(arguments, body.captures), {{"body", body.subgraph}});
  transaction.commit();
  return results;
}

Variables custom_gradient(const GraphFunction& function, const GradientFunction& gradient, const Variables& arguments,
                          SourceLocation where) {
  if (has_literals(arguments)) {
    return using_constants(arguments, {},
                           [&](const Variables& typed) { return custom_gradient(function, gradient, typed, where); });
  }
  const Graph graph = ops::graph_of_arguments("custom_gradient", arguments);
  note_location(Access::data(graph), where);
  Transaction transaction(Access::data(graph));
  const TensorTypes types = ops::types_of(arguments);
  const Closure body = trace_subgraph(graph, types, function);
  const TensorTypes results = ops::types_of(body.subgraph.outputs());
  if (results.empty()) return {};
  const Closure rule =
      trace_subgraph(graph, ops::chained(ops::chained(types, results), results), [&](const Variables& all) {
        Variables gradients =
            gradient(ops::range_of(all, 0, types.size()), ops::range_of(all, types.size(), results.size()),
                     ops::rest_of(all, types.size() + results.size()));
        if (gradients.size() != types.size()) {
          fail("custom_gradient: the function has {} arguments, but is given {} gradients", types.size(),
               gradients.size());
        }
        for (std::size_t i = 0; i < gradients.size(); ++i) {
          if (!gradients[i].defined()) gradients[i] = zeros_like(all[i]);
          gradients[i] = filled_like(gradients[i], all[i]);
        }
        return gradients;
      });
  Variables outputs =
      add_node(graph, "custom_gradient", ops::chained(ops::chained(arguments, body.captures), rule.captures),
               {{"body", body.subgraph}, {"gradient", rule.subgraph}});
  transaction.commit();
  return outputs;
}

}  // namespace dodiff
