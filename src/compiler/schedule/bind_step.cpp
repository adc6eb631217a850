#include <algorithm>
#include <unordered_map>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "compiler/passes/plan_ops.hpp"
#include "compiler/schedule/steps.hpp"
#include "compiler/unroll/region_ops.hpp"
#include "graph/inference.hpp"
#include "interpreter/binding.hpp"
#include "kernels/elementwise/program_kernels.hpp"
#include "ops/support/overwrites.hpp"

namespace dodiff::compiler {
namespace {

using kernels::Program;

void append_attributes(const NodeData& node, std::string& text) {
  for (std::size_t i = 0; i < node.attributes.size(); ++i) {
    const AttributeDef& declared = node.op->attributes[i];
    if (declared.kind == AttributeKind::subgraph || declared.default_value == node.attributes[i]) continue;
    text.append(text.empty() ? "" : ", ").append(declared.name).append(" ").append(to_string(node.attributes[i]));
  }
}

// Collects the plans of one step's subgraphs.
struct BodyBinder final : ops::StepOffers {
  explicit BodyBinder(BodyPlanner planner) : plan_body(planner) {}

  ops::BoundSubgraph bind_in_place(const Subgraph& subgraph, const std::vector<Facts>& inputs,
                                   const TensorTypes& outputs) const override {
    PlannedBody body = plan_body(Access::data(subgraph), inputs, outputs, passes);
    if (body.plan) plans.push_back({std::move(body.plan)});
    return {.kernel = std::move(body.kernel), .overwrites = std::move(body.overwrites)};
  }

  BodyPlanner plan_body;
  BodyPasses passes = BodyPasses::all;
  mutable std::vector<runtime::Plan::Body> plans;
};

class StepBinder {
 public:
  StepBinder(const Work& work, const Ids& group, BodyPlanner plan_body)
      : work_(work), group_(group), binder_(plan_body) {
    for (const Id id : group) {
      const Task& task = work.tasks[id];
      step_.data.op += step_.data.op.empty() ? "" : "+";
      step_.data.op += task.node != nullptr ? task.node->op->name : "copy";
      if (task.node != nullptr) append_attributes(*task.node, step_.data.attributes);
      const bool can_fail =
          task.node != nullptr && task.kind != Task::Kind::sum && !task.node->op->has(Trait::infallible);
      step_.data.infallible = step_.data.infallible && !can_fail;
      step_.keeps_its_place = step_.keeps_its_place || std::ranges::any_of(task.inputs, &View::guarded) ||
                              (task.node != nullptr && task.node->op->has(Trait::has_effect));
    }
    step_.data.name = work.buffers[work.tasks[group.back()].outputs[0]].variable->name;
  }

  BoundStep bind() {
    const Task& first = work_.tasks[group_.front()];
    if (group_.size() == 1 && first.kind != Task::Kind::loop) {
      bind_alone(first);
    } else {
      bind_program();
    }
    for (const Id output : step_.outputs)
      step_.data.outputs.push_back({.type = work_.buffers[output].variable->facts.type});
    step_.data.bodies = std::move(binder_.plans);
    step_.data.workspace_bytes = step_.kernel.workspace_bytes;
    step_.data.flops = step_.kernel.flops;
    step_.data.parallel = step_.kernel.parallel;
    return std::move(step_);
  }

 private:
  // Calls one of the task's rules that make a kernel or a loop.
  template <class Rule>
  auto with_context(const Task& task, const Rule& rule) const {
    std::vector<const Facts*> inputs;
    std::vector<std::string_view> names;
    std::vector<Sizes> strides;
    for (const View& input : task.inputs) {
      inputs.push_back(&input.variable->facts);
      names.emplace_back(input.variable->name);
      strides.push_back(input.layout.strides);
    }
    TensorTypes outputs;
    for (const Id output : task.outputs) outputs.push_back(work_.buffers[output].variable->facts.type);
    try {
      return rule(KernelContext({task.node->context(), inputs, names}, outputs, binder_, strides));
    } catch (const Error&) {
      rethrow_within(message("{} \"{}\"", task.node->op->name, work_.buffers[task.outputs[0]].variable->name));
    }
  }

  void add_input(const View& view) {
    step_.inputs.push_back({.buffer = view.buffer, .offset = view.layout.offset});
    const TensorType& type = view.variable->facts.type;
    const bool is_dense = is_row_major(type.shape.sizes(), view.layout.strides);
    step_.data.inputs.push_back(
        {.type = type, .offset = view.layout.offset, .strides = is_dense ? Sizes() : view.layout.strides});
  }

  void bind_kernel_of(const Task& task) {
    for (const View& input : task.inputs) add_input(input);
    step_.kernel = task.kind == Task::Kind::copy
                       ? copy_kernel(task.inputs[0].variable->facts.type, {.strides = task.inputs[0].layout.strides})
                       : with_context(task, [](const KernelContext& op) { return bind_kernel(Route::kernel, op); });
  }

  void bind_alone(const Task& task) {
    const OpDef* const record = task.node != nullptr ? task.node->op : nullptr;
    step_.data.is_sharded = record == &shard_op() || record == &scalar_program_op(false);
    if (record == &shard_op()) binder_.passes = BodyPasses::none;
    if (record == &split_scan_op()) binder_.passes = BodyPasses::optimizing;
    bind_kernel_of(task);
    step_.outputs = task.outputs;
    step_.overwrites = std::move(binder_.overwrites);
    step_.writes_in_part = !step_.overwrites.empty() || binder_.undoable;
    step_.data.tolerates_repeats = binder_.tolerates_repeats;
    step_.undoable = std::move(binder_.undoable);
    if (task.node == nullptr && step_.data.inputs[0].strides.empty()) skip_copy_in_place();
    if (task.node == nullptr || !task.node->op->has(Trait::in_place)) return;
    for (std::size_t i = 0; i < std::min(task.inputs.size(), task.outputs.size()); ++i) {
      const TensorType& type = task.inputs[i].variable->facts.type;
      if (type == work_.buffers[task.outputs[i]].variable->facts.type &&
          is_row_major(type.shape.sizes(), task.inputs[i].layout.strides)) {
        step_.overwrites.push_back({.output = i, .input = i});
      }
    }
  }

