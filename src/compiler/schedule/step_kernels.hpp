#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "compiler/schedule/steps.hpp"
#include "kernels/elementwise/program.hpp"

namespace dodiff::compiler {

// How a group of tasks becomes one kernel. It holds for other sizes too, as long as fit_recipe says so.
struct Recipe {
  // The task that has a kernel of its own, if any. The program then runs on the tiles of its result.
  const Task* head = nullptr;
  // The program's tasks, and its value for each input of each of them.
  std::vector<const Task*> members{};
  std::vector<std::size_t> operands{};
  // The task of each of the program's outputs.
  std::vector<const Task*> sources{};
  // The output in which the head's result lies. It may be one past the program's own.
  std::size_t shared_output = kNoPlace;
  kernels::Program program{};
  bool has_custom_loops = false;
  // The step's operands: first the head's inputs, and then the program's.
  std::vector<const View*> inputs{};
  Ids outputs{};

  // The program's first input is the head's result, and no input of the step.
  std::size_t own_inputs() const { return head != nullptr ? 1 : 0; }
  std::size_t step_input(std::size_t program_input) const {
    return head != nullptr ? head->inputs.size() + program_input - 1 : program_input;
  }
};

// `group` is one of those that fuse gives.
Recipe make_recipe(const Work& work, const Ids& group);
// Brings the recipe up to date with the sizes and layouts of its tasks. False if they can no longer be fused so.
bool fit_recipe(const Work& work, Recipe& recipe);

// Calls the ops' rules that make kernels. It keeps their arguments' memory from one call to the next.
class KernelMaker {
 public:
  KernelMaker(const Work& work, BodyPlanner plan_body) : work_(work), plan_body_(std::move(plan_body)) {}

  // The step with its operands and its description, for the recipe of `group`.
  BoundStep bind_step(const Ids& group, Recipe& recipe);
  // Sets only the step's kernel, its bodies, and what it offers to do in place. Throws NotYetKnown if the op does not
  // accept these sizes.
  void remake_kernel(Recipe& recipe, BoundStep& step);

 private:
  KernelContext context_of(const Task& task, const SubgraphBinder& binder);
  void make_loops(Recipe& recipe, bool only_if_sized);
  void make_head(const Recipe& recipe, BoundStep& step, bool asks);
  static void add_program(const Work& work, const Recipe& recipe, BoundStep& step);

  const Work& work_;
  BodyPlanner plan_body_;
  std::vector<const Facts*> inputs_;
  std::vector<std::string_view> names_;
  std::vector<Sizes> strides_;
  TensorTypes outputs_;
};

// Sets what a step's description says of its attributes, and of its operands' types and layouts.
void describe_operands(const Work& work, const Ids& group, const std::vector<const View*>& inputs, const Ids& outputs,
                       runtime::Plan::Step& step);

}  // namespace dodiff::compiler
