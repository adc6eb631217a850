#include "compiler/schedule/step_kernels.hpp"

#include <algorithm>
#include <array>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "compiler/passes/plan_ops.hpp"
#include "compiler/unroll/region_ops.hpp"
#include "graph/nested_nodes.hpp"
#include "graph/registry.hpp"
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
  explicit BodyBinder(const BodyPlanner& planner) : plan_body(planner) {}

  ops::BoundSubgraph bind_in_place(const Subgraph& subgraph, const std::vector<Facts>& inputs,
                                   const TensorTypes& outputs) const override {
    PlannedBody body = plan_body(Access::data(subgraph), inputs, outputs, passes);
    if (body.plan) plans.push_back({std::move(body.plan)});
    return {.kernel = std::move(body.kernel), .overwrites = std::move(body.overwrites)};
  }

  const BodyPlanner& plan_body;
  BodyPasses passes = BodyPasses::all;
  mutable std::vector<runtime::Plan::Body> plans;
};

bool runs_shards(const Task& task) {
  return task.node != nullptr && (task.node->op == &shard_op() || task.node->op == &open_shard_op());
}

BodyPasses passes_for_bodies(const Task& task) {
  if (runs_shards(task)) return BodyPasses::none;
  const OpDef* const record = task.node->op;
  return record == &split_scan_op() || record == &open_split_scan_op() ? BodyPasses::optimizing : BodyPasses::all;
}

[[noreturn]] void rethrow_within_task(const Work& work, const Task& task) {
  rethrow_within(message("{} \"{}\"", task.node->op->name, work.buffers[task.outputs[0]].variable->name));
}

// A copy of a row-major tensor is skipped in place, so a loop or a branch hands a carry on for nothing.
void make_copy(const View& source, BoundStep& step) {
  step.kernel = copy_kernel(source.variable->facts.type, {.strides = source.layout.strides});
  if (!source.is_row_major()) return;
  step.overwrites.push_back({.output = 0, .input = 0});
  step.kernel.run = [copy = std::move(step.kernel.run)](const KernelCall& call) {
    if (call.inputs[0] != call.outputs[0]) copy(call);
  };
}

}  // namespace

KernelContext KernelMaker::context_of(const Task& task, const SubgraphBinder& binder) {
  inputs_.clear();
  names_.clear();
  strides_.resize(std::max(strides_.size(), task.inputs.size()));
  outputs_.resize(std::max(outputs_.size(), task.outputs.size()));
  for (const View& input : task.inputs) {
    strides_[inputs_.size()] = input.layout.strides;
    inputs_.push_back(&input.variable->facts);
    names_.emplace_back(input.variable->name);
  }
  for (std::size_t i = 0; i < task.outputs.size(); ++i)
    outputs_[i] = work_.buffers[task.outputs[i]].variable->facts.type;
  return {{task.node->context(), inputs_, names_},
          std::span(outputs_).first(task.outputs.size()),
          binder,
          std::span(strides_).first(task.inputs.size())};
}

// The loop of a built-in op never depends on sizes, and nor does whether the op has one.
void KernelMaker::make_loops(Recipe& recipe, bool only_if_sized) {
  if (only_if_sized && !recipe.has_custom_loops) return;
  const BodyBinder binder(plan_body_);
  auto instruction = recipe.program.instructions.begin();
  for (const Task* task : recipe.members) {
    if (task->kind != Task::Kind::loop) continue;
    const OpDef& record = *task->node->op;
    recipe.has_custom_loops = recipe.has_custom_loops || !is_builtin(record);
    try {
      const KernelContext op = context_of(*task, binder);
      if (only_if_sized && record.accepts && !record.accepts(op)) throw NotYetKnown("it has no loop for these sizes");
      instruction++->loop = record.loop(op);
    } catch (const Error&) {
      rethrow_within_task(work_, *task);
    }
  }
}

void KernelMaker::make_head(const Recipe& recipe, BoundStep& step, bool asks) {
  const Task& task = *recipe.head;
  if (task.kind == Task::Kind::copy) {
    make_copy(task.inputs[0], step);
    return;
  }
  const OpDef& record = *task.node->op;
  BodyBinder binder(plan_body_);
  binder.passes = passes_for_bodies(task);
  try {
    const KernelContext op = context_of(task, binder);
    if (asks && record.accepts && !record.accepts(op)) throw NotYetKnown("it has no kernel for these sizes");
    step.kernel = bind_kernel(Route::kernel, op);
  } catch (const Error&) {
    rethrow_within_task(work_, task);
  }
  step.data.bodies = std::move(binder.plans);
  if (!recipe.members.empty()) return;
  step.overwrites.insert(step.overwrites.end(), binder.overwrites.begin(), binder.overwrites.end());
  step.writes_in_part = !step.overwrites.empty() || binder.undoable;
  step.data.tolerates_repeats = binder.tolerates_repeats;
  step.undoable = std::move(binder.undoable);
  for (std::size_t i = 0; record.has(Trait::in_place) && i < std::min(task.inputs.size(), task.outputs.size()); ++i) {
    const View& input = task.inputs[i];
    if (input.variable->facts.type == work_.buffers[task.outputs[i]].variable->facts.type && input.is_row_major())
      step.overwrites.push_back({.output = i, .input = i});
  }
}

