#include "compiler/passes/plan_ops.hpp"

#include <algorithm>
#include <array>

#include "base/lasting.hpp"
#include "base/sizes.hpp"
#include "compiler/parallel/shard_costs.hpp"
#include "kernels/reduce/reduce.hpp"
#include "runtime/team.hpp"

namespace dodiff::compiler {
namespace {

std::size_t count_named(const OpContext& op, std::string_view name) {
  return static_cast<std::size_t>(op.attribute<std::int64_t>(name));
}

TensorTypes infer_shards(const InferContext& op) {
  const std::int64_t units = op.attribute<std::int64_t>("units");
  const std::int64_t shards = op.attribute<std::int64_t>("shards");
  TensorTypes types;
  for (const Variable& output : op.attribute<Subgraph>("smaller").outputs()) {
    Sizes sizes = output.shape().sizes();
    if (types.size() < count_named(op, "cut_outputs")) {
      sizes = {product(sizes) / (units / shards) * units};
    } else {
      sizes.insert(sizes.begin(), shards);
    }
    types.push_back({.dtype = output.dtype(), .shape = sizes});
  }
  return types;
}

Kernel bind_body(const KernelContext& op, const Subgraph& body) {
  std::vector<Facts> inputs;
  for (const Variable& input : body.inputs()) {
    inputs.push_back(inputs.size() < count_named(op, "cut_inputs") ? Facts{.type = input.type()}
                                                                   : op.facts(inputs.size()));
  }
  TensorTypes outputs;
  for (const Variable& output : body.outputs()) outputs.push_back(output.type());
  return op.binder().bind(body, inputs, outputs);
}

// A thread's scratch holds the operands' pointers, the body's arena, and the body's own scratch. So what passes
// between the steps of a shard stays in that core's cache, and the next shard reuses the same lines.
class Shards {
 public:
  // `bodies` are for the smaller shards, and for the larger ones if there are any. With `adds_up`, the outputs that are
  // not cut are the sums of the shards' results, which lie in the workspace.
  Shards(const KernelContext& op, std::int64_t shards, std::array<Kernel, 2> bodies, bool adds_up)
      : units_(op.attribute<std::int64_t>("units")),
        shards_(shards),
        inputs_(op.input_count()),
        bodies_(std::move(bodies)) {
    const std::size_t cut_inputs = count_named(op, "cut_inputs");
    const std::size_t cut_outputs = count_named(op, "cut_outputs");
    strides_.reserve(inputs_ + op.output_count());
    const auto part = [](const TensorType& type, std::int64_t parts) {
      return type.shape.element_count().size() * static_cast<std::int64_t>(size_of(type.dtype)) / parts;
    };
    for (std::size_t i = 0; i < inputs_; ++i) strides_.push_back({i < cut_inputs ? part(op.type(i), units_) : 0, 0});
    for (std::size_t i = 0; i < op.output_count(); ++i) {
      const TensorType& type = op.output_type(i);
      strides_.push_back(i < cut_outputs ? Stride{part(type, units_), 0}
                                         : Stride{0, part(type, adds_up ? 1 : shards_)});
      if (adds_up && i >= cut_outputs) add_sum(op, i);
    }
    arena_start_ = aligned(strides_.size() * sizeof(void*));
    scratch_start_ = arena_start_ + aligned(std::max(bodies_[0].workspace_bytes, bodies_[1].workspace_bytes));
  }

  Kernel kernel() && {
    const auto larger = static_cast<double>(units_ % shards_);
    Kernel kernel{
        .scratch_bytes = sum_of_bytes({scratch_start_, std::max(bodies_[0].scratch_bytes, bodies_[1].scratch_bytes)}),
        .parallel = true,
        .flops = (bodies_[0].flops * (static_cast<double>(shards_) - larger)) + (bodies_[1].flops * larger)};
    for (const Kernel& sum : sum_kernels_) {
      kernel.workspace_bytes = std::max(kernel.workspace_bytes, partial_bytes_ + sum.workspace_bytes);
      kernel.scratch_bytes = std::max(kernel.scratch_bytes, sum.scratch_bytes);
    }
    kernel.run = std::move(*this);
    return kernel;
  }

  void operator()(const KernelCall& call) const {
    call.for_each_block(shards_, [&](std::int64_t shard, std::byte* scratch) { run_shard(call, shard, scratch); });
    for (const Sum& sum : sums_) {
      const void* const partial = call.workspace + sum.offset;
      sum_kernels_[sum.kernel].run({.inputs = &partial,
                                    .outputs = call.outputs + sum.output,
                                    .workspace = call.workspace + partial_bytes_,
                                    .workers = call.workers});
    }
  }

 private:
  struct Stride {
    std::int64_t by_unit;
    std::int64_t by_shard;
  };

  struct Sum {
    std::size_t output;
    std::size_t offset;  // of the shards' results
    std::size_t kernel;
  };

  // Sums of the same type share a kernel.
  void add_sum(const KernelContext& op, std::size_t output) {
    const TensorType& type = op.output_type(output);
    const auto alike = std::ranges::find_if(sums_, [&](const Sum& sum) { return op.output_type(sum.output) == type; });
    const std::size_t kernel = alike != sums_.end() ? alike->kernel : sum_kernels_.size();
    if (alike == sums_.end())
      sum_kernels_.push_back(
          kernels::reduce(kernels::Combine::sum, type.dtype, {shards_, type.shape.element_count().size()}, {0}));
    sums_.push_back({.output = output, .offset = partial_bytes_, .kernel = kernel});
    partial_bytes_ = aligned(sum_of_bytes({partial_bytes_, memory_for(strides_.back().by_shard * shards_)}));
  }

