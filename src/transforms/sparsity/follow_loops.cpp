#include <algorithm>
#include <optional>
#include <unordered_map>

#include "base/sizes.hpp"
#include "ops/control/loops.hpp"
#include "transforms/sparsity/analysis.hpp"

namespace dodiff::sparsity {
namespace {

// A larger tensor stays out of a summary, because a step may touch only a few of its elements.
constexpr std::int64_t kMostSummarizedElements = 256;

// A loop's body, analysed once for all steps. That analysis numbers the elements that enter the body, and its result is
// a summary: a short list of the unions that a step makes of them. Only two kinds of node are left out of the summary
// and followed in each step: those whose indices or conditions change with the step, and those on large tensors.
class Stage {
 public:
  // `varying` marks the body's inputs that may depend on something.
  Stage(Analysis& analysis, const SubgraphData& body, std::vector<LazyValue> known, const ops::Mask& varying)
      : frame_(analysis, body, std::move(known)),
        arrays_(analysis.arrays),
        varies_(ops::reached_from(body, varying, ops::Flow::elements)),
        in_summary_(varies_.size()),
        in_steps_(varies_.size()) {
    for (const Id input : body.inputs) in_steps_[input] = true;
    for (const Id id : body.order) {
      const NodeData& node = frame_.graph.nodes[id];
      if (std::ranges::none_of(node.operands(), [&](Id operand) -> bool { return varies_[operand]; })) continue;
      const bool is_summarized = can_summarize(node);
      for (const Id operand : node.operands()) is_summarized ? enter(operand) : leave(operand);
      for (const Id output : node.outputs()) (is_summarized ? in_summary_ : in_steps_)[output] = true;
      if (is_summarized) {
        frame_.run_node(id);
      } else {
        actions_.push_back({.kind = Action::Kind::follow, .id = id});
      }
    }
    for (const Id output : body.outputs) leave(output);
    std::ranges::fill(frame_.arrays, SetArray{});
  }

  // Whether the same inputs may give other outputs in another step.
  bool changes_with_step() const { return changes_with_step_; }
  Sizes input_extent(std::size_t input) const { return frame_.extent(frame_.function.inputs[input]); }

  // The arrays have the extents of the body's inputs.
  std::vector<Dependence> step(const std::vector<SetArray>& inputs) {
    frame_.values.begin_step();
    for (std::size_t i = 0; i < inputs.size(); ++i) frame_.arrays[frame_.function.inputs[i]] = inputs[i];
    for (const Action& action : actions_) perform(action);
    std::vector<Dependence> outputs;
    outputs.reserve(frame_.function.outputs.size());
    for (const Id output : frame_.function.outputs) outputs.push_back(frame_.dependence(output));
    return outputs;
  }

 private:
  // A place in `slots_`, which holds the sets of the current step. Slot 0 is always empty.
  using Slot = std::int32_t;

  struct Action {
    enum class Kind : std::uint8_t {
      enter,   // copies a variable's sets to the slots
      unite,   // puts the union of the other slots in the first
      leave,   // makes a variable's array from the slots
      follow,  // analyses a node
    };
    Kind kind;
    Id id = kNoId;
    std::vector<Slot> slots{};
  };

  bool can_summarize(const NodeData& node) {
    const auto selects_by_step = [&](Id input) {
      return frame_.values.known(input) == Known::in_each_step && !is_floating(frame_.graph.type(input).dtype);
    };
    const auto is_large = [&](Id variable) {
      return varies_[variable] && product(frame_.extent(variable)) > kMostSummarizedElements;
    };
    if (std::ranges::any_of(node.inputs, selects_by_step)) {
      changes_with_step_ = true;
      return false;
    }
    if (std::ranges::none_of(node.operands(), is_large) && std::ranges::none_of(node.outputs(), is_large)) return true;
    const auto is_by_step = [&](Id input) { return frame_.values.known(input) == Known::in_each_step; };
    changes_with_step_ = changes_with_step_ || std::ranges::any_of(node.inputs, is_by_step);
    return false;
  }

  Slot new_slot() {
    slots_.emplace_back();
    return static_cast<Slot>(slots_.size() - 1);
  }

  // Lets the summary read a variable. Each element's number is its slot.
  void enter(Id variable) {
    if (!varies_[variable] || in_summary_[variable]) return;
    in_summary_[variable] = true;
    std::vector<Slot> slots(memory_for(product(frame_.extent(variable))));
    frame_.arrays[variable] = arrays_.numbered(std::ssize(slots_), std::ssize(slots));
    for (Slot& slot : slots) slot = new_slot();
    actions_.push_back({.kind = Action::Kind::enter, .id = variable, .slots = std::move(slots)});
  }

  // Lets the steps read a variable of the summary.
  void leave(Id variable) {
    if (!in_summary_[variable] || in_steps_[variable]) return;
    in_steps_[variable] = true;
    std::vector<Slot> slots(memory_for(product(frame_.extent(variable))));
    for (std::int64_t i = 0; i < std::ssize(slots); ++i) slots[i] = slot_for(arrays_.at(frame_.arrays[variable], i));
    actions_.push_back({.kind = Action::Kind::leave, .id = variable, .slots = std::move(slots)});
  }

