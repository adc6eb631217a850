#include <algorithm>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builder.hpp"
#include "graph/inference.hpp"
#include "graph/literals.hpp"
#include "graph/random_state.hpp"
#include "kernels/control/control_flow.hpp"
#include "ops/control/literal_results.hpp"
#include "ops/control/loops.hpp"
#include "ops/support/overwrites.hpp"
#include "ops/support/shape_rules.hpp"

namespace dodiff {
namespace ops {
namespace {

TensorType slice_type(const TensorType& sequence, std::string_view description) {
  if (!sequence.shape.has_rank()) return sequence;
  if (sequence.shape.rank() == 0) fail("the sequence {} has no axis to go along", description);
  return {.dtype = sequence.dtype, .shape = rest_of(sequence.shape.dims(), 1)};
}

// What a scan node's attributes and inputs say.
struct ScanSignature {
  explicit ScanSignature(const InferContext& op)
      : body(op.attribute<Subgraph>("body")),
        carries(count_attribute(op, "carries", op.input_count())),
        sequences(count_attribute(op, "sequences", op.input_count() - carries)) {
    if (input_count(body) == 0) fail("the body's first input must be the index");
    require_input_count(op, input_count(body) - 1);
    for (std::size_t i = carries; i < carries + sequences; ++i)
      slices.push_back(slice_type(op.type(i), op.describe(i)));
    arguments = iteration_facts(op, carries, slices, input_facts(op, carries + sequences, invariants()));
  }
  std::size_t invariants() const { return input_count(body) - 1 - carries - sequences; }

  Subgraph body;
  std::size_t carries;
  std::size_t sequences;
  TensorTypes slices;
  std::vector<Facts> arguments;
};

Dim scan_length(const InferContext& op, const ScanSignature& loop) {
  const Dims given = length_of(op.attribute("length")) ? op.dims("length") : unknown_dims(1);
  if (given.size() > 1) fail("the length must be one integer, not {}", Shape(given));
  if (given.empty() && loop.sequences == 0) fail("with no sequence, a length is needed");
  Dim length = given.empty() ? Dim::unknown() : given.front();
  if (length.is_static() && length.size() < 0) fail("the length {} is negative", length);
  for (std::size_t i = loop.carries; i < loop.carries + loop.sequences; ++i) {
    const Dim size = op.shape(i).has_rank() ? op.shape(i)[0] : Dim::unknown();
    if (provably_different(size, length)) {
      fail("the sequence {} has {} positions, but the loop has {} steps", op.describe(i), size, length);
    }
    if (length.is_unknown() || size.is_static()) length = size;
  }
  return length;
}

TensorTypes infer_scan(const InferContext& op) {
  const ScanSignature loop(op);
  const Dim length = scan_length(op, loop);
  TensorTypes results = types_of(infer_subgraph(loop.body, loop.arguments));
  require_steady_carries(op, loop.carries, results);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (i < loop.carries) {
      results[i] = op.type(i);
    } else if (results[i].shape.has_rank()) {
      results[i].shape = chained({length}, results[i].shape.dims());
    }
  }
  return results;
}

// Makes the stacked output the home of a carry that it repeats, if there is one that has none yet.
bool keeps_history(const SubgraphData& body, std::size_t output, std::vector<kernels::ScanCarry>& carries) {
  for (std::size_t i = 0; i < carries.size(); ++i) {
    const bool before_step = body.outputs[output] == body.inputs[1 + i];
    if (carries[i].history || (!before_step && body.outputs[output] != body.outputs[i])) continue;
    carries[i].history = {.output = output, .stride = carries[i].bytes, .before_step = before_step};
    return true;
  }
  return false;
}

Kernel bind_scan(const KernelContext& op) {
  ScanStep step = scan_step(op);
  const bool has_steps = step.layout.length > 0;
  BoundSubgraph body = has_steps ? bind_in_place(op, step.body, step.arguments, step.results) : BoundSubgraph();
  for (std::size_t i = 0; i < step.layout.carries.size(); ++i) {
    kernels::ScanCarry& carry = step.layout.carries[i];
    carry.in_place = !has_steps || (!carry.history && body.allows({.output = i, .input = 1 + i}));
    if (carry.in_place) offer_overwrite(op, {.output = i, .input = i});
  }
  return kernels::scan_kernel(std::move(step.layout), std::move(body.kernel));
}

// The batch axis goes behind the axis of the steps.
std::vector<Batched> batch_scan(const BatchContext& op) {
  const Scan loop = Scan::of(op);
  const std::size_t carries = loop.carries.size();
  const Mask operands = widened_operands(loop.body, carries, batched_inputs(op), Flow::elements);
  const Mask arguments = chained({false}, operands);
  Mask results = batched_results(loop.body, arguments);
  std::copy_n(operands.begin(), carries, results.begin());

  Scan mapped = loop;
  for (std::size_t i = 0; i < carries; ++i) {
    if (operands[i]) mapped.carries[i] = op.batched_input(i);
  }
  for (std::size_t i = 0; i < loop.sequences.size(); ++i) {
    if (operands[carries + i]) mapped.sequences[i] = move_axis(loop.sequences[i], 0, 1);
  }
  const auto step = [&](const Variables& current, const Variables& slices, const Variable& index) {
    const Variables all = chained(chained(chained({index}, current), slices), loop.invariants);
    return split_results(map_over_batch(op, function_of(loop.graph, loop.body), as_batched(all, arguments), results),
                         carries);
  };
  auto [finals, outputs] = mapped.with_body(step).add();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (results[carries + i]) outputs[i] = move_axis(outputs[i], 1, 0);
  }
  return as_batched(chained(finals, outputs), results);
}

// Whether only the data tell the number of steps, and no size depends on it.
bool is_counted_by_data(const Scan& loop) {
  if (loop.length.kind() != AttributeKind::variable || !loop.sequences.empty()) return false;
  const std::optional<Dims>& contents = Access::data(loop.length.as<Variable>()).facts.contents;
  return output_count(loop.body) == loop.carries.size() && (!contents || !is_spelled_out(*contents));
}

// A while loop needs no new plan for another number of steps, which may also differ within a batch.
ScanResult add_as_while_loop(const Scan& loop, const ScanOptions& options) {
  const Variable trips = reshape(loop.trips(), {});
  const While counted{.graph = loop.graph,
                      .carries = loop.carries,
                      .options = {.checkpoint = options.checkpoint, .segment = options.segment}};
  const auto test = [&](const Variables& /*carries*/, const Variable& index) { return Variables{index < trips}; };
  const auto step = [&](const Variables& carries, const Variable& index) {
    return loop.step(carries, {}, loop.reverse ? trips - 1 - index : index).carries;
  };
  return {.carries = range_of(counted.with_functions(test, step).add(), 0, loop.carries.size())};
}

Graph graph_for_scan(const Variables& initial, const Variables& sequences, const ScanOptions& options) {
  if (!initial.empty()) return initial.front().graph();
  if (!sequences.empty()) return sequences.front().graph();
  if (options.length && options.length->kind() == AttributeKind::variable)
    return options.length->as<Variable>().graph();
  fail("scan: a carry or a sequence is needed; to count steps, give it arange(graph, length)");
}

}  // namespace

