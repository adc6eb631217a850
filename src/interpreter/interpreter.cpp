#include "interpreter/interpreter.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "graph/builder.hpp"
#include "graph/inference.hpp"
#include "graph/traversal.hpp"
#include "interpreter/finite_check.hpp"
#include "runtime/float_mode.hpp"

namespace dodiff {
namespace {

// Enough for a decomposition or two at every level of the deepest subgraph.
constexpr int kMaxExpansionDepth = 3 * kMaxNesting;

// Binding a kernel computes its constants, which the host's rounding and traps must not reach.
template <class Bind>
auto in_default_float_mode(const Bind& bind) {
  const runtime::FloatMode mode(false);
  return bind();
}

// A small loop whose operands are whole or single elements needs no program around it.
bool run_small_loop(const KernelContext& op, const Tensor& result, bool flush_subnormals) {
  constexpr std::int64_t kMostElements = 4096;
  std::array<LoopOperand, 4> operands;
  const std::int64_t count = result.element_count();
  if (count > kMostElements || op.input_count() >= operands.size()) return false;
  operands[0].data = result.bytes();
  for (std::size_t input = 0; input < op.input_count(); ++input) {
    const Tensor& value = op.facts(input).value;
    if (value.element_count() != count && value.element_count() != 1) return false;
    operands[input + 1] = {.data = value.bytes(), .repeated = value.element_count() != count};
  }
  const Loop loop = in_default_float_mode([&] { return op.op().loop(op); });
  const runtime::FloatMode mode(flush_subnormals);
  loop.function(operands.data(), 1, count, loop.parameters);
  return true;
}

bool is_reshape(const KernelContext& op) {
  const Sizes sizes = op.output_sizes();
  if (product(sizes) != op.facts(0).value.element_count()) return false;
  const Layout layout = view_of(op);
  return layout.offset == 0 && is_row_major(sizes, layout.strides);
}

// Whether the types that were inferred when the node was added are those of this run.
bool runs_as_declared(const GraphData& graph, const NodeData& node, std::span<const Facts* const> inputs) {
  if (node.has_variable_attributes()) return false;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Facts& declared = graph.variables[node.inputs[i]].facts;
    if (declared.type != inputs[i]->type || inputs[i]->contents) return false;
    // A shape rule may have read a constant, for which another value is now fed.
    if (declared.value.defined() && declared.value.bytes() != inputs[i]->value.bytes()) return false;
  }
  return std::ranges::all_of(node.outputs(), [&](Id output) { return graph.type(output).shape.is_static(); });
}

}  // namespace

Interpreter::Interpreter(EvalOptions options, bool flush_subnormals)
    : options_(std::move(options)), flush_subnormals_(flush_subnormals) {
  if (options_.threads != 0) runtime::thread_count(options_.threads);
  if (options_.check_finite) finite_check_ = std::make_shared<FiniteCheck>();
}

Interpreter::Values Interpreter::run_op(const InferContext& op, std::span<const Tensor> into) {
  TensorTypes types;
  for (Facts& result : infer_results(op)) types.push_back(std::move(result.type));
  if (!into.empty() && into.size() != types.size()) fail("it has {} results, not {}", types.size(), into.size());
  for (std::size_t i = 0; i < into.size(); ++i) {
    if (into[i].dtype() != types[i].dtype || provably_different(into[i].shape(), types[i].shape)) {
      fail("result {} is {}, but the tensor given for it is {}", i, types[i], into[i].type());
    }
  }
  return run_op(op, types, into);
}

Interpreter::Values Interpreter::run_op(const InferContext& op, std::span<const TensorType> types,
                                        std::span<const Tensor> into) {
  const Route route = route_of(op, types);
  if (is_expanded(route)) {
    Values results = run_expansion(route, op, types);
    for (Facts& result : results) {
      // It may be an input that `into` overwrites.
      if (!into.empty() && !result.value.is_unique()) result.value = result.value.clone();
    }
    for (std::size_t i = 0; i < into.size(); ++i) copy_result(results[i].value, into[i].type(), into[i].bytes());
    return results;
  }
  const KernelContext context(op, types, *this);
  Values results(types.size());
  if (route == Route::view && into.empty() && is_reshape(context)) {
    results[0] = facts_of(op.facts(0).value.reshaped(context.output_sizes()));
    return results;
  }
  for (std::size_t i = 0; i < types.size(); ++i) {
    results[i] = {.type = types[i],
                  .value = into.empty() ? Tensor::empty(types[i].dtype, types[i].shape.sizes()) : into[i]};
    if (finite_check_) finite_check_->forget(results[i].value);
  }
  if (route != Route::loop || !run_small_loop(context, results[0].value, flush_subnormals_)) {
    run_kernel(in_default_float_mode([&] { return bind_kernel(route, context); }), op, results);
  }
  for (Facts& result : results) {
    if (may_hold_sizes(result.type)) result = facts_of(result.value);
  }
  return results;
}

