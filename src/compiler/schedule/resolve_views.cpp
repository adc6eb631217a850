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

void set_broadcast_walk(Walk& walk, const View& view, const Dims& sizes) {
  const Dims& own = view.variable->facts.type.shape.dims();
  walk.axes.clear();
  for (std::size_t back = 1; back <= sizes.size(); ++back) {
    const bool moves = back <= own.size() && own[own.size() - back] != 1;
    walk.extend(
        {.size = sizes[sizes.size() - back].size(), .stride = moves ? view.layout.strides[own.size() - back] : 0});
  }
}

void set_dense_walk(Walk& walk, std::int64_t count) {
  walk.axes.clear();
  walk.extend({.size = count, .stride = 1});
}

void set_sum_walks(Task& task) {
  const Dims& sizes = task.inputs[0].variable->facts.type.shape.dims();
  const auto& axes = task.node->context().attribute<Sizes>("axes");
  const std::int64_t rank = std::ssize(sizes);
  task.walks[1].axes.clear();
  std::int64_t count = 1;
  std::int64_t kept = 1;
  for (std::int64_t axis = rank; axis-- > 0;) {
    const bool is_summed = axes.empty() || std::ranges::count(axes, axis) + std::ranges::count(axes, axis - rank) > 0;
    task.walks[1].extend({.size = sizes[axis].size(), .stride = is_summed ? 0 : kept});
    count *= sizes[axis].size();
    kept *= is_summed ? 1 : sizes[axis].size();
  }
  set_dense_walk(task.walks[0], count);
}

// A program reads rows, or transposes a matrix. Any other order is better left to a copy.
bool suits_a_loop(const Walk& walk) {
  if (walk.axes.empty() || walk.axes[0].stride == 0 || walk.axes[0].stride == 1) return true;
  return walk.axes.size() == 1 || walk.axes[1].stride == 1 || walk.distinct() <= tuning::kMostScatteredElements;
}

class Resolver {
 public:
  Resolver(const SubgraphData& function, bool with_derivations)
      : graph_(*function.graph),
        with_derivations_(with_derivations),
        views_(graph_.variables.size()),
        is_overwritten_(find_overwritten(function)) {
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

  // `node` is a view op, or null for the usual strides.
  Id derive(const NodeData* node, const View& input) {
    const bool keeps_order =
        node == nullptr || node->is_any_of(builtin::reshape, builtin::expand_dims, builtin::squeeze, builtin::after);
    if (!with_derivations_ || (keeps_order && input.derivation == kNoId)) return kNoId;
    work_.derivations.push_back({.node = node, .input = input.variable, .source = input.derivation});
    return static_cast<Id>(work_.derivations.size() - 1);
  }

  // Later readers take the copy too.
  const View& row_major(Id variable) {
    if (const View& present = view(variable); !present.is_row_major()) {
      views_[variable] = copy_of(present);
    }
    set_row_major(graph_.type(variable).shape, views_[variable].layout.strides);
    views_[variable].derivation = derive(nullptr, views_[variable]);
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
                                 .guarded = views_[input].guarded || node.operand_count > 1,
                                 .derivation = derive(&node, views_[input])};
    const View& result = views_[node.first_output];
    const std::int64_t count = is_overwritten_[input] && !result.guarded ? product(sizes_of(result)) : 0;
    if (count > 0 && count <= work_.buffers[result.buffer].count / tuning::kCopiedViewParts) {
      views_[node.first_output] = copy_of(result);
    } else if (is_overwritten_[input]) {
      is_overwritten_[node.first_output] = true;
    }
  }

  void set_up_loop(Task& task) {
    task.kind = Task::Kind::loop;
    task.walks.resize(task.node->inputs.size() + 1);
    for (const Id input : task.node->inputs) {
      Walk& walk = task.walks[task.inputs.size()];
      set_broadcast_walk(walk, view(input), graph_.type(task.node->first_output).shape.dims());
      task.inputs.push_back(suits_a_loop(walk) ? view(input) : row_major(input));
    }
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
    task.walks.resize(2);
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
    set_walks(work_, task);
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
    if (with_derivations_) work_.results.push_back(std::move(result));
  }

  const GraphData& graph_;
  bool with_derivations_;
  std::vector<View> views_;  // by variable
  std::vector<bool> is_overwritten_;
  Work work_;
};

}  // namespace

bool is_row_major(const Shape& shape, const Sizes& strides) {
  const Dims& sizes = shape.dims();
  if (std::ranges::count(sizes, Dim(0)) > 0) return true;
  std::int64_t stride = 1;
  for (std::size_t axis = sizes.size(); axis-- > 0;) {
    if (sizes[axis] != 1 && strides[axis] != stride) return false;
    stride *= sizes[axis].size();
  }
  return true;
}

void set_row_major(const Shape& shape, Sizes& strides) {
  const Dims& sizes = shape.dims();
  strides.resize(sizes.size());
  std::int64_t stride = 1;
  for (std::size_t axis = sizes.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= sizes[axis].size();
  }
}

void set_walks(const Work& work, Task& task) {
  if (task.kind == Task::Kind::sum) set_sum_walks(task);
  if (task.kind != Task::Kind::loop) return;
  const Buffer& output = work.buffers[task.outputs[0]];
  for (std::size_t i = 0; i < task.inputs.size(); ++i)
    set_broadcast_walk(task.walks[i], task.inputs[i], output.variable->facts.type.shape.dims());
  set_dense_walk(task.walks.back(), output.count);
}

Work resolve_views(const SubgraphData& function, bool with_derivations) {
  return Resolver(function, with_derivations).take();
}

}  // namespace dodiff::compiler