ScanStep scan_step(const KernelContext& op) {
  const ScanSignature loop(op);
  const SubgraphData& body = Access::data(loop.body);
  kernels::ScanLayout layout{.length = scan_length(op, loop).size(),
                             .reverse = op.attribute<bool>("reverse"),
                             .invariants = loop.invariants()};
  for (const TensorType& type : loop.slices) layout.slice_strides.push_back(byte_count(type));
  Ids written = range_of(body.outputs, 0, loop.carries);
  TensorTypes types = range_of(output_types(op), 0, loop.carries);
  for (const TensorType& type : types) layout.carries.push_back({.bytes = byte_count(type)});
  for (std::size_t output = loop.carries; output < op.output_count(); ++output) {
    if (keeps_history(body, output, layout.carries)) continue;
    written.push_back(body.outputs[output]);
    types.push_back(slice_type(op.output_type(output), {}));
    layout.stacks.push_back({.output = output, .stride = byte_count(types.back())});
  }
  return {.layout = std::move(layout),
          .body = written == body.outputs ? loop.body : with_outputs(loop.body, std::move(written)),
          .arguments = loop.arguments,
          .results = std::move(types)};
}

Scan Scan::of(const BuildContext& op) {
  const std::size_t carries = count_attribute(op, "carries", op.inputs().size());
  const std::size_t sequences = count_attribute(op, "sequences", op.inputs().size());
  return {.graph = op.graph(),
          .body = op.attribute<Subgraph>("body"),
          .carries = range_of(op.inputs(), 0, carries),
          .sequences = range_of(op.inputs(), carries, sequences),
          .invariants = rest_of(op.inputs(), carries + sequences),
          .length = op.attribute("length"),
          .reverse = op.attribute<bool>("reverse")};
}