Interpreter::Values Interpreter::run_expansion(Route route, const InferContext& op, std::span<const TensorType> types) {
  if (expansion_depth_ == kMaxExpansionDepth) fail("its decomposition never ends");
  const Graph graph = anonymous_graph();
  GraphData& data = Access::data(graph);
  data.label = op.op().name;
  Variables inputs;
  Ids placeholders;
  Values arguments;
  for (std::size_t i = 0; i < op.input_count(); ++i) {
    // Sizes and predicates are constants, as the decomposition may turn on them.
    const Facts& input = op.facts(i);
    if (input.contents || (input.type.dtype == boolean && input.value.element_count() == 1)) {
      inputs.push_back(add_constant(data, input.value));
    } else {
      inputs.push_back(add_placeholder(data, input.type));
      placeholders.push_back(inputs.back().id());
      arguments.push_back(input);
    }
  }
  const Variables results = in_default_float_mode([&] { return expand(route, {op, graph, inputs}, types); });
  const SubgraphData function(data.shared_from_this(), std::move(placeholders), ids_in(data, results));
  // The nodes of a decomposition are not the user's, unless they come from a subgraph.
  const bool inlined = std::ranges::any_of(
      op.op().attributes, [](const AttributeDef& attribute) { return attribute.kind == AttributeKind::subgraph; });
  Interpreter inner(inlined ? options_ : EvalOptions{.threads = options_.threads}, flush_subnormals_);
  inner.expansion_depth_ = expansion_depth_ + 1;
  if (inlined) inner.finite_check_ = finite_check_;
  Values values = inner.run_body(function, std::move(arguments));
  for (std::size_t i = 0; i < values.size() && finite_check_ && !inlined; ++i) {
    if (values[i].value.is_unique()) finite_check_->forget(values[i].value);
  }
  return values;
}

void Interpreter::run_kernel(const Kernel& kernel, const InferContext& op, const Values& outputs) {
  std::vector<void*> operands;
  operands.reserve(op.input_count() + outputs.size());
  for (std::size_t i = 0; i < op.input_count(); ++i) operands.push_back(op.facts(i).value.bytes());
  for (const Facts& output : outputs) operands.push_back(output.value.bytes());
  const std::size_t own_bytes = aligned(kernel.workspace_bytes);
  workspace_.reserve(own_bytes + (kernel.parallel ? 0 : kernel.scratch_bytes));
  const auto run = [&](Workers& workers) {
    kernel.run({.inputs = operands.data(),
                .outputs = operands.data() + op.input_count(),
                .workspace = workspace_.data(),
                .workers = &workers});
  };
  if (kernel.parallel) {
    if (!team_) team_ = std::make_unique<runtime::Team>(options_.threads);
    team_->reserve_scratch(kernel.scratch_bytes);
    team_->run({.parallel = true, .flush_subnormals = flush_subnormals_}, run);
  } else {
    const runtime::FloatMode mode(flush_subnormals_);
    SerialWorkers workers(workspace_.data() + own_bytes);
    run(workers);
  }
}

Interpreter::Values Interpreter::run_node(GraphData& graph, Id node, std::span<const Facts* const> inputs) {
  const NodeData& data = graph.nodes[node];
  const auto operands = inputs.first(data.operand_count);
  Values results;
  try {
    if (data.output_count == 1 && runs_as_declared(graph, data, inputs)) {
      results = run_op({data.context(), operands}, std::span(&graph.type(data.first_output), 1), {});
    } else {
      std::vector<std::string_view> names;
      names.reserve(operands.size());
      for (const Id operand : data.operands()) names.emplace_back(graph.variables[operand].name);
      const std::vector<Attribute> attributes = resolve_attributes(data, inputs);
      results = run_op({{*data.op, attributes}, operands, names});
    }
    if (results.size() != data.output_count) fail("it has {} results here, not {}", results.size(), data.output_count);
  } catch (const Error&) {
    rethrow_within(describe_node(graph, data));
  }
  if (options_.check_finite || options_.listener) watch(graph, node, inputs, results);
  return results;
}

