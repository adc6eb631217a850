#pragma once

#include <algorithm>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "compiler/pool.hpp"
#include "compiler/recycler.hpp"
#include "compiler/segments.hpp"
#include "dodiff/compile.hpp"
#include "function/cell_access.hpp"
#include "function/number_arguments.hpp"
#include "function/snapshot.hpp"
#include "graph/inference.hpp"
#include "graph/listing.hpp"
#include "interpreter/feeds.hpp"
#include "interpreter/interpreter.hpp"
#include "kernels/gemm/precision.hpp"
#include "runtime/stopwatch.hpp"

namespace dodiff {

// What the copies of a Function share: its graph, its plans and the memory of its calls.
class Function::Implementation {
 public:
  using CellAccess = compiler::CellAccess;
  using Plan = runtime::Plan;
  using Stopwatch = runtime::Stopwatch;
  using Tensors = std::shared_ptr<std::vector<Tensor>>;

  Implementation(compiler::Snapshot snapshot, CompileOptions options, bool updates_parameter,
                 std::shared_ptr<const FreezeLog> log)
      : snapshot_(std::move(snapshot)),
        options_(std::move(options)),
        input_count_(snapshot_.function.inputs.size() - snapshot_.cells.size()),
        output_count_(snapshot_.function.outputs.size() - snapshot_.targets.size()),
        flushes_(options_.flush_subnormals && updates_parameter),
        constants_(std::move(log), std::move(snapshot_.constants)),
        cells_(snapshot_.cells, snapshot_.targets),
        plans_(snapshot_.function, updated_inputs(), options_.cache_bytes, options_.precision) {
    runtime::thread_count(options_.threads);
    if (options_.precision != float32 && options_.precision != bfloat16)
      fail("the precision must be float32 or bfloat16, not {}", options_.precision);
  }

