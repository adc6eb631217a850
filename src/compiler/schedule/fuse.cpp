#include <algorithm>
#include <ranges>

#include "compiler/schedule/tasks.hpp"
#include "compiler/tuning.hpp"
#include "kernels/elementwise/program.hpp"

namespace dodiff::compiler {
namespace {

using kernels::IndexSpace;
using kernels::Program;

// Every group has a position, and comes after the groups that it reads. Two may become one if some position lies
// after all that they read and before all that reads them, so no search for cycles is needed.
class Fuser {
 public:
  explicit Fuser(const Work& work) : work_(work) {
    groups_.reserve(work.tasks.size());
    for (const Task& task : work.tasks) add_group(task);
  }

  std::vector<Ids> run() {
    const auto tasks = std::views::iota(Id{0}, static_cast<Id>(work_.tasks.size()));
    // First the values that need never be stored, and last the sums, which would shut out a tiled kernel.
    for (const Id task : tasks | std::views::reverse) join_only_reader(task);
    for (const Id task : tasks) join_writers(task, Task::Kind::loop);
    for (const Id task : tasks) join_writers(task, Task::Kind::sum);
    for (const Id buffer : large_inputs()) join_readers(work_.buffers[buffer]);

    std::erase_if(groups_, [](const Group& group) { return group.tasks.empty(); });
    std::ranges::stable_sort(groups_, {}, &Group::position);
    std::vector<Ids> ordered;
    ordered.reserve(groups_.size());
    for (Group& group : groups_) ordered.push_back(std::move(group.tasks));
    return ordered;
  }

 private:
  struct Group {
    Ids tasks;
    std::int64_t position;
    IndexSpace space{0};
    bool fusible = false;
    bool has_sum = false;
    std::int64_t kernel_columns = 0;  // of its tiled kernel's result, if it has one
  };
  struct Surroundings {
    std::int64_t after = -1;
    std::int64_t before = std::numeric_limits<std::int64_t>::max();
    std::size_t operands = 0;
  };

  // Returns the task that writes the view's buffer, or kNoId if no task of this part does.
  Id writer_of(const View& view) const {
    const Id writer = work_.buffers[view.buffer].writer;
    return writer == kEarlierTask ? kNoId : writer;
  }

  // The buffers that are worth reading only once.
  Ids large_inputs() const {
    Ids buffers;
    for (const Task& task : work_.tasks) {
      for (const View& input : task.inputs) {
        if (work_.buffers[input.buffer].count >= tuning::kLeastSharedElements) buffers.push_back(input.buffer);
      }
    }
    std::ranges::sort(buffers);
    buffers.erase(std::ranges::unique(buffers).begin(), buffers.end());
    return buffers;
  }

  void add_group(const Task& task) {
    constexpr std::int64_t kSpacing = 1 << 20;
    const auto id = static_cast<Id>(groups_.size());
    Group group{.tasks = {id}, .position = (id + std::int64_t{1}) * kSpacing, .has_sum = task.kind == Task::Kind::sum};
    const Buffer& output = work_.buffers[task.outputs[0]];
    if (!task.walks.empty()) {
      group.space = IndexSpace(group.has_sum ? task.walks[0].distinct() : output.count);
      group.fusible = std::ranges::all_of(task.walks, [&](const kernels::Walk& walk) { return group.space.add(walk); });
    } else if (task.kind == Task::Kind::kernel && task.node->op->has(Trait::tiled) && task.outputs.size() == 1) {
      const Dims& dims = output.variable->facts.type.shape.dims();
      group.kernel_columns = dims.empty() ? 1 : dims.back().size();
      group.space = IndexSpace(output.count);
      group.fusible = group.space.cut(group.kernel_columns);
    }
    groups_.push_back(std::move(group));
    group_of_.push_back(id);
  }

  // Whether a task reads each element of a buffer just as a program has computed it.
  bool reads_in_step(const Task& task, std::size_t input) const {
    const View& view = task.inputs[input];
    return !task.walks.empty() && !view.guarded && task.walks[input].is_dense() &&
           task.walks[input].distinct() == work_.buffers[view.buffer].count;
  }