void Interpreter::watch(GraphData& graph, Id node, std::span<const Facts* const> inputs, const Values& outputs) {
  const NodeData& data = graph.nodes[node];
  const auto tensors_of = [](const Values& values) {
    std::vector<Tensor> tensors;
    for (const Facts& value : values) tensors.push_back(value.value);
    return tensors;
  };
  std::vector<Tensor> operands;
  for (const Facts* input : inputs.first(data.operand_count)) operands.push_back(input->value);
  if (options_.listener) options_.listener(Access::node(graph, node), operands, tensors_of(outputs));
  if (!finite_check_) return;
  finite_check_->follow(graph, node, operands, tensors_of(outputs), [&](const std::vector<Tensor>& others) {
    Values values(others.size());
    std::vector<const Facts*> all(inputs.begin(), inputs.end());
    for (std::size_t i = 0; i < others.size(); ++i) all[i] = &(values[i] = facts_of(others[i]));
    return tensors_of(Interpreter({.threads = options_.threads}, flush_subnormals_).run_node(graph, node, all));
  });
}

void Interpreter::check_result(const VariableData& variable, const Tensor& value) const {
  if (finite_check_) finite_check_->require_finite(variable, value);
}

Interpreter::Values Interpreter::run(const SubgraphData& function, Values arguments) {
  Values results = run_body(function, std::move(arguments));
  for (std::size_t i = 0; i < results.size(); ++i)
    check_result(function.graph->variables[function.outputs[i]], results[i].value);
  return results;
}

Interpreter::Values Interpreter::run_body(const SubgraphData& function, Values arguments) {
  GraphData& graph = *function.graph;
  Values values(graph.variables.size());
  std::vector<std::uint32_t> reads_left = count_reads(function);
  for (std::size_t i = 0; i < arguments.size(); ++i) values[function.inputs[i]] = std::move(arguments[i]);
  const auto value_of = [&](Id variable) {
    return values[variable].value.defined() ? &values[variable] : &graph.variables[variable].facts;
  };

  std::vector<const Facts*> inputs;
  for (const Id id : function.order) {
    const NodeData& node = graph.nodes[id];
    inputs.clear();
    for (const Id input : node.inputs) inputs.push_back(value_of(input));
    Id output = node.first_output;
    for (Facts& result : run_node(graph, id, inputs)) {
      if (reads_left[output] > 0) values[output] = std::move(result);
      ++output;
    }
    for (const Id input : node.inputs) {
      if (--reads_left[input] == 0) values[input] = {};
    }
  }
  Values results;
  for (const Id output : function.outputs) results.push_back(*value_of(output));
  return results;
}

Kernel Interpreter::bind(const Subgraph& subgraph, const std::vector<Facts>& inputs,
                         const std::vector<TensorType>& outputs) const {
  TensorTypes types;
  for (const Facts& input : inputs) types.push_back(input.type);
  return {.run = [subgraph, types, outputs, options = options_, flush = flush_subnormals_,
                  check = finite_check_](const KernelCall& call) {
    Values arguments;
    for (const TensorType& type : types) {
      void* data = const_cast<void*>(call.inputs[arguments.size()]);
      arguments.push_back(facts_of(Tensor::borrow(type.dtype, type.shape.sizes(), data)));
    }
    Interpreter inner(options, flush);
    inner.finite_check_ = check;
    const Values results = inner.run_body(Access::data(subgraph), std::move(arguments));
    for (std::size_t i = 0; i < results.size(); ++i) {
      copy_result(results[i].value, outputs[i], call.outputs[i]);
      if (check) check->follow_copy(i, results[i].value, call.outputs[i]);
    }
  }};
}

Tensor release(Facts value) { return value.value.is_unique() ? std::move(value.value) : value.value.clone(); }

void copy_result(const Tensor& value, const TensorType& type, void* target) {
  if (value.type() != type) fail("a result is {}, where {} is needed", value.type(), type);
  if (value.element_count() > 0) std::memmove(target, value.bytes(), value.byte_count());
}

}  // namespace dodiff
