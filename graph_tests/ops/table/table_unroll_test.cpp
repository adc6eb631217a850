#include <algorithm>
#include <array>
#include <set>

#include "base/sizes.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/unroll/region_ops.hpp"
#include "dodiff/compile.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builder.hpp"
#include "ops/support/non_finite.hpp"
#include "ops/table/op_trial.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"

// The checks of the op table that run a row as a register program.
namespace dodiff::testing {
namespace {

constexpr std::int64_t kRows = 37;

SubgraphData lowered(const Trial& trial) {
  GraphData& graph = Access::data(trial.graph);
  SubgraphData function =
      compiler::specialize({graph.shared_from_this(), ids_in(graph, trial.inputs), ids_in(graph, trial.outputs)});
  compiler::lower(function);
  return function;
}

Tensors run_node(const OpDef& op, const Tensors& values, std::vector<Attribute> attributes) {
  const Graph graph;
  Variables inputs;
  for (const Tensor& value : values) inputs.push_back(graph.constant(value));
  return eval(build_outputs(Access::data(graph), op, inputs, std::move(attributes)), {}, {.threads = 1});
}

// Notes the ops of the trial's nodes, if it can be a program.
void check_as_scalars(const Trial& trial, DType precision, std::set<const OpDef*>& covered) {
  const SubgraphData function = lowered(trial);
  if (function.order.empty() || !compiler::can_unroll(function)) return;
  for (const Id node : function.order) covered.insert(function.graph->nodes[node].op);
  CHECK(close(run_node(compiler::scalar_program_op(false), trial.values, {Access::subgraph(function), Sizes{}, 0}),
              trial.evaluate(), precision));
}

// The same for many copies of the trial's values.
void check_with_lanes(const Row& row, DType dtype) {
  const auto argument = [](Trial& trial, const Tensor& value) {
    return squeeze(trial.feed(run_op("expand_dims", {value}, {{"axes", 0}}).front()), 0);
  };
  Trial trial(row, {.dtype = dtype, .argument = argument});
  for (Variable& output : trial.outputs) output = expand_dims(output, 0);
  const SubgraphData function = lowered(trial);
  const auto suits = [&](const VariableData& variable) {
    const TensorType& type = variable.facts.type;
    return (type.dtype == dtype || type.dtype == boolean) && type.shape.is_static() && type.shape.element_count() != 0;
  };
  const Sizes input_axes(trial.inputs.size());
  if (trial.inputs.empty() || !std::ranges::all_of(function.graph->variables, suits) ||
      !compiler::lane_cost(function, input_axes)) {
    return;
  }
  const auto repeated = [](Tensors tensors) {
    for (Tensor& tensor : tensors) {
      Sizes shape = tensor.shape();
      shape.front() = kRows;
      tensor = run_op("broadcast_to", {tensor}, {{"shape", shape}}).front();
    }
    return tensors;
  };
  CHECK(close(run_node(compiler::lane_program_op(), repeated(trial.values),
                       {Access::subgraph(function), input_axes, Sizes(trial.outputs.size())}),
              repeated(trial.evaluate()), dtype));
}

// One element of each input, if the op is elementwise: a program calls the op's loop for larger tensors.
Row element_of(Row row, std::int64_t position) {
  for (Tensor& input : row.inputs) {
    const Tensor flat = run_op("reshape", {input}, {{"shape", -1}}).front();
    input = flat.rows(position % flat.element_count(), (position % flat.element_count()) + 1).clone();
  }
  return row;
}

bool is_elementwise(const Row& row) {
  const auto has_elements = [](const Tensor& input) { return input.element_count() > 0; };
  return !row.build && op_named(row.op).loop && std::ranges::all_of(row.inputs, has_elements);
}

Tensor edge_values(DType dtype, std::size_t shift) {
  constexpr std::array kReals{kNaN, kInfinity, -kInfinity, 0.0,   -0.0, 1.0,  -1.0,
                              0.5,  -2.5,      6.0,        300.0, -3e9, 1e19, 1e-30};
  constexpr std::array<std::int64_t, 9> kIntegers{
      0, 1, -1, 2, -7, 127, -128, std::numeric_limits<std::int64_t>::min(), 65539};
  if (is_floating(dtype)) return doubles({}, {kReals.at(shift % kReals.size())}).cast(dtype);
  return longs({}, {kIntegers.at(shift % kIntegers.size())}).cast(dtype);
}

}  // namespace

TEST_CASE("register programs give the interpreter's values and derivatives", "[table][unroll]") {
  std::set<const OpDef*> covered;
  std::set<const OpDef*> expected;
  for_each_row([&](const Row& row) {
    if (op_named(row.op).unroll) expected.insert(&op_named(row.op));
    for (const DType dtype : {float64, float32}) {
      if (!is_small(row) || !fits(row, dtype)) continue;
      INFO(to_string(dtype));
      check_as_scalars(Trial(row, {.dtype = dtype}), dtype, covered);
      check_as_scalars(Trial(row, {.dtype = dtype}).with_gradients(), dtype, covered);
      check_with_lanes(row, dtype);
      for (std::int64_t position = 0; position < 4 && is_elementwise(row); ++position)
        check_as_scalars(Trial(element_of(row, position), {.dtype = dtype}), dtype, covered);
    }
  });
  for (const OpDef* op : expected) {
    INFO("no row is small enough to check the unroll rule of " << op->name);
    CHECK(covered.contains(op));
  }
}

TEST_CASE("register programs agree with the loops on extreme elements", "[table][unroll]") {
  std::set<std::string> done;
  for_each_row([&](const Row& plain) {
    if (!is_elementwise(plain) || !op_named(plain.op).unroll) return;
    for (const DType dtype : {float64, float32, int8, int64, uint32, uint64}) {
      Row row = plain;
      std::string key = row.op;
      for (Tensor& input : row.inputs) {
        input = edge_values(input.dtype() == boolean ? boolean : dtype, 5);
        key += to_string(input.dtype());
      }
      for (const auto& [name, value] : row.attributes) key += to_string(value);
      std::optional<Trial> trial;
      try {
        if (done.insert(key).second) trial.emplace(row, TrialOptions{.dtype = dtype == float32 ? float32 : float64});
      } catch (const Error&) {
        continue;  // the op does not take this type
      }
      if (!trial || !compiler::can_unroll(lowered(*trial))) continue;
      const Graph graph;
      Variables inputs;
      for (const Tensor& value : trial->values) inputs.push_back(graph.placeholder("", value.dtype(), {}));
      const Variable result = build_outputs(Access::data(graph), compiler::scalar_program_op(false), inputs,
                                            {Access::subgraph(lowered(*trial)), Sizes{}, 0})[0];
      const Function program = compile(inputs, {result});
      for (std::size_t turn = 0; turn < (inputs.size() == 1 ? 14 : 14 * 14); ++turn) {
        Tensors values;
        for (const Variable& input : inputs)
          values.push_back(edge_values(input.dtype(), std::array{turn % 14, turn / 14, turn / 5}.at(values.size())));
        Tensors wanted;
        INFO(to_string(values.front()) << " and " << to_string(values.back()));
        try {
          wanted = run_op(row.op, values, row.attributes);
        } catch (const Error& error) {
          CHECK_THROWS_WITH(program(values), says(std::string(error.cause())));
          continue;
        }
        CHECK(close(program(values), wanted, dtype == float32 ? float32 : float64));
      }
    }
  });
}

}  // namespace dodiff::testing
