#include "compiler/binding/plan_template.hpp"

#include <algorithm>
#include <utility>

#include "compiler/pipeline.hpp"
#include "compiler/schedule/in_place.hpp"
#include "compiler/tuning.hpp"
#include "graph/registry.hpp"

// Making a template. bind.cpp uses it.
namespace dodiff::compiler {

using runtime::Plan;

namespace {

// Only loops, branches and custom ops may look at the sizes that a tensor holds. No other step depends on them.
void forget_unread_contents(const SubgraphData& function) {
  GraphData& graph = *function.graph;
  std::vector<bool> is_read(graph.variables.size());
  for (const Id id : function.order) {
    const NodeData& node = graph.nodes[id];
    if (is_builtin(*node.op) ? !node.has_subgraph() : !is_user_op(*node.op)) continue;
    for (const Id input : node.inputs) is_read[input] = true;
  }
  for (const Id id : function.order) {
    for (const Id output : graph.nodes[id].outputs()) {
      VariableData& variable = graph.variables[output];
      if (is_read[output] || !variable.facts.contents) continue;
      Facts facts = variable.facts;
      facts.contents.reset();
      variable.replace_facts(Shared(std::move(facts)));
    }
  }
}

}  // namespace

PlanTemplate::PlanTemplate(SubgraphData function, Assumptions assumptions, const Sizes& typical,
                           std::span<const std::size_t> updated, SizedBodyPlanner plan_body, std::size_t most_bytes)
    : function_(std::move(function)),
      symbols_(typical),
      maker_(work_,
             [this, plan_body = std::move(plan_body)](const SubgraphData& body, const std::vector<Facts>& inputs,
                                                      const TensorTypes& outputs, BodyPasses passes) {
               return plan_body({occasion_, symbols_, sizes_}, body, inputs, outputs, passes);
             }),
      most_kernels_(most_bytes / tuning::kCachedBytesPerKernel) {
  forget_unread_contents(function_);
  Likeness likeness(function_);
  track_sizes();
  if (!sizes_.evaluate(typical)) throw NotYetKnown("the typical sizes do not fit");
  work_ = resolve_views(function_, true);
  layouts_.emplace(*function_.graph, work_, likeness.add_derivations(work_));
  for (Buffer& buffer : work_.buffers) {
    const Shape& shape = likeness.symbolic_shape(buffer.variable);
    if (shape.is_static()) continue;
    sizes_.track(buffer.count, counts_.emplace_back(sizes_.add_product(shape.dims())));
  }
  for (const View& result : work_.results)
    has_symbolic_outputs_ = has_symbolic_outputs_ || !likeness.symbolic_shape(result.variable).is_static();
  schedule(likeness, updated, assumptions);
  assign_blocks(likeness);
  guards_.emplace(std::move(assumptions));
}

void PlanTemplate::track_sizes() {
  GraphData& graph = *function_.graph;
  // Other graphs may share a variable's facts, so the template writes its sizes into copies that only it has.
  std::unordered_map<const Facts*, Shared<Facts>> copies;
  std::vector<Shared<Facts>> originals;
  const auto track = [&](Id id) {
    VariableData& variable = graph.variables[id];
    if (symbols_in(variable.facts) == 0) return;
    Shared<Facts>& copy = copies[&variable.facts];
    if (copy.get() == nullptr) {
      originals.push_back(variable.shared_facts());
      copy = Shared(variable.facts);
      sizes_.track(const_cast<Facts&>(*copy));
    }
    variable.replace_facts(copy);
  };
  std::ranges::for_each(function_.inputs, track);
  for (const Id id : function_.order) {
    NodeData& node = graph.nodes[id];
    sizes_.track(*node.op, node.attributes);
    std::ranges::for_each(node.outputs(), track);
  }
}

// The placement of buffers compares numbers of elements, which may be equal only for the typical sizes.
void PlanTemplate::assume_counts(const Likeness& likeness, const BoundStep& step, const Recipe& recipe,
                                 Assumptions& assumptions) const {
  const auto keep_equal = [&](const VariableData* a, const VariableData* b) {
    if (a->facts.type.shape.element_count() != b->facts.type.shape.element_count()) return;
    const Dim first = likeness.symbolic_shape(a).element_count();
    const Dim second = likeness.symbolic_shape(b).element_count();
    if (!provably_equal(first, second)) assumptions.equal.emplace_back(first, second);
  };
  for (const Overwrite pair : step.overwrites)
    keep_equal(work_.buffers[step.inputs[pair.input].buffer].variable,
               work_.buffers[step.outputs[pair.output]].variable);
  if (!step.data.tolerates_repeats) return;
  for (const View* input : recipe.inputs) keep_equal(input->variable, work_.buffers[input->buffer].variable);
}

void PlanTemplate::schedule(Likeness& likeness, std::span<const std::size_t> updated, Assumptions& assumptions) {
  for (const View& result : work_.results) {
    const Dim count = likeness.symbolic_shape(result.variable).element_count();
    const Dim whole = likeness.symbolic_shape(work_.buffers[result.buffer].variable).element_count();
    if (!provably_equal(count, whole)) assumptions.equal.emplace_back(count, whole);
  }
  std::vector<BoundStep> steps;
  std::vector<Model> models;
  // Every step writes a buffer of its own, by which it is found once the steps have their final order.
  std::vector<std::size_t> writers(work_.buffers.size());
  for (Ids& group : fuse(work_)) {
    Recipe recipe = make_recipe(work_, group);
    const BoundStep& step = steps.emplace_back(maker_.bind_step(group, recipe));
    assume_counts(likeness, step, recipe, assumptions);
    writers[step.outputs.at(0)] = models.size();
    models.push_back({std::move(group), std::move(recipe), step.overwrites, step.data.tolerates_repeats, false});
  }
  order_readers_first(work_, steps);
  std::vector<Model> ordered;
  ordered.reserve(steps.size());
  std::vector<std::size_t> scratch_bytes;
  scratch_bytes.reserve(steps.size());
  for (const BoundStep& step : steps) {
    ordered.push_back(std::move(models[writers[step.outputs.front()]]));
    scratch_bytes.push_back(step.kernel.scratch_bytes);
  }
  pattern_ = std::make_shared<const runtime::Executable>(
      place_buffers(work_, std::move(steps), result_types(function_), updated));
  assign_models(likeness, std::move(ordered));
  for (std::size_t index = 0; index < sources_.size(); ++index) {
    if (sources_[index].part != kNoPart) continue;
    const Plan::Step& step = pattern_->plan().steps[index];
    fixed_totals_.flops += step.flops;
    fixed_totals_.parallel = fixed_totals_.parallel || step.parallel;
    // Making a step undoable has replaced its kernel.
    fixed_totals_.scratch_bytes =
        std::max(fixed_totals_.scratch_bytes, step.is_undoable ? pattern_->plan().scratch_bytes : scratch_bytes[index]);
  }
}

void PlanTemplate::assign_models(Likeness& likeness, std::vector<Model> models) {
  std::unordered_map<Signatures::Number, Source> by_kind;
  steps_.reserve(models.size());
  sources_.reserve(models.size());
  for (Model& model : models) {
    model.is_undoable = pattern_->plan().steps[steps_.size()].is_undoable;
    steps_.push_back({model.group, model.recipe.inputs, model.recipe.outputs});
    const Likeness::Kind kind = likeness.kind_of(work_, model.recipe, model.is_undoable);
    const auto [source, is_new] = by_kind.emplace(kind.number, Source{kNoPart, 0, 0});
    if (is_new && kind.symbols != 0) {
      const auto place =
          static_cast<std::size_t>(std::ranges::find(parts_, kind.symbols, &Part::symbols) - parts_.begin());
      Part& part = place < parts_.size() ? parts_[place] : parts_.emplace_back(Part{.symbols = kind.symbols});
      source->second = {static_cast<std::uint32_t>(place), static_cast<std::uint32_t>(part.models.size()),
                        static_cast<std::uint32_t>(part.input_count)};
      part.input_count += model.recipe.inputs.size();
      part.models.push_back(std::move(model));
    }
    sources_.push_back(source->second);
  }
}

void PlanTemplate::assign_blocks(const Likeness& likeness) {
  const Plan& plan = pattern_->plan();
  const Stacking& stacking = stacking_.emplace(plan);
  schedule_ = pattern_->schedule();
  block_bytes_.resize(stacking.block_count());
  operand_blocks_.reserve(schedule_.operands.size());
  std::vector<bool> is_sized(stacking.block_count());
  for (std::size_t index = 0; index < plan.steps.size(); ++index) {
    const Plan::Step& step = plan.steps[index];
    block_bytes_[stacking.block_of_workspace(index)] = step.workspace_bytes;
    for (const auto* operands : {&step.inputs, &step.outputs}) {
      for (const Plan::Operand& operand : *operands) {
        const Plan::Buffer& buffer = plan.buffers[operand.buffer];
        if (buffer.region == Plan::Region::arena)
          schedule_.operands[operand_blocks_.size()].offset -= static_cast<std::int64_t>(buffer.place);
        operand_blocks_.push_back(stacking.block_of_buffer(operand.buffer));
      }
    }
    for (std::size_t i = 0; i < step.outputs.size(); ++i) {
      const Stacking::Block block = stacking.block_of_buffer(step.outputs[i].buffer);
      if (block == 0 || is_sized[block]) continue;
      is_sized[block] = true;
      const Buffer& buffer = work_.buffers[steps_[index].outputs[i]];
      const Shape& shape = likeness.symbolic_shape(buffer.variable);
      block_bytes_[block] = buffer.bytes();
      if (!shape.is_static())
        sized_blocks_.push_back({block, sizes_.add_product(shape.dims()), size_of(buffer.dtype())});
    }
  }
}

}  // namespace dodiff::compiler