  // The slot for the union of a set of slots. Sets that share a part share its union too.
  Slot slot_for(Set set) {
    if (set == Set::none) return 0;
    if (const auto found = unions_.find(set); found != unions_.end()) return found->second;
    std::vector<Slot> slots(1);
    if (const auto [lower, upper] = arrays_.sets.halves(set); lower != Set::none) {
      slots.push_back(slot_for(lower));
      slots.push_back(slot_for(upper));
    } else {
      arrays_.sets.list(set, slots);
      if (slots.size() == 2) return slots.back();
    }
    slots.front() = unions_[set] = new_slot();
    actions_.push_back({.kind = Action::Kind::unite, .slots = slots});
    return slots.front();
  }

  void perform(const Action& action) {
    if (action.kind == Action::Kind::follow) {
      frame_.run_node(action.id);
    } else if (action.kind == Action::Kind::enter) {
      const SetArray array = frame_.arrays[action.id];
      for (std::int64_t i = 0; i < std::ssize(action.slots); ++i) slots_[action.slots[i]] = arrays_.at(array, i);
    } else {
      scratch_.clear();
      for (const Slot slot : action.slots) scratch_.push_back(slots_[slot]);
      if (action.kind == Action::Kind::leave) {
        frame_.arrays[action.id] = arrays_.make(scratch_);
      } else {
        slots_[action.slots.front()] = arrays_.sets.unite(std::span(scratch_).subspan(1));
      }
    }
  }

  Frame frame_;
  SetArrays& arrays_;
  // By variable: whether it may depend on something, and where its array is made.
  ops::Mask varies_;
  ops::Mask in_summary_;
  ops::Mask in_steps_;
  bool changes_with_step_ = false;
  std::vector<Action> actions_;
  std::unordered_map<Set, Slot> unions_;
  std::vector<Set> slots_ = std::vector<Set>(1);
  std::vector<Set> scratch_;
};

// A scan or a while loop. The body takes the index, the carries, the slices and the invariants.
class LoopFlow {
 public:
  LoopFlow(Frame& frame, const NodeData& node, std::size_t carries, std::size_t sequences,
           std::optional<std::int64_t> length)
      : frame_(frame),
        analysis_(frame.analysis),
        node_(node),
        body_(node.context().attribute<Subgraph>("body")),
        operands_(node.operands().first(ops::input_count(body_) - 1)),
        carries_(carries),
        sequences_(sequences),
        length_(length),
        stage_(analysis_, Access::data(body_), known_inputs(), varying_inputs()),
        inputs_(1 + operands_.size()),
        stacks_(ops::output_count(body_) - carries) {
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      if (!is_sequence(i)) set_input(i, frame_.dependence(operands_[i]));
    }
  }

  void run(bool reverse) {
    if (length_) {
      run_each_step(reverse);
    } else {
      run_until_steady();
    }
    for (std::size_t i = 0; i < carries_; ++i) {
      frame_.add(node_.first_output + static_cast<Id>(i), {.array = inputs_[1 + i], .extent = input_extent(i)});
    }
    for (std::size_t i = 0; i < stacks_.size(); ++i) {
      const Id output = stack_output(i);
      frame_.arrays[output] = analysis_.arrays.written({}, product(frame_.extent(output)), stacks_[i]);
    }
  }

 private:
  bool is_sequence(std::size_t operand) const { return operand >= carries_ && operand < carries_ + sequences_; }
  Sizes input_extent(std::size_t operand) const { return stage_.input_extent(1 + operand); }
  Id stack_output(std::size_t stack) const { return node_.first_output + static_cast<Id>(carries_ + stack); }
  void set_input(std::size_t operand, const Dependence& dependence) {
    inputs_[1 + operand] = analysis_.fitted(dependence, input_extent(operand));
  }

  std::vector<LazyValue> known_inputs() {
    std::vector<LazyValue> known(1 + operands_.size());
    if (length_) known[0] = {.known = Known::in_each_step, .compute = [this] { return Tensor::scalar(index_); }};
    for (std::size_t i = carries_; i < operands_.size(); ++i) {
      const LazyValue whole = frame_.values.lazy(operands_[i]);
      const auto slice = [this, whole] {
        const Tensor sequence = whole.compute();
        if (!sequence.defined() || sequence.rank() == 0 || sequence.shape()[0] != *length_) return Tensor();
        return sequence.rows(index_, index_ + 1).reshaped(ops::rest_of(sequence.shape(), 1));
      };
      if (!is_sequence(i)) {
        known[1 + i] = whole;
      } else if (length_ && whole.known == Known::always) {
        known[1 + i] = {.known = Known::in_each_step, .compute = slice};
      }
    }
    return known;
  }

  ops::Mask varying_inputs() const {
    ops::Mask varying;
    for (const Id operand : operands_) varying.push_back(!frame_.arrays[operand].empty());
    return ops::chained({false}, ops::widened_operands(body_, carries_, varying, ops::Flow::elements));
  }

