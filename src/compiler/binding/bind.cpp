#include <algorithm>
#include <bit>

#include "base/message.hpp"
#include "compiler/binding/plan_template.hpp"
#include "compiler/pipeline.hpp"
#include "graph/inference.hpp"
#include "runtime/float_mode.hpp"

// Binding a template to the sizes of a call.
namespace dodiff::compiler {
namespace {

using runtime::Executable;
using runtime::Plan;

// The sizes that binding has worked out must be those that the shape rules give.
void verify_types(const SubgraphData& function) {
  const GraphData& graph = *function.graph;
  for (const Id id : function.order) {
    const NodeData& node = graph.nodes[id];
    if (node.has_subgraph()) continue;
    Id output = node.first_output;
    for (const Facts& result : infer_node(graph, node)) {
      if (result.type == graph.type(output++)) continue;
      fail("{} gives {}, but was bound as {}", describe_node(graph, node), result.type, graph.type(output - 1));
    }
  }
}

}  // namespace

bool PlanTemplate::resize(Occasion::Kind kind, std::span<const std::int64_t> symbols) {
  occasion_ = kind;
  symbols_.assign(symbols.begin(), symbols.end());
  layouts_->expire();
  return sizes_.evaluate(symbols) && std::ranges::all_of(work_.results, [&](View& result) {
           return result.derivation == kNoId || layouts_->refresh(result);
         });
}

// Leaves the kernel in `made_`.
bool PlanTemplate::remake(Model& model) {
  const auto refresh = [&](Id task) { return layouts_->refresh(work_.tasks[task]); };
  if (!std::ranges::all_of(model.group, refresh) || !fit_recipe(work_, model.recipe)) return false;
  maker_.remake_kernel(model.recipe, made_);
  const auto is_offered = [&](Overwrite pair) { return std::ranges::count(made_.overwrites, pair) > 0; };
  return std::ranges::all_of(model.overwrites, is_offered) &&
         (!model.tolerates_repeats || made_.data.tolerates_repeats) && (!model.is_undoable || made_.undoable);
}

std::shared_ptr<const PlanTemplate::Kernels> PlanTemplate::kernels_of(Part& part,
                                                                      std::span<const std::int64_t> symbols) {
  key_.clear();
  for (SymbolSet rest = part.symbols; rest != 0; rest &= rest - 1) {
    // A higher symbol is some subgraph's own.
    if (const auto index = static_cast<std::size_t>(std::countr_zero(rest)); index < symbols.size())
      key_.push_back(symbols[index]);
  }
  if (const auto found = part.remembered.find(key_); found != part.remembered.end()) return found->second;

  const auto made = std::make_shared<Kernels>();
  made->kernels.reserve(part.models.size());
  made->offsets.reserve(part.input_count);
  for (Model& model : part.models) {
    if (!remake(model)) return nullptr;
    if (model.is_undoable) {
      UndoableKernel undoable = made_.undoable();
      made_.kernel = std::move(undoable.kernel);
      made->undoing.emplace(made->kernels.size(), std::move(undoable.undo));
    }
    made->kernels.push_back(std::move(made_.kernel));
    for (const View* input : model.recipe.inputs) {
      const auto element_bytes = static_cast<std::int64_t>(size_of(input->variable->facts.type.dtype));
      made->offsets.push_back(input->layout.offset * element_bytes);
    }
  }
  // Kernels that depend on every symbol are not remembered here, since the caller caches the whole plan.
  if (key_.size() < symbols.size() && remembered_kernels_ + part.models.size() <= most_kernels_) {
    part.remembered.emplace(key_, made);
    remembered_kernels_ += part.models.size();
  }
  return made;
}

bool PlanTemplate::lay_out(std::span<const std::int64_t> symbols, Executable::Resizing& resizing) {
  resizing.owners.reserve(parts_.size());
  for (Part& part : parts_) {
    if (resizing.owners.emplace_back(kernels_of(part, symbols)) == nullptr) return false;
  }
  Plan& outline = resizing.outline;
  outline.flops = fixed_totals_.flops;
  outline.parallel = fixed_totals_.parallel;
  outline.scratch_bytes = fixed_totals_.scratch_bytes;
  Executable::Schedule& schedule = resizing.schedule = schedule_;
  for (std::size_t index = 0; index < sources_.size(); ++index) {
    const Source& source = sources_[index];
    if (source.part == kNoPart) continue;
    const Kernels& made = *static_cast<const Kernels*>(resizing.owners[source.part].get());
    const Kernel& kernel = made.kernels[source.model];
    Executable::Call& call = schedule.calls[index];
    call.code = &kernel.run;
    for (std::size_t i = 0; i < call.inputs; ++i)
      schedule.operands[call.first_operand + i].offset = made.offsets[source.first_offset + i];
    if (const auto undo = made.undoing.find(source.model); undo != made.undoing.end())
      schedule.undoing[index] = undo->second;
    block_bytes_[stacking_->block_of_workspace(index)] = kernel.workspace_bytes;
    outline.flops += kernel.flops;
    outline.parallel = outline.parallel || kernel.parallel;
    outline.scratch_bytes = std::max(outline.scratch_bytes, kernel.scratch_bytes);
  }
  for (const auto& [block, count, element_bytes] : sized_blocks_)
    block_bytes_[block] = memory_for(sizes_[count], element_bytes);
  outline.workspace_bytes = stacking_->stack(block_bytes_);
  for (std::size_t i = 0; i < operand_blocks_.size(); ++i)
    schedule.operands[i].offset += static_cast<std::int64_t>(stacking_->offset(operand_blocks_[i]));
  for (std::size_t index = 0; index < schedule.calls.size(); ++index)
    schedule.calls[index].workspace_offset = stacking_->offset(stacking_->block_of_workspace(index));

  const Plan& pattern = pattern_->plan();
  if (has_symbolic_outputs_) outline.outputs = result_types(function_);
  outline.in_place = pattern.in_place;
  outline.commit_step = pattern.commit_step;
  outline.overwrites = pattern.overwrites;
  return true;
}

std::optional<Executable> PlanTemplate::bind(std::span<const std::int64_t> symbols, std::int64_t least_elements) {
  const std::scoped_lock guard(lock_);
  Executable::Resizing resizing;
  const auto is_large = [&](SizeTable::Index count) { return sizes_[count] >= least_elements; };
  try {
    if (!guards_->hold(symbols) || !resize(Occasion::Kind::call, symbols) ||
        (least_elements > 0 && std::ranges::none_of(counts_, is_large)) || !lay_out(symbols, resizing))
      return std::nullopt;
  } catch (const Error& error) {
    // Planning on numbers either does without what has failed, or gives the error that the user should see.
    if (error.kind() == ErrorKind::out_of_memory) throw;
    return std::nullopt;
  }
  resizing.describe = [self = shared_from_this(), symbols = symbols_] { return self->describe(symbols); };
  return Executable(pattern_, std::move(resizing));
}

Plan PlanTemplate::describe(std::span<const std::int64_t> symbols) {
  const runtime::FloatMode mode(false);
  const kernels::ProductPrecision precision(precision_);
  const std::scoped_lock guard(lock_);
  Executable::Resizing resizing;
  const auto require = [](bool holds) {
    if (!holds) fail("internal error: a plan cannot be bound to the same sizes again");
  };
  require(resize(Occasion::Kind::call, symbols) && lay_out(symbols, resizing));
  verify_types(function_);
  occasion_ = Occasion::Kind::describing;
  Plan plan = std::move(resizing.outline);
  plan.buffers = pattern_->plan().buffers;
  plan.steps = pattern_->plan().steps;
  plan.outputs = result_types(function_);
  plan.constants = pattern_->plan().constants;
  for (std::size_t index = 0; index < steps_.size(); ++index) {
    const auto& [group, inputs, outputs] = steps_[index];
    Plan::Step& step = plan.steps[index];
    require(std::ranges::all_of(group, [&](Id task) { return layouts_->refresh(work_.tasks[task]); }));
    describe_operands(work_, group, inputs, outputs, step);
    const auto place = [&](const Plan::Operand& operand, Id id) {
      Plan::Buffer& buffer = plan.buffers[operand.buffer];
      buffer.bytes = work_.buffers[id].bytes();
      if (buffer.region == Plan::Region::arena)
        buffer.place = stacking_->offset(stacking_->block_of_buffer(operand.buffer));
    };
    for (std::size_t i = 0; i < inputs.size(); ++i) place(step.inputs[i], inputs[i]->buffer);
    for (std::size_t i = 0; i < outputs.size(); ++i) place(step.outputs[i], outputs[i]);
    step.workspace_offset = resizing.schedule.calls[index].workspace_offset;
    const Source& source = sources_[index];
    if (source.part == kNoPart) continue;
    const Kernel& kernel = static_cast<const Kernels*>(resizing.owners[source.part].get())->kernels[source.model];
    step.workspace_bytes = kernel.workspace_bytes;
    step.flops = kernel.flops;
    step.parallel = kernel.parallel;
    const NodeData* node = work_.tasks[group.front()].node;
    if (node == nullptr || !node->has_subgraph()) continue;
    require(remake(parts_[source.part].models[source.model]));
    step.bodies = std::move(made_.data.bodies);
  }
  return plan;
}

}  // namespace dodiff::compiler