  // So a loop or a branch hands a carry on for nothing.
  void skip_copy_in_place() {
    step_.overwrites.push_back({.output = 0, .input = 0});
    step_.kernel.run = [copy = std::move(step_.kernel.run)](const KernelCall& call) {
      if (call.inputs[0] != call.outputs[0]) copy(call);
    };
  }

  bool is_member(Id task) const { return std::ranges::binary_search(group_, task); }
  bool is_needed_outside(const Buffer& buffer) const {
    return buffer.result != kNoPlace || !std::ranges::all_of(buffer.readers, [&](Id task) { return is_member(task); });
  }

  // The program's number for an operand from outside. Operands that are read alike share one.
  std::size_t program_input(const View& view, const kernels::Walk& walk) {
    for (std::size_t input = own_inputs_; input < program_.inputs.size(); ++input) {
      const BoundStep::Read& read = step_.inputs[step_input(input)];
      if (read.buffer == view.buffer && read.offset == view.layout.offset && program_.inputs[input].walk == walk)
        return input;
    }
    add_input(view);
    program_.inputs.push_back({.dtype = view.variable->facts.type.dtype, .walk = walk});
    return program_.inputs.size() - 1;
  }
  std::size_t step_input(std::size_t program_input) const { return kernel_inputs_ + program_input - own_inputs_; }

  std::vector<std::size_t> operands_of(const Task& task) {
    std::vector<std::size_t> operands;
    for (std::size_t i = 0; i < task.inputs.size(); ++i) {
      const Id buffer = task.inputs[i].buffer;
      operands.push_back(is_member(work_.buffers[buffer].writer) ? values_[buffer]
                                                                 : program_input(task.inputs[i], task.walks[i]));
    }
    return operands;
  }

  void add_to_program(const Task& task) {
    const Buffer& output = work_.buffers[task.outputs[0]];
    std::vector<std::size_t> operands = operands_of(task);
    std::size_t value = operands[0];
    if (task.kind == Task::Kind::loop) {
      value = values_[task.outputs[0]] = program_.inputs.size() + program_.instructions.size();
      program_.count = output.count;
      program_.instructions.push_back(
          {.loop = with_context(task, [](const KernelContext& op) { return op.op().loop(op); }),
           .dtype = output.dtype(),
           .operands = std::move(operands)});
    } else {
      program_.count = task.walks[0].distinct();
    }
    if (!is_needed_outside(output)) return;
    program_.outputs.push_back({.value = value, .walk = task.walks.back(), .is_mean = task.node->is(builtin::mean)});
    step_.outputs.push_back(task.outputs[0]);
  }

  // The tiled kernel writes where one of the program's outputs will be, if it can. Returns that output.
  std::size_t attach_program(const Task& head) {
    const Buffer& own = work_.buffers[head.outputs[0]];
    std::size_t shared = is_needed_outside(own) ? program_.outputs.size() : 0;
    while (shared < program_.outputs.size() && !program_.may_overwrite(shared, 0)) ++shared;
    if (shared == program_.outputs.size()) step_.outputs.push_back(head.outputs[0]);
    const Dims& dims = own.variable->facts.type.shape.dims();
    step_.kernel =
        with_epilogue(std::move(step_.kernel), kernel_inputs_, shared, dims.empty() ? 1 : dims.back().size(), program_);
    return shared;
  }

  void bind_program() {
    std::vector<const Task*> members;
    const Task* head = nullptr;
    for (const Id id : group_) (work_.tasks[id].walks.empty() ? head : members.emplace_back()) = &work_.tasks[id];
    if (head != nullptr) {
      bind_kernel_of(*head);
      const Buffer& own = work_.buffers[head->outputs[0]];
      program_.inputs.push_back({.dtype = own.dtype(), .walk = kernels::Walk::dense(own.count)});
      values_[head->outputs[0]] = 0;
      kernel_inputs_ = head->inputs.size();
      own_inputs_ = 1;
    }
    // Values are numbered after the inputs, so those are all found first.
    for (const Task* task : members) operands_of(*task);
    for (const Task* task : members) add_to_program(*task);
    std::size_t shared = kNoPlace;
    if (head != nullptr) {
      shared = attach_program(*head);
    } else {
      step_.kernel = program_kernel(program_);
    }
    for (std::size_t output = 0; output < program_.outputs.size(); ++output) {
      for (std::size_t input = own_inputs_; input < program_.inputs.size(); ++input) {
        if (output != shared && program_.may_overwrite(output, input))
          step_.overwrites.push_back({output, step_input(input)});
      }
    }
  }

  const Work& work_;
  const Ids& group_;
  BodyBinder binder_;
  BoundStep step_;
  Program program_;
  std::unordered_map<Id, std::size_t> values_;  // by buffer
  std::size_t kernel_inputs_ = 0;               // of the tiled kernel, which come first among the step's
  std::size_t own_inputs_ = 0;                  // of the program, which are not the step's: that kernel's result
};

}  // namespace

BoundStep bind_step(const Work& work, const Ids& group, BodyPlanner plan_body) {
  return StepBinder(work, group, plan_body).bind();
}

}  // namespace dodiff::compiler
