#include <algorithm>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "compiler/passes/rewriter.hpp"
#include "compiler/passes/shapes.hpp"
#include "compiler/schedule/in_place.hpp"
#include "compiler/schedule/tasks.hpp"
#include "compiler/tuning.hpp"
#include "kernels/elementwise/program.hpp"

namespace dodiff::compiler {
namespace {

using kernels::Walk;

Sizes sizes_of(const View& view) { return view.variable->facts.type.shape.sizes(); }

Walk broadcast_walk(const View& view, const Sizes& sizes) {
  return {sizes, broadcast_strides(sizes_of(view), view.layout.strides, sizes.size())};
}

// A program reads rows, or transposes a matrix. Any other order is better left to a copy.
bool suits_a_loop(const Walk& walk) {
  if (walk.axes.empty() || walk.axes[0].stride == 0 || walk.axes[0].stride == 1) return true;
  return walk.axes.size() == 1 || walk.axes[1].stride == 1 || walk.distinct() <= tuning::kMostScatteredElements;
}

class Resolver {
 public:
  explicit Resolver(const SubgraphData& function)
      : graph_(*function.graph), views_(graph_.variables.size()), is_overwritten_(find_overwritten(function)) {
    for (std::size_t i = 0; i < function.inputs.size(); ++i) {
      work_.buffers[view(function.inputs[i]).buffer].input = i;
    }
    for (const Id node : function.order) add(graph_.nodes[node]);
    for (std::size_t i = 0; i < function.outputs.size(); ++i) add_result(function.outputs[i], i);
  }

  Work take() { return std::move(work_); }

 private:
  View new_buffer(const VariableData& variable) {
    const Sizes sizes = variable.facts.type.shape.sizes();
    work_.buffers.push_back({.variable = &variable, .count = product(sizes)});
    return {.buffer = static_cast<Id>(work_.buffers.size() - 1),
            .layout = {.strides = row_major_strides(sizes)},
            .variable = &variable};
  }

  const View& view(Id variable) {
    if (views_[variable].buffer == kNoId) views_[variable] = new_buffer(graph_.variables[variable]);
    return views_[variable];
  }

  void add_task(Task task) {
    const auto id = static_cast<Id>(work_.tasks.size());
    for (const View& input : task.inputs) work_.buffers[input.buffer].readers.push_back(id);
    for (const Id output : task.outputs) work_.buffers[output].writer = id;
    work_.tasks.push_back(std::move(task));
  }

  View copy_of(const View& source) {
    View copy = new_buffer(*source.variable);
    add_task({.kind = Task::Kind::copy, .inputs = {source}, .outputs = {copy.buffer}});
    return copy;
  }

  // Later readers take the copy too.
  const View& row_major(Id variable) {
    if (const View& present = view(variable); !is_row_major(sizes_of(present), present.layout.strides)) {
      views_[variable] = copy_of(present);
    }
    views_[variable].layout.strides = row_major_strides(sizes_of(views_[variable]));
    return views_[variable];
  }

  void add_view(const NodeData& node) {
    const NodeView rule(graph_, node);
    const Id input = node.inputs[0];
    std::optional<Layout> layout = view_of(rule.context(), rule.outputs()[0], view(input).layout);
    if (!layout) layout = view_of(rule.context(), rule.outputs()[0], row_major(input).layout);
    if (!layout) fail("{}: its view rule gives no layout for a row-major input", describe_node(graph_, node));
    views_[node.first_output] = {.buffer = views_[input].buffer,
                                 .layout = std::move(*layout),
                                 .variable = &graph_.variables[node.first_output],
                                 .guarded = views_[input].guarded || node.operand_count > 1};
    const View& result = views_[node.first_output];
    const std::int64_t count = is_overwritten_[input] && !result.guarded ? product(sizes_of(result)) : 0;
    if (count > 0 && count <= work_.buffers[result.buffer].count / tuning::kCopiedViewParts) {
      views_[node.first_output] = copy_of(result);
    } else if (is_overwritten_[input]) {
      is_overwritten_[node.first_output] = true;
    }
  }

  void set_up_loop(Task& task) {
    const Sizes sizes = graph_.type(task.node->first_output).shape.sizes();
    task.kind = Task::Kind::loop;
    for (const Id input : task.node->inputs) {
      task.inputs.push_back(suits_a_loop(broadcast_walk(view(input), sizes)) ? view(input) : row_major(input));
      task.walks.push_back(broadcast_walk(task.inputs.back(), sizes));
    }
    task.walks.push_back(Walk::dense(product(sizes)));
  }

  static void recognise_sum(Task& task) {
    const NodeData& node = *task.node;
    if ((!node.is(builtin::sum) && !node.is(builtin::mean)) || !is_floating(task.inputs[0].variable->facts.type.dtype))
      return;
    const Sizes sizes = sizes_of(task.inputs[0]);
    Sizes kept = sizes;
    for (const std::int64_t axis : reduced_axes(node, static_cast<int>(sizes.size()))) kept[axis] = 1;
    if (product(sizes) <= product(kept) || !kernels::worth_summing(product(sizes), product(kept))) return;
    task.kind = Task::Kind::sum;
    task.walks = {Walk::dense(product(sizes)), {sizes, broadcast_strides(kept, row_major_strides(kept), sizes.size())}};
  }

  void add(const NodeData& node) {
    if (node.op->view) {
      add_view(node);
      return;
    }
    Task task{.kind = Task::Kind::kernel, .node = &node};
    if (node.op->loop) {
      set_up_loop(task);
    } else {
      for (const Id input : node.inputs)
        task.inputs.push_back(node.op->has(Trait::strided) ? view(input) : row_major(input));
      recognise_sum(task);
    }
    for (const Id output : node.outputs()) task.outputs.push_back(view(output).buffer);
    add_task(std::move(task));
  }

  // A result is computed where the caller wants it, unless it is only part of a buffer or is wanted twice.
  void add_result(Id variable, std::size_t place) {
    View result = row_major(variable);
    if (const Buffer& buffer = work_.buffers[result.buffer];
        buffer.writer == kNoId || buffer.result != kNoPlace || buffer.count != product(sizes_of(result))) {
      result = copy_of(result);
    }
    work_.buffers[result.buffer].result = place;
  }

  const GraphData& graph_;
  std::vector<View> views_;  // by variable
  std::vector<bool> is_overwritten_;
  Work work_;
};

}  // namespace

Work resolve_views(const SubgraphData& function) { return Resolver(function).take(); }

}  // namespace dodiff::compiler
