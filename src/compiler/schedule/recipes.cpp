#include <algorithm>

#include "compiler/schedule/step_kernels.hpp"

namespace dodiff::compiler {
namespace {

using kernels::Program;
using kernels::Walk;

std::int64_t element_count_of(const Work& work, const Task& task) {
  return task.kind == Task::Kind::sum ? task.walks[0].distinct() : work.buffers[task.outputs[0]].count;
}

class RecipeMaker {
 public:
  RecipeMaker(const Work& work, const Ids& group) : work_(work), group_(group) {}

  Recipe make() {
    const Task& first = work_.tasks[group_.front()];
    if (group_.size() == 1 && first.kind != Task::Kind::loop) {
      add_head(first);
      recipe_.outputs = first.outputs;
      return std::move(recipe_);
    }
    values_.resize(group_.size());
    for (const Id id : group_) {
      const Task& task = work_.tasks[id];
      if (!task.walks.empty()) {
        recipe_.members.push_back(&task);
        continue;
      }
      add_head(task);
      const Buffer& own = work_.buffers[task.outputs[0]];
      program_.inputs.push_back({.dtype = own.dtype(), .walk = Walk::dense(own.count)});
    }
    // Values are numbered after the inputs, so those are all found first.
    for (const Task* task : recipe_.members) operands_of(*task);
    for (const Task* task : recipe_.members) add_to_program(*task);
    if (recipe_.head != nullptr) share_output();
    return std::move(recipe_);
  }

 private:
  void add_head(const Task& task) {
    recipe_.head = &task;
    recipe_.inputs.reserve(task.inputs.size());
    for (const View& input : task.inputs) recipe_.inputs.push_back(&input);
  }

  bool is_member(Id task) const { return std::ranges::binary_search(group_, task); }
  bool is_needed_outside(const Buffer& buffer) const {
    return buffer.escapes() || !std::ranges::all_of(buffer.readers, [&](Id task) { return is_member(task); });
  }
  std::size_t& value_of(Id buffer) {
    return values_[std::ranges::lower_bound(group_, work_.buffers[buffer].writer) - group_.begin()];
  }

  // The program's number for an operand from outside. Operands that are read alike share one.
  std::size_t program_input(const View& view, const Walk& walk) {
    for (std::size_t input = recipe_.own_inputs(); input < program_.inputs.size(); ++input) {
      const View& read = *recipe_.inputs[recipe_.step_input(input)];
      if (read.buffer == view.buffer && read.layout.offset == view.layout.offset && program_.inputs[input].walk == walk)
        return input;
    }
    recipe_.inputs.push_back(&view);
    program_.inputs.push_back({.dtype = view.variable->facts.type.dtype, .walk = walk});
    return program_.inputs.size() - 1;
  }

  std::vector<std::size_t> operands_of(const Task& task) {
    std::vector<std::size_t> operands(task.inputs.size());
    for (std::size_t i = 0; i < task.inputs.size(); ++i) {
      const Id buffer = task.inputs[i].buffer;
      operands[i] =
          is_member(work_.buffers[buffer].writer) ? value_of(buffer) : program_input(task.inputs[i], task.walks[i]);
    }
    return operands;
  }

  void add_to_program(const Task& task) {
    const Buffer& output = work_.buffers[task.outputs[0]];
    std::vector<std::size_t> operands = operands_of(task);
    recipe_.operands.insert(recipe_.operands.end(), operands.begin(), operands.end());
    std::size_t value = operands[0];
    program_.count = element_count_of(work_, task);
    if (task.kind == Task::Kind::loop) {
      value = value_of(task.outputs[0]) = program_.inputs.size() + program_.instructions.size();
      program_.instructions.push_back({.loop = {}, .dtype = output.dtype(), .operands = std::move(operands)});
    }
    if (!is_needed_outside(output)) return;
    program_.outputs.push_back({.value = value, .walk = task.walks.back(), .is_mean = task.node->is(builtin::mean)});
    recipe_.sources.push_back(&task);
    recipe_.outputs.push_back(task.outputs[0]);
  }

  // The tiled kernel writes where one of the program's outputs will be, if it can.
  void share_output() {
    const Id own = recipe_.head->outputs[0];
    std::size_t& shared = recipe_.shared_output;
    shared = is_needed_outside(work_.buffers[own]) ? program_.outputs.size() : 0;
    while (shared < program_.outputs.size() && !program_.may_overwrite(shared, 0)) ++shared;
    if (shared == program_.outputs.size()) recipe_.outputs.push_back(own);
  }

  const Work& work_;
  const Ids& group_;
  Recipe recipe_;
  Program& program_ = recipe_.program;
  std::vector<std::size_t> values_;  // by place in the group
};

// Whether the program's axes fit the tiles of the head's result.
bool fit_head(const Work& work, Recipe& recipe) {
  Program& program = recipe.program;
  const Buffer& own = work.buffers[recipe.head->outputs[0]];
  const Dims& dims = own.variable->facts.type.shape.dims();
  const std::int64_t columns = dims.empty() ? 1 : dims.back().size();
  program.inputs[0].walk.axes.clear();
  program.inputs[0].walk.extend({.size = own.count, .stride = 1});
  const auto keeps_rows = [&](const Program::Input& input) {
    return input.walk.axes.empty() || input.walk.axes[0].size % columns == 0;
  };
  return own.count == program.count && std::ranges::all_of(program.inputs, keeps_rows) &&
         (recipe.shared_output == program.outputs.size() || program.may_overwrite(recipe.shared_output, 0));
}

}  // namespace

Recipe make_recipe(const Work& work, const Ids& group) { return RecipeMaker(work, group).make(); }

bool fit_recipe(const Work& work, Recipe& recipe) {
  if (recipe.members.empty()) return true;
  Program& program = recipe.program;
  program.count = element_count_of(work, *recipe.members.front());
  auto operand = recipe.operands.begin();
  for (const Task* task : recipe.members) {
    if (element_count_of(work, *task) != program.count) return false;
    for (std::size_t i = 0; i < task->inputs.size(); ++i) {
      const std::size_t value = *operand++;
      const View& view = task->inputs[i];
      const Walk& walk = task->walks[i];
      if (value < recipe.own_inputs() || value >= program.inputs.size()) {
        if (!walk.is_dense() || walk.distinct() != work.buffers[view.buffer].count) return false;
      } else if (const View* first = recipe.inputs[recipe.step_input(value)]; first == &view) {
        program.inputs[value].walk = walk;
      } else if (first->layout.offset != view.layout.offset || program.inputs[value].walk != walk) {
        return false;
      }
    }
  }
  for (std::size_t i = 0; i < program.outputs.size(); ++i) program.outputs[i].walk = recipe.sources[i]->walks.back();
  return recipe.head == nullptr || fit_head(work, recipe);
}

}  // namespace dodiff::compiler
