#include <algorithm>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "compiler/passes/overwritten.hpp"
#include "compiler/passes/rewriter.hpp"
#include "compiler/passes/shapes.hpp"
#include "compiler/schedule/steps.hpp"
#include "compiler/schedule/tasks.hpp"
#include "compiler/tuning.hpp"
#include "graph/traversal.hpp"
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
  Resolver(const SubgraphData& function, Work& work, bool with_derivations)
      : function_(function),
        graph_(*function.graph),
        with_derivations_(with_derivations),
        view_places_(graph_.variables.size(), kNoId),
        is_overwritten_(find_overwritten(function)),
        work_(work) {
    for (std::size_t i = 0; i < function.inputs.size(); ++i) {
      work_.buffers[view(function.inputs[i]).buffer].input = i;
    }
  }

  // Adds the tasks of the last nodes, and those of the results.
  void finish(std::span<const Id> nodes) {
    for (const Id node : nodes) add(graph_.nodes[node]);
    for (std::size_t i = 0; i < function_.outputs.size(); ++i) add_result(function_.outputs[i], i);
  }

  // Adds the tasks of some nodes, has them bound, and then forgets all that later nodes do not need. `reads_left`
  // counts the reads of each variable from these nodes on.
  void pass_part(std::span<const Id> nodes, std::vector<std::uint32_t>& reads_left,
                 const std::function<std::span<BoundStep>()>& bind) {
    const auto first_buffer = static_cast<Id>(work_.buffers.size());
    Ids variables;
    for (const Id id : nodes) {
      const NodeData& node = graph_.nodes[id];
      add(node);
      for (const Id input : node.inputs) --reads_left[input];
      variables.insert(variables.end(), node.inputs.begin(), node.inputs.end());
      for (const Id output : node.outputs()) variables.push_back(output);
    }
    Ids live;  // the places of the views that outlast the part
    for (const Id variable : variables) {
      Id& place = view_places_[variable];
      if (place != kNoId) (reads_left[variable] > 0 ? live : free_views_).push_back(place);
      if (reads_left[variable] == 0) place = kNoId;
    }
    std::ranges::sort(live);
    live.erase(std::ranges::unique(live).begin(), live.end());
    for (const Id place : live) work_.buffers[views_[place].buffer].is_read_later = true;
    const std::span<BoundStep> steps = bind();
    retire_tasks();
    drop_buffers(first_buffer, steps, live);
  }

 private:
  void retire_tasks() {
    for (Task& task : work_.tasks) {
      for (const View& input : task.inputs) work_.buffers[input.buffer].readers = Ids();
      for (const Id output : task.outputs) work_.buffers[output].writer = kEarlierTask;
      if (task.kind == Task::Kind::loop) spare_tasks_.push_back(std::move(task));
    }
    work_.tasks.clear();
  }

  // Keeps only those buffers from `first` on that the steps or the live views have, and numbers them again.
  void drop_buffers(Id first, std::span<BoundStep> steps, const Ids& live) {
    const auto for_each_use = [&](const auto& visit) {
      for (BoundStep& step : steps) {
        for (BoundStep::Read& input : step.inputs) visit(input.buffer);
        std::ranges::for_each(step.outputs, visit);
      }
      for (const Id place : live) visit(views_[place].buffer);
    };
    Ids numbers(work_.buffers.size() - first, kNoId);
    for_each_use([&](Id buffer) {
      if (buffer >= first) numbers[buffer - first] = 0;
    });
    Id kept = first;
    for (Id i = 0; i < numbers.size(); ++i) {
      if (numbers[i] == kNoId) continue;
      if (kept != first + i) work_.buffers[kept] = std::move(work_.buffers[first + i]);
      numbers[i] = kept++;
    }
    work_.buffers.erase(work_.buffers.begin() + kept, work_.buffers.end());
    for_each_use([&](Id& buffer) {
      if (buffer >= first) buffer = numbers[buffer - first];
    });
  }

  void give_new_buffer(View& view, const VariableData& variable) {
    const Shape& shape = variable.facts.type.shape;
    view.buffer = static_cast<Id>(work_.buffers.size());
    view.layout.offset = 0;
    set_row_major(shape, view.layout.strides);
    view.variable = &variable;
    view.guarded = false;
    view.derivation = kNoId;
    const std::int64_t count = shape.rank() == 0 ? 1 : shape[0].size() * view.layout.strides[0];
    work_.buffers.push_back({.variable = &variable, .count = count});
  }

  // The variable's view, which has no buffer yet if it is new.
  View& record_of(Id variable) {
    Id& place = view_places_[variable];
    if (place != kNoId) return views_[place];
    if (free_views_.empty()) {
      place = static_cast<Id>(views_.size());
      return views_.emplace_back();
    }
    place = free_views_.back();
    free_views_.pop_back();
    views_[place].buffer = kNoId;
    return views_[place];
  }

  const View& view(Id variable) {
    View& record = record_of(variable);
    if (record.buffer == kNoId) give_new_buffer(record, graph_.variables[variable]);
    return record;
  }

  void add_task(Task task) {
    const auto id = static_cast<Id>(work_.tasks.size());
    for (const View& input : task.inputs) work_.buffers[input.buffer].readers.push_back(id);
    for (const Id output : task.outputs) work_.buffers[output].writer = id;
    work_.tasks.push_back(std::move(task));
  }

  View copy_of(const View& source) {
    View copy;
    give_new_buffer(copy, *source.variable);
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
      record_of(variable) = copy_of(present);
    }
    set_row_major(graph_.type(variable).shape, record_of(variable).layout.strides);
    record_of(variable).derivation = derive(nullptr, record_of(variable));
    return record_of(variable);
  }

  void add_view(const NodeData& node) {
    const NodeView rule(graph_, node);
    const Id input = node.inputs[0];
    std::optional<Layout> layout = view_of(rule.context(), rule.outputs()[0], view(input).layout);
    if (!layout) layout = view_of(rule.context(), rule.outputs()[0], row_major(input).layout);
    if (!layout) fail("{}: its view rule gives no layout for a row-major input", describe_node(graph_, node));
    record_of(node.first_output) = {.buffer = record_of(input).buffer,
                                    .layout = std::move(*layout),
                                    .variable = &graph_.variables[node.first_output],
                                    .guarded = record_of(input).guarded || node.operand_count > 1,
                                    .derivation = derive(&node, record_of(input))};
    const View& result = record_of(node.first_output);
    const std::int64_t count = is_overwritten_[input] && !result.guarded ? product(sizes_of(result)) : 0;
    if (count > 0 && count <= work_.buffers[result.buffer].count / tuning::kCopiedViewParts) {
      record_of(node.first_output) = copy_of(result);
    } else if (is_overwritten_[input]) {
      is_overwritten_[node.first_output] = true;
    }
  }

  void set_up_loop(Task& task) {
    if (!spare_tasks_.empty()) {
      Task& spare = spare_tasks_.back();
      task.inputs = std::move(spare.inputs);
      task.walks = std::move(spare.walks);
      task.outputs = std::move(spare.outputs);
      task.outputs.clear();
      spare_tasks_.pop_back();
    }
    task.kind = Task::Kind::loop;
    task.walks.resize(task.node->inputs.size() + 1);
    task.inputs.resize(task.node->inputs.size());
    for (std::size_t i = 0; i < task.inputs.size(); ++i) {
      const Id input = task.node->inputs[i];
      Walk& walk = task.walks[i];
      set_broadcast_walk(walk, view(input), graph_.type(task.node->first_output).shape.dims());
      task.inputs[i] = suits_a_loop(walk) ? view(input) : row_major(input);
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

  const SubgraphData& function_;
  const GraphData& graph_;
  bool with_derivations_;
  Ids view_places_;  // by variable, in `views_`
  StableVector<View> views_;
  Ids free_views_;
  std::vector<Task> spare_tasks_;  // kept for their memory
  std::vector<bool> is_overwritten_;
  Work& work_;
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
  Work work;
  Resolver(function, work, with_derivations).finish(function.order);
  return work;
}

void resolve_views_in_parts(const SubgraphData& function, Work& work,
                            const std::function<std::span<BoundStep>()>& bind) {
  Resolver resolver(function, work, false);
  std::span<const Id> nodes = function.order;
  if (nodes.size() > tuning::kMostTasksAtOnce) {
    std::vector<std::uint32_t> reads_left = count_reads(function);
    for (; nodes.size() > tuning::kTasksInPart; nodes = nodes.subspan(tuning::kTasksInPart))
      resolver.pass_part(nodes.first(tuning::kTasksInPart), reads_left, bind);
  }
  resolver.finish(nodes);
  bind();
}

}  // namespace dodiff::compiler
