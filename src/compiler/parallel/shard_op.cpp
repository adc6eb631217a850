#include "compiler/passes/plan_ops.hpp"

#include <algorithm>
#include <array>

#include "base/sizes.hpp"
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
  explicit Shards(const KernelContext& op)
      : units_(op.attribute<std::int64_t>("units")),
        shards_(op.attribute<std::int64_t>("shards")),
        inputs_(op.input_count()) {
    bodies_[0] = bind_body(op, op.attribute<Subgraph>("smaller"));
    if (units_ % shards_ != 0) bodies_[1] = bind_body(op, op.attribute<Subgraph>("larger"));
    const auto part = [](const TensorType& type, std::int64_t parts) {
      return static_cast<std::int64_t>(byte_count(type)) / parts;
    };
    for (std::size_t i = 0; i < inputs_; ++i)
      strides_.push_back({i < count_named(op, "cut_inputs") ? part(op.type(i), units_) : 0, 0});
    for (std::size_t i = 0; i < op.output_count(); ++i) {
      const TensorType& type = op.output_type(i);
      strides_.push_back(i < count_named(op, "cut_outputs") ? Stride{part(type, units_), 0}
                                                            : Stride{0, part(type, shards_)});
    }
    arena_start_ = aligned(strides_.size() * sizeof(void*));
    scratch_start_ = arena_start_ + aligned(std::max(bodies_[0].workspace_bytes, bodies_[1].workspace_bytes));
  }

  Kernel kernel() const {
    const auto larger = static_cast<double>(units_ % shards_);
    return {.run = *this,
            .scratch_bytes = scratch_start_ + std::max(bodies_[0].scratch_bytes, bodies_[1].scratch_bytes),
            .parallel = true,
            .flops = (bodies_[0].flops * (static_cast<double>(shards_) - larger)) + (bodies_[1].flops * larger)};
  }

  void operator()(const KernelCall& call) const {
    call.for_each_block(shards_, [&](std::int64_t shard, std::byte* scratch) { run_shard(call, shard, scratch); });
  }

 private:
  struct Stride {
    std::int64_t by_unit;
    std::int64_t by_shard;
  };

  void run_shard(const KernelCall& call, std::int64_t shard, std::byte* scratch) const {
    const std::int64_t first = units_ * shard / shards_;
    const std::int64_t count = (units_ * (shard + 1) / shards_) - first;
    auto* pointers = reinterpret_cast<void**>(scratch);
    for (std::size_t i = 0; i < strides_.size(); ++i) {
      void* whole = i < inputs_ ? const_cast<void*>(call.inputs[i]) : call.outputs[i - inputs_];
      pointers[i] = static_cast<std::byte*>(whole) + (first * strides_[i].by_unit) + (shard * strides_[i].by_shard);
    }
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
};

}  // namespace

const OpDef& shard_op() {
  using enum AttributeKind;
  static const OpDef op{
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
      .kernel = [](const KernelContext& node) { return Shards(node).kernel(); },
  };
  return op;
}

}  // namespace dodiff::compiler