  void run_shard(const KernelCall& call, std::int64_t shard, std::byte* scratch) const {
    const std::int64_t first = units_ * shard / shards_;
    const std::int64_t count = (units_ * (shard + 1) / shards_) - first;
    auto* pointers = reinterpret_cast<void**>(scratch);
    for (std::size_t i = 0; i < strides_.size(); ++i) {
      void* whole = i < inputs_ ? const_cast<void*>(call.inputs[i]) : call.outputs[i - inputs_];
      pointers[i] = static_cast<std::byte*>(whole) + (first * strides_[i].by_unit) + (shard * strides_[i].by_shard);
    }
    for (const Sum& sum : sums_)
      pointers[inputs_ + sum.output] = call.workspace + sum.offset + (shard * strides_[inputs_ + sum.output].by_shard);
    SerialWorkers workers(scratch + scratch_start_);
    bodies_[count == units_ / shards_ ? 0 : 1].run(
        {.inputs = pointers, .outputs = pointers + inputs_, .workspace = scratch + arena_start_, .workers = &workers});
  }

  std::int64_t units_;
  std::int64_t shards_;
  std::size_t inputs_;
  std::array<Kernel, 2> bodies_;  // the smaller first
  std::vector<Stride> strides_;   // in bytes, of the inputs and then the outputs
  std::size_t arena_start_ = 0;
  std::size_t scratch_start_ = 0;
  std::vector<Sum> sums_;
  std::vector<Kernel> sum_kernels_;
  std::size_t partial_bytes_ = 0;
};

Kernel bind_shards(const KernelContext& op) {
  const std::int64_t shards = op.attribute<std::int64_t>("shards");
  std::array<Kernel, 2> bodies{bind_body(op, op.attribute<Subgraph>("smaller"))};
  if (op.attribute<std::int64_t>("units") % shards != 0) bodies[1] = bind_body(op, op.attribute<Subgraph>("larger"));
  return Shards(op, shards, std::move(bodies), false).kernel();
}

TensorTypes infer_open_shards(const InferContext& op) {
  TensorTypes types;
  for (const Variable& output : op.attribute<Subgraph>("body").outputs()) {
    const bool is_cut = types.size() < count_named(op, "cut_outputs");
    types.push_back({.dtype = output.dtype(),
                     .shape = is_cut ? Shape{op.dims("units").front(), output.shape()[1]} : output.shape()});
  }
  return types;
}

Kernel bind_open_shards(const KernelContext& op) {
  const std::int64_t units = op.attribute<std::int64_t>("units");
  const std::size_t cut_inputs = count_named(op, "cut_inputs");
  const std::size_t cut_outputs = count_named(op, "cut_outputs");
  std::vector<Facts> inputs(op.input_count());
  for (std::size_t i = cut_inputs; i < inputs.size(); ++i) inputs[i] = op.facts(i);
  TensorTypes outputs(op.output_count());
  for (std::size_t i = cut_outputs; i < outputs.size(); ++i) outputs[i] = op.output_type(i);
  const auto bind_for = [&](std::int64_t count) {
    const auto part = [&](const TensorType& type) {
      return TensorType{type.dtype, {count, type.shape.element_count().size() / units}};
    };
    for (std::size_t i = 0; i < cut_inputs; ++i) inputs[i].type = part(op.type(i));
    for (std::size_t i = 0; i < cut_outputs; ++i) outputs[i] = part(op.output_type(i));
    return op.binder().bind(op.attribute<Subgraph>("body"), inputs, outputs);
  };
  const ShardCosts costs = ShardCosts::from_list(op.attribute<std::vector<double>>("costs"));
  const std::optional<std::int64_t> shards =
      costs.scaled(static_cast<double>(op.shape(0).element_count().size())).best_shard_count(units);
  if (!shards) return bind_for(units);
  std::array<Kernel, 2> bodies{bind_for(units / *shards)};
  if (units % *shards != 0) bodies[1] = bind_for((units / *shards) + 1);
  return Shards(op, *shards, std::move(bodies), true).kernel();
}

}  // namespace

const OpDef& shard_op() {
  using enum AttributeKind;
  static const OpDef& op = *lasting(OpDef{
      .name = "shards",
      .inputs = {1, Arity::kAny},
      .outputs = {1, Arity::kAny},
      .attributes = {{"smaller", subgraph},
                     {"larger", subgraph},
                     {"units", integer},
                     {"shards", integer},
                     {"cut_inputs", integer},
                     {"cut_outputs", integer}},
      .traits = Trait::any_dtype,
      .infer = infer_shards,
      .kernel = bind_shards,
  });
  return op;
}

const OpDef& open_shard_op() {
  using enum AttributeKind;
  static const OpDef& op = *lasting(OpDef{
      .name = "shards",
      .inputs = {1, Arity::kAny},
      .outputs = {1, Arity::kAny},
      .attributes =
          {{"body", subgraph}, {"units", integer}, {"costs", reals}, {"cut_inputs", integer}, {"cut_outputs", integer}},
      .traits = Trait::any_dtype,
      .infer = infer_open_shards,
      .kernel = bind_open_shards,
  });
  return op;
}

}  // namespace dodiff::compiler