Scan Scan::with_body(const IndexedScanBody& function) const {
  TensorTypes types = chained({index_type()}, types_of(carries));
  for (const Variable& sequence : sequences) types.push_back(slice_type(sequence.type(), to_string(sequence)));
  Closure closure = trace_subgraph(graph, types, [&](const Variables& arguments) {
    const ScanResult result =
        function(range_of(arguments, 1, carries.size()), rest_of(arguments, 1 + carries.size()), arguments.front());
    if (result.carries.size() != carries.size()) {
      fail("scan: the loop has {} carries, but its body gives {}", carries.size(), result.carries.size());
    }
    return all_of(result);
  });
  Scan loop = *this;
  loop.body = std::move(closure.subgraph);
  loop.invariants = std::move(closure.captures);
  return loop;
}

Variable Scan::trips() const {
  return sequences.empty() ? as_variable(graph, length) : size_along(sequences.front(), 0);
}

ScanResult Scan::step(const Variables& current, const Variables& slices, const Variable& index) const {
  return split_results(body(graph, chained(chained(chained({index}, current), slices), invariants)), carries.size());
}

ScanResult Scan::add() const {
  if (output_count(body) == 0) return {};
  const Attributes attributes{{"body", body},
                              {"carries", carries.size()},
                              {"sequences", sequences.size()},
                              {"length", length},
                              {"reverse", reverse}};
  return split_results(add_node(graph, "scan", operands(), attributes), carries.size());
}

void add_scan_ops(OpDefs& all) {
  all.push_back({
      .name = "scan",
      .summary = "Runs `body` on an index, the carries, a slice of each sequence and the other inputs, once for each "
                 "position. It gives the last carries, and then the body's other results stacked.",
      .onnx_name = "Scan",
      .inputs = {0, Arity::kAny},
      .outputs = {1, Arity::kAny},
      .attributes = {{"body", AttributeKind::subgraph},
                     {"carries", 0},
                     {"sequences", 0},
                     {"length", Sizes{}},
                     {"reverse", false}},
      .traits = Trait::any_dtype | Trait::costly,
      .infer = infer_scan,
      .doDiff = differentiate_scan,
      .batch = batch_scan,
      .kernel = bind_scan,
  });
}

}  // namespace ops

ScanResult scan(const IndexedScanBody& body, const Variables& initial, const Variables& sequences,
                const ScanOptions& options, SourceLocation where) {
  if (options.segment < 0) fail("scan: the segment's length {} is negative", options.segment);
  if (has_numbers(initial)) {
    ScanResult result;
    ops::build_with_typed_carries(
        {.name = "scan",
         .initial = initial,
         .sequences = sequences,
         .length = options.length,
         .step = [&](const Variables& carries, const Variables& slices,
                     const Variable& index) { return body(carries, slices, index).carries; }},
        [&](const Variables& typed) { result = scan(body, typed, sequences, options, where); });
    return result;
  }
  const Graph graph = ops::graph_for_scan(initial, sequences, options);
  note_location(Access::data(graph), where);
  Transaction transaction(Access::data(graph));
  const ops::Scan header{.graph = graph,
                         .carries = initial,
                         .sequences = sequences,
                         .length = options.length.value_or(Integers()),
                         .reverse = options.reverse};
  const ops::Scan loop =
      header.with_body([&](const Variables& carries, const Variables& slices, const Variable& index) {
        const LoopIndexScope draws(graph, [&] { return index; });
        ScanResult next = body(carries, slices, index);
        next.carries = ops::typed_like_carries(std::move(next.carries), carries);
        return next;
      });
  // The plain node checks the call, whichever form is kept.
  ScanResult result = loop.add();
  if (ops::is_counted_by_data(loop) && !initial.empty()) {
    result = ops::add_as_while_loop(loop, options);
  } else if (options.checkpoint && ops::output_count(loop.body) > 0) {
    result = loop.add_in_segments(options.segment);
  }
  transaction.keep(ops::all_of(result));
  return result;
}

ScanResult scan(const ScanBody& body, const Variables& initial, const Variables& sequences, const ScanOptions& options,
                SourceLocation where) {
  const IndexedScanBody indexed = [&](const Variables& carries, const Variables& slices, const Variable& /*index*/) {
    return body(carries, slices);
  };
  return scan(indexed, initial, sequences, options, where);
}

}  // namespace dodiff