void KernelMaker::add_program(const Work& work, const Recipe& recipe, BoundStep& step) {
  const Program& program = recipe.program;
  if (recipe.head != nullptr) {
    const Dims& dims = work.buffers[recipe.head->outputs[0]].variable->facts.type.shape.dims();
    step.kernel = with_epilogue(std::move(step.kernel), recipe.head->inputs.size(), recipe.shared_output,
                                dims.empty() ? 1 : dims.back().size(), program);
  } else {
    step.kernel = program_kernel(program);
  }
  // All pairs would be quadratic in a long program. A value in the arena is offered to its first few outputs only.
  constexpr int kMostOffers = 3;
  std::array<int, Program::kMostOperands> offers{};
  for (std::size_t output = 0; output < program.outputs.size(); ++output) {
    for (std::size_t input = recipe.own_inputs(); input < program.inputs.size(); ++input) {
      if (output == recipe.shared_output || !program.may_overwrite(output, input)) continue;
      const bool is_argument = work.buffers[recipe.inputs[recipe.step_input(input)]->buffer].input != kNoPlace;
      if (is_argument || work.buffers[recipe.outputs[output]].result != kNoPlace || ++offers.at(input) <= kMostOffers)
        step.overwrites.push_back({output, recipe.step_input(input)});
    }
  }
}

void KernelMaker::remake_kernel(Recipe& recipe, BoundStep& step) {
  step.overwrites.clear();
  step.data.bodies.clear();
  if (recipe.head != nullptr) make_head(recipe, step, true);
  if (recipe.members.empty()) return;
  make_loops(recipe, true);
  add_program(work_, recipe, step);
}

BoundStep KernelMaker::bind_step(const Ids& group, Recipe& recipe) {
  BoundStep step{.outputs = recipe.outputs};
  for (const Id id : group) {
    const Task& task = work_.tasks[id];
    step.data.op += step.data.op.empty() ? "" : "+";
    step.data.op += task.node != nullptr ? task.node->op->name : "copy";
    const bool can_fail =
        task.node != nullptr && task.kind != Task::Kind::sum && !task.node->op->has(Trait::infallible);
    step.data.infallible = step.data.infallible && !can_fail;
    step.keeps_its_place = step.keeps_its_place || std::ranges::any_of(task.inputs, &View::guarded) ||
                           (task.node != nullptr && has_effect(*task.node));
  }
  step.data.name = work_.buffers[work_.tasks[group.back()].outputs[0]].variable->name;
  step.data.is_region = recipe.head != nullptr && recipe.head->node != nullptr &&
                        (runs_shards(*recipe.head) || recipe.head->node->op == &scalar_program_op(false));
  step.inputs.reserve(recipe.inputs.size());
  for (const View* input : recipe.inputs)
    step.inputs.push_back({.buffer = input->buffer, .offset = input->layout.offset});
  describe_operands(work_, group, recipe.inputs, recipe.outputs, step.data);

  if (recipe.head != nullptr) make_head(recipe, step, false);
  if (!recipe.members.empty()) {
    make_loops(recipe, false);
    add_program(work_, recipe, step);
  }
  // A very large graph has millions of these.
  step.overwrites.shrink_to_fit();
  step.data.op.shrink_to_fit();
  step.data.workspace_bytes = step.kernel.workspace_bytes;
  step.data.flops = step.kernel.flops;
  step.data.parallel = step.kernel.parallel;
  return step;
}

void describe_operands(const Work& work, const Ids& group, const std::vector<const View*>& inputs, const Ids& outputs,
                       runtime::Plan::Step& step) {
  step.attributes.clear();
  for (const Id task : group) {
    if (const NodeData* node = work.tasks[task].node) append_attributes(*node, step.attributes);
  }
  step.inputs.resize(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const View& view = *inputs[i];
    step.inputs[i] = {.buffer = step.inputs[i].buffer,
                      .type = view.variable->facts.type,
                      .offset = view.layout.offset,
                      .strides = view.is_row_major() ? Sizes() : view.layout.strides};
  }
  step.outputs.resize(outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) step.outputs[i].type = work.buffers[outputs[i]].variable->facts.type;
}

}  // namespace dodiff::compiler