  // Where the current step lies in a tensor that stacks the steps. If the first axis is not static, all steps share one
  // position.
  std::pair<Sizes, std::int64_t> place_in(Id stacked) const {
    const Sizes extent = frame_.extent(stacked);
    if (extent.empty()) return {extent, 0};
    Sizes slice = ops::rest_of(extent, 1);
    const std::int64_t first = extent[0] > 1 ? index_ * product(slice) : 0;
    return {std::move(slice), first};
  }

  // Returns the next carries.
  std::vector<SetArray> step() {
    for (std::size_t i = carries_; i < carries_ + sequences_; ++i) {
      const SetArray sequence = frame_.arrays[operands_[i]];
      if (sequence.empty()) continue;
      const auto [extent, first] = place_in(operands_[i]);
      Sizes elements = iota(product(extent));
      for (std::int64_t& element : elements) element += first;
      set_input(i, {.array = analysis_.arrays.picked(sequence, elements), .extent = extent});
    }
    const std::vector<Dependence> outputs = stage_.step(inputs_);
    for (std::size_t i = 0; i < stacks_.size(); ++i) {
      if (outputs[carries_ + i].array.empty()) continue;
      const auto [extent, first] = place_in(stack_output(i));
      const SetArray slice = analysis_.fitted(outputs[carries_ + i], extent);
      for (std::int64_t element = 0, count = product(extent); element < count; ++element) {
        const Set set = analysis_.arrays.at(slice, element);
        if (set != Set::none) stacks_[i].push_back({.element = first + element, .set = set, .replaces = false});
      }
    }
    std::vector<SetArray> next(carries_);
    for (std::size_t i = 0; i < carries_; ++i) next[i] = analysis_.fitted(outputs[i], input_extent(i));
    return next;
  }

  void run_each_step(bool reverse) {
    const auto is_empty = [&](Id sequence) { return frame_.arrays[sequence].empty(); };
    const bool steps_are_alike =
        !stage_.changes_with_step() && std::ranges::all_of(operands_.subspan(carries_, sequences_), is_empty);
    for (std::int64_t done = 0; done < *length_; ++done) {
      index_ = reverse ? *length_ - 1 - done : done;
      const std::vector<SetArray> next = step();
      const bool is_steady = std::equal(next.begin(), next.end(), inputs_.begin() + 1);
      if (is_steady && steps_are_alike && std::ranges::all_of(stacks_, &Writes::empty)) return;
      std::ranges::copy(next, inputs_.begin() + 1);
    }
  }

  // With any number of steps possible, a carry depends on whatever it depends on after some of them.
  void run_until_steady() {
    for (bool has_grown = true; has_grown;) {
      has_grown = false;
      for (Writes& stack : stacks_) stack.clear();
      const std::vector<SetArray> next = step();
      for (std::size_t i = 0; i < carries_; ++i) {
        const SetArray both = analysis_.arrays.unite(inputs_[1 + i], next[i]);
        has_grown = has_grown || both != inputs_[1 + i];
        inputs_[1 + i] = both;
      }
    }
  }

  using Writes = std::vector<SetArrays::Write>;

  Frame& frame_;
  Analysis& analysis_;
  const NodeData& node_;
  Subgraph body_;
  std::span<const Id> operands_;
  std::size_t carries_;
  std::size_t sequences_;
  std::optional<std::int64_t> length_;
  std::int64_t index_ = 0;
  Stage stage_;
  // For each input of the body.
  std::vector<SetArray> inputs_;
  std::vector<Writes> stacks_;
};

std::optional<std::int64_t> known_length(Frame& frame, const NodeData& scan, std::size_t carries,
                                         std::size_t sequences) {
  Ids stacked = ops::range_of(scan.inputs, carries, sequences);
  for (const Id output : scan.outputs() | std::views::drop(carries)) stacked.push_back(output);
  for (const Id variable : stacked) {
    const Shape& shape = frame.graph.type(variable).shape;
    if (shape.has_rank() && shape[0].is_static()) return shape[0].size();
  }
  if (scan.has_variable_attributes()) {
    const Tensor length = frame.values.value(scan.inputs[scan.operand_count]);
    if (length.defined() && length.element_count() == 1) return length.item<std::int64_t>();
  }
  const std::optional<Sizes> length = ops::literal(scan.context().attribute("length"));
  return length && !length->empty() ? std::optional(length->front()) : std::nullopt;
}

}  // namespace

void follow_scan(Frame& frame, const NodeData& node) {
  const OpContext op = node.context();
  const auto carries = static_cast<std::size_t>(op.attribute<std::int64_t>("carries"));
  const auto sequences = static_cast<std::size_t>(op.attribute<std::int64_t>("sequences"));
  LoopFlow(frame, node, carries, sequences, known_length(frame, node, carries, sequences))
      .run(op.attribute<bool>("reverse"));
}

void follow_while_loop(Frame& frame, const NodeData& node) {
  LoopFlow(frame, node, ops::output_count(node.context().attribute<Subgraph>("body")), 0, std::nullopt).run(false);
}

}  // namespace dodiff::sparsity