  // The results, unless the caller gives tensors for them.
  Tensors call(std::span<const Tensor> inputs, const std::span<const Tensor>* into) {
    require_input_count(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].defined()) fail("the tensor for \"{}\" is null", variable(snapshot_.function.inputs[i]).name);
    }
    if (into != nullptr) check_outputs(inputs, *into);
    const auto lease = leases_.lease(options_.threads, flushes_);
    std::vector<Tensor>& arguments = lease->executor.arguments;
    // Neither the caller's tensors nor the cells' are held between calls.
    const std::unique_ptr<std::vector<Tensor>, void (*)(std::vector<Tensor>*)> let_go(
        &arguments, [](std::vector<Tensor>* held) { held->clear(); });
    arguments.assign(inputs.begin(), inputs.end());
    arguments.resize(snapshot_.function.inputs.size());
    CellAccess access(cells_);
    require_attached();
    access.read(std::span(arguments).subspan(input_count_));
    lease->new_values.resize(snapshot_.targets.size());
    const bool planned = options_.optimize && !options_.check_finite && !options_.listener;
    return planned ? run_plan(*lease, access, into) : interpret(*lease, access, into);
  }

  Tensors call_with_numbers(std::span<const std::variant<Tensor, Scalar>> inputs) {
    require_input_count(inputs.size());
    const auto arguments = number_arguments_.lease();
    const std::unique_ptr<compiler::NumberArguments, void (*)(compiler::NumberArguments*)> let_go(
        arguments.get(), [](compiler::NumberArguments* held) { held->release(); });
    return call(arguments->tensors(snapshot_.function, inputs), nullptr);
  }

  FunctionSignature signature() const {
    const auto entries = [&](std::size_t count, const auto& id_at) {
      std::vector<FunctionSignature::Entry> all(count);
      for (std::size_t i = 0; i < count; ++i) all[i] = {variable(id_at(i)).name, variable(id_at(i)).facts.type};
      return all;
    };
    const SubgraphData& function = snapshot_.function;
    return {
        .inputs = entries(input_count_, [&](std::size_t i) { return function.inputs[i]; }),
        .outputs = entries(output_count_, [&](std::size_t i) { return function.outputs[i]; }),
        .updates = entries(snapshot_.targets.size(), [&](std::size_t i) { return function.inputs[updated_input(i)]; })};
  }

  std::vector<Facts> arguments_of(const TensorTypes& inputs) const {
    require_input_count(inputs.size());
    std::vector<Facts> arguments;
    for (const Id input : snapshot_.function.inputs) {
      const TensorType& type = arguments.size() < input_count_ ? inputs[arguments.size()] : variable(input).facts.type;
      require_possible_shape(type.shape, message("the type for \"{}\" has", variable(input).name));
      arguments.push_back({.type = type});
    }
    return arguments;
  }

  compiler::Segment plan_for(const TensorTypes& inputs) { return plans_.plan(arguments_of(inputs)); }

  std::string graph_after(const TensorTypes& inputs, std::string_view pass) {
    return listing(plans_.after_pass(arguments_of(inputs), pass));
  }

  int threads() const { return runtime::thread_count(options_.threads); }

 private:
  struct Lease {
    Lease(int threads, bool flush_subnormals) : executor(threads, flush_subnormals) {}
    runtime::Executor executor;
    compiler::Recycler results;
    // For each update that is not written in place. After a call, the cell's former tensor.
    std::vector<Tensor> new_values;
  };

  const VariableData& variable(Id id) const { return snapshot_.function.graph->variables[id]; }
  std::size_t updated_input(std::size_t update) const { return input_count_ + snapshot_.targets[update]; }
  Cell& updated_cell(std::size_t update) const { return *snapshot_.cells[snapshot_.targets[update]]; }

  std::vector<std::size_t> updated_inputs() const {
    std::vector<std::size_t> inputs(snapshot_.targets.size());
    for (std::size_t update = 0; update < inputs.size(); ++update) inputs[update] = updated_input(update);
    return inputs;
  }

  // The caller holds the updated cells.
  void require_attached() const {
    constants_.require_still_constant();
    for (std::size_t update = 0; update < snapshot_.targets.size(); ++update) {
      if (!updated_cell(update).frozen) continue;
      fail("this function updates \"{}\", which has been frozen; thaw it, or build and compile the updates again",
           variable(snapshot_.function.inputs[updated_input(update)]).name);
    }
  }

  void require_input_count(std::size_t count) const {
    if (count == input_count_) return;
    std::vector<std::string> names;
    names.reserve(input_count_);
    for (std::size_t i = 0; i < input_count_; ++i)
      names.push_back(message("\"{}\"", variable(snapshot_.function.inputs[i]).name));
    fail("the function takes {} inputs ({}), but is given {}", input_count_, join(names), count);
  }

  void check_outputs(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
    if (outputs.size() != output_count_)
      fail("the function has {} outputs, but is given {}", output_count_, outputs.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const std::string& name = variable(snapshot_.function.outputs[i]).name;
      if (!outputs[i].defined()) fail("the tensor for \"{}\" is null", name);
      const auto overlaps = [&](const Tensor& other) { return overlap(outputs[i], other); };
      if (std::ranges::any_of(inputs, overlaps) || std::ranges::any_of(outputs.first(i), overlaps)) {
        fail("the tensor for \"{}\" overlaps an input or another output", name);
      }
    }
  }

  void check_result_types(const TensorTypes& types, const std::span<const Tensor>* into) const {
    for (std::size_t i = 0; into != nullptr && i < output_count_; ++i) {
      if (compiler::has_type((*into)[i], types[i])) continue;
      fail("\"{}\" is {}, but the tensor for it is {}", variable(snapshot_.function.outputs[i]).name, types[i],
           (*into)[i].type());
    }
    for (std::size_t update = 0; update < snapshot_.targets.size(); ++update) {
      const VariableData& target = variable(snapshot_.function.inputs[updated_input(update)]);
      if (types[output_count_ + update] == target.facts.type) continue;
      fail("\"{}\" {} cannot be updated to {}", target.name, target.facts.type, types[output_count_ + update]);
    }
  }

  // Decides where each update goes that the plan may write in place: there, unless a reader holds the tensor or may
  // come.
  void begin_commit(const runtime::Executable& executable, Lease& lease, CellAccess& access) const {
    const Plan& plan = executable.outline();
    access.begin_writing();
    for (std::size_t update = 0; update < lease.new_values.size(); ++update) {
      const std::size_t output = output_count_ + update;
      if (!plan.in_place[output]) continue;
      const Tensor& present = updated_cell(update).value;
      Tensor& read = lease.executor.arguments[updated_input(update)];
      const bool same = present.bytes() == read.bytes();
      if (same) read = {};
      if (same && updated_cell(update).is_shut && present.is_unique()) {
        lease.new_values[update] = {};
        lease.executor.outputs[output] = present.bytes();
      } else {
        compiler::make_writable(lease.new_values[update], executable.outputs()[output]);
        lease.executor.outputs[output] = lease.new_values[update].bytes();
      }
    }
  }

  void finish_commit(Lease& lease, CellAccess& access) const {
    access.begin_replacing();
    for (std::size_t update = 0; update < lease.new_values.size(); ++update) {
      Cell& cell = updated_cell(update);
      if (lease.new_values[update].defined()) std::swap(cell.value, lease.new_values[update]);
      cell.note_change();
    }
    access.finish();
  }

  Tensors run_plan(Lease& lease, CellAccess& access, const std::span<const Tensor>* into) {
    runtime::Executor& executor = lease.executor;
    const std::shared_ptr<const compiler::Segment> segment = compiler::run_to_last_segment(executor, plans_);
    const Plan& plan = segment->outline();
    const TensorTypes& types = segment->executable.outputs();
    check_result_types(types, into);
    Tensors results = into != nullptr ? nullptr : lease.results.take(std::span(types).first(output_count_));
    executor.outputs.clear();
    for (const Tensor& output : into != nullptr ? *into : *results) executor.outputs.push_back(output.bytes());
    for (Tensor& value : lease.new_values) {
      const std::size_t output = executor.outputs.size();
      if (!plan.in_place[output]) compiler::make_writable(value, types[output]);
      executor.outputs.push_back(plan.in_place[output] ? nullptr : value.bytes());
    }
    const auto commit = [&] { begin_commit(segment->executable, lease, access); };
    executor.run(segment->executable, std::cref(commit));
    finish_commit(lease, access);
    return results;
  }

  EvalOptions eval_options() const {
    Stopwatch* stopwatch = Stopwatch::current();
    EvalOptions options{
        .threads = options_.threads, .check_finite = options_.check_finite, .listener = options_.listener};
    if (stopwatch == nullptr) return options;
    options.listener = [this, stopwatch, start = std::make_shared<double>(stopwatch->seconds())](
                           const Node& node, const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs) {
      stopwatch->events.push_back({.op = node.op().name,
                                   .name = node.name(),
                                   .signature = to_string(outputs[0].type()),
                                   .start_seconds = *start,
                                   .seconds = stopwatch->seconds() - *start});
      if (options_.listener) options_.listener(node, inputs, outputs);
      *start = stopwatch->seconds();
    };
    return options;
  }

  Tensors interpret(Lease& lease, CellAccess& access, const std::span<const Tensor>* into) const {
    const SubgraphData& function = snapshot_.function;
    Interpreter::Values values;
    TensorTypes types;
    for (const Tensor& argument : lease.executor.arguments)
      types.push_back(values.emplace_back(facts_of(argument)).type);
    check_feeds(*function.graph, function.inputs, types);
    const kernels::ProductPrecision precision(options_.precision);
    values = Interpreter(eval_options(), flushes_).run(function, std::move(values));
    types.clear();
    for (const Facts& value : values) types.push_back(value.type);
    check_result_types(types, into);

    auto results = std::make_shared<std::vector<Tensor>>();
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (i >= output_count_) {
        lease.new_values[i - output_count_] = release(std::move(values[i]));
      } else if (into != nullptr) {
        copy_result(values[i].value, types[i], (*into)[i].bytes());
      } else {
        results->push_back(release(std::move(values[i])));
      }
    }
    finish_commit(lease, access);
    return results;
  }

  compiler::Snapshot snapshot_;
  CompileOptions options_;
  std::size_t input_count_;
  std::size_t output_count_;
  bool flushes_;
  ConstantWatch constants_;
  compiler::CellTable cells_;
  compiler::PlanCache plans_;
  compiler::Pool<Lease> leases_;
  compiler::Pool<compiler::NumberArguments> number_arguments_;
};

}  // namespace dodiff