  bool survey(Id member, Id a, Id b, Surroundings& around) const {
    const auto inside = [&](Id task) { return task != kNoId && (group_of_[task] == a || group_of_[task] == b); };
    const Task& task = work_.tasks[member];
    for (std::size_t input = 0; input < task.inputs.size(); ++input) {
      const Id writer = writer_of(task.inputs[input]);
      if (inside(writer)) {
        if (!reads_in_step(task, input) || work_.tasks[writer].kind == Task::Kind::sum) return false;
        continue;
      }
      ++around.operands;
      if (writer != kNoId) around.after = std::max(around.after, groups_[group_of_[writer]].position);
    }
    const Buffer& output = work_.buffers[task.outputs[0]];
    if (output.readers.size() > tuning::kMostSearchedReaders) {
      around.before = std::min(around.before, groups_[group_of_[member]].position + 1);
      ++around.operands;
      return true;
    }
    for (const Id reader : output.readers) {
      if (!inside(reader)) around.before = std::min(around.before, groups_[group_of_[reader]].position);
    }
    if (output.escapes() || !std::ranges::all_of(output.readers, inside)) ++around.operands;
    return true;
  }

  void join(Id first_task, Id second_task) {
    const Id a = group_of_[first_task];
    const Id b = group_of_[second_task];
    Group& kept = groups_[a];
    Group& gone = groups_[b];
    const std::int64_t columns = std::max(kept.kernel_columns, gone.kernel_columns);
    if (a == b || !kept.fusible || !gone.fusible || kept.space.count() != gone.space.count() ||
        kept.tasks.size() + gone.tasks.size() > Program::kMostInstructions ||
        std::min(kept.kernel_columns, gone.kernel_columns) > 0 || (columns > 0 && (kept.has_sum || gone.has_sum))) {
      return;
    }
    IndexSpace& space = joined_space_ = kept.space;
    if (!space.add(gone.space) || (columns > 0 && space.innermost_size() != columns)) return;

    Surroundings around;
    const auto fits = [&](Id member) { return survey(member, a, b, around); };
    if (!std::ranges::all_of(kept.tasks, fits) || !std::ranges::all_of(gone.tasks, fits)) return;
    const auto [earlier, later] = std::minmax(kept.position, gone.position);
    const std::int64_t position = later < around.before ? later : std::max(earlier, around.after + 1);
    if (position >= around.before || around.operands >= Program::kMostOperands) return;

    for (const Id task : gone.tasks) group_of_[task] = a;
    joined_tasks_.resize(kept.tasks.size() + gone.tasks.size());
    std::ranges::merge(kept.tasks, gone.tasks, joined_tasks_.begin());
    std::swap(kept.tasks, joined_tasks_);
    std::swap(kept.space, space);
    kept.position = position;
    kept.has_sum = kept.has_sum || gone.has_sum;
    kept.kernel_columns = columns;
    gone.tasks = {};
  }

  void join_only_reader(Id id) {
    const Task& task = work_.tasks[id];
    if (task.kind != Task::Kind::loop) return;
    const Ids& readers = work_.buffers[task.outputs[0]].readers;
    const auto is_with_first = [&](Id reader) { return group_of_[reader] == group_of_[readers[0]]; };
    if (!readers.empty() && work_.tasks[readers[0]].kind == Task::Kind::loop &&
        std::ranges::all_of(readers, is_with_first)) {
      join(readers[0], id);
    }
  }

  // Tries the latest writer first, since its result is still in the cache.
  void join_writers(Id id, Task::Kind kind) {
    const Task& task = work_.tasks[id];
    if (task.kind != kind) return;
    writers_.clear();
    for (const View& input : task.inputs) writers_.push_back(writer_of(input));
    std::erase(writers_, kNoId);
    std::ranges::sort(writers_, std::greater());
    for (const Id writer : writers_) join(writer, id);
  }

  void join_readers(const Buffer& buffer) {
    if (buffer.readers.size() > tuning::kMostSearchedReaders) return;
    Id previous = kNoId;
    for (const Id reader : buffer.readers) {
      const Task& task = work_.tasks[reader];
      const Group& group = groups_[group_of_[reader]];
      if (task.walks.empty() || group.space.count() != buffer.count || std::ranges::any_of(task.inputs, &View::guarded))
        continue;
      if (previous != kNoId) join(previous, reader);
      previous = reader;
    }
  }

  const Work& work_;
  std::vector<Group> groups_;
  Ids group_of_;  // by task
  // These are kept for their memory.
  Ids writers_;
  Ids joined_tasks_;
  IndexSpace joined_space_{0};
};

}  // namespace

std::vector<Ids> fuse(const Work& work) { return Fuser(work).run(); }

}  // namespace dodiff::compiler
