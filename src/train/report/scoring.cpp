#include "train/report/scoring.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "train/loss/row_flow.hpp"

namespace dodiff::train {
namespace {

// Finds the factors of each term of the loss in which the prediction meets the target.
class TermFinder {
 public:
  explicit TermFinder(const Task& task) : flow_(task.inputs, task.loss.graph()), graph_(flow_.graph()) {
    for (const Id id : sources_of(task.prediction)) {
      if (!is_floating(graph_.type(id).dtype) || flow_[id].role == RowUse::Role::fixed) continue;
      marks_[id].has_prediction = true;
      marks_[id].judges = flow_[id].is_learned || id == task.prediction.id();
    }
    for (const Id id : sources_of(task.target)) {
      if (flow_[id].role == RowUse::Role::fixed) continue;
      marks_[id].reads_target = true;
      marks_[id].has_real_target = is_floating(task.target.dtype()) && is_floating(graph_.type(id).dtype);
    }
    for (const Id id : flow_.nodes_behind(task.loss.id())) mark_outputs(graph_.nodes[id]);
  }

  std::vector<Variables> terms_of(const Variable& loss) {
    // A shared variable is entered by only a few paths, which keeps the walk linear.
    constexpr int kMostVisits = 4;
    std::unordered_map<Id, int> visits;
    std::vector<Variables> terms;
    std::vector<Path> pending;
    if (is_term(loss.id())) pending.push_back({.variable = loss.id()});
    while (!pending.empty()) {
      Path path = std::move(pending.back());
      pending.pop_back();
      if (++visits[path.variable] > kMostVisits) continue;
      const NodeData& node = *graph_.producer(path.variable);
      add_factors(node, path);
      const std::size_t earlier = pending.size();
      for (const Id input : node.operands()) {
        if (is_term(input) && !node.is(builtin::nll_loss)) pending.push_back({input, path.factors, path.is_linear});
      }
      if (pending.size() == earlier) terms.push_back(std::move(path.factors));
    }
    return terms;
  }

 private:
  struct Marks {
    bool has_prediction = false;   // by a path of reals
    bool reads_target = false;     // by any path
    bool has_real_target = false;  // by a path of reals, as probabilities do that multiply their logarithms
    bool judges = false;           // depends in any way on what the model predicts, so it is not a weight
  };
  struct Path {
    Id variable;
    Variables factors{};
    // Behind a square or the like, a factor tells only whether a target counts.
    bool is_linear = true;
  };

  Ids sources_of(const Variable& variable) {
    Ids ids{variable.id()};
    for (const Id id : flow_.nodes_behind(variable.id())) {
      ids.insert(ids.end(), graph_.nodes[id].inputs.begin(), graph_.nodes[id].inputs.end());
    }
    sources_.insert(ids.begin(), ids.end());
    return ids;
  }

  bool is_term(Id id) { return marks_[id].has_prediction && marks_[id].reads_target && !sources_.contains(id); }

  void mark_outputs(const NodeData& node) {
    for (const Id output : node.outputs()) {
      const bool is_real = is_floating(graph_.type(output).dtype);
      // The size of a prediction says nothing of its values.
      if (node.is(builtin::shape_of)) continue;
      Marks& own = marks_[output];
      for (const Id input : node.operands()) {
        const Marks& read = marks_[input];
        own = {.has_prediction = own.has_prediction || (is_real && read.has_prediction),
               .reads_target = own.reads_target || read.reads_target,
               .has_real_target = own.has_real_target || (is_real && read.has_real_target),
               .judges = own.judges || read.judges};
      }
      own.judges = own.judges || is_term(output);
    }
  }

  bool is_weight(Id id) {
    return flow_[id].role == RowUse::Role::rows && !marks_[id].judges && !marks_[id].has_real_target;
  }

  // Adds the node's mask, if it keeps only some rows by one.
  bool add_row_mask(const NodeData& node, Path& path) {
    if (!node.is(builtin::boolean_mask) || node.context().attribute("axis") != Attribute(0) ||
        !is_weight(node.inputs[1])) {
      return false;
    }
    path.factors.push_back(Access::variable(graph_, node.inputs[1]));
    return true;
  }

  // The targets may be masked before they meet the prediction.
  void add_target_masks(const NodeData& node, Path& path) {
    constexpr int kMostSteps = 8;
    for (Id id : node.operands()) {
      for (int step = 0; step < kMostSteps && marks_[id].reads_target && !is_term(id) && !sources_.contains(id);
           ++step) {
        const NodeData* source = flow_.producer(id);
        if (source == nullptr || source->operands().empty()) break;
        add_row_mask(*source, path);
        id = source->inputs[0];
      }
    }
  }

  void add_factors(const NodeData& node, Path& path) {
    if (add_row_mask(node, path)) return;
    add_target_masks(node, path);
    const auto operand = [&](std::size_t index) { return Access::variable(graph_, node.inputs[index]); };
    const auto add = [&](const Variable& factor) {
      path.factors.push_back(path.is_linear ? factor : cast(factor, boolean));
    };
    if (node.is(builtin::nll_loss) && is_integer(operand(1).dtype())) {
      Variable labels = cast(operand(1), int64);
      for (const std::int64_t ignored : node.context().attribute<Sizes>("ignore_index")) {
        add(not_equal(cast(operand(1), int64), ignored));
        labels = where(path.factors.back(), labels, 0);
      }
      if (node.operand_count == 3) add(gather(operand(2), labels));
    } else if (node.is_any_of(builtin::multiply, builtin::chain, builtin::weighted_loss)) {
      for (const std::size_t side : {0, 1}) {
        if (is_term(node.inputs[1 - side]) && is_weight(node.inputs[side])) add(operand(side));
      }
    } else if (node.is(builtin::where)) {
      if (!is_weight(node.inputs[0]) || is_term(node.inputs[1]) == is_term(node.inputs[2])) return;
      add(is_term(node.inputs[1]) ? operand(0) : logical_not(operand(0)));
    } else if (!node.op->view && flow_[node.inputs[0]].role == RowUse::Role::rows &&
               !node.is_any_of(builtin::sum, builtin::mean, builtin::add, builtin::subtract, builtin::negative,
                               builtin::divide, builtin::cast, builtin::abs)) {
      path.is_linear = false;
    }
  }

  RowFlow flow_;
  GraphData& graph_;
  std::unordered_map<Id, Marks> marks_;
  // The prediction, the target, and all that they are computed from.
  std::unordered_set<Id> sources_;
};

// How many targets in a row each element of a factor weighs, or 0 if it does not lie along the targets.
std::int64_t targets_per_element(Sizes factor, const Tensor& targets) {
  Sizes whole = targets.shape();
  std::int64_t count = 1;
  for (const std::int64_t size : factor) count *= size;
  if (count == 0) return 0;
  while (!factor.empty() && factor.back() == 1) factor.pop_back();
  if (factor.size() <= whole.size() && std::ranges::equal(factor, std::span(whole).first(factor.size()))) {
    return targets.element_count() / count;
  }
  std::erase(factor, 1);
  std::erase(whole, 1);
  return count == targets.element_count() && (factor == whole || factor.size() != whole.size()) ? 1 : 0;
}

Id behind_reshapes(const GraphData& graph, Id variable) {
  for (const NodeData* node = graph.producer(variable);
       node != nullptr &&
       node->is_any_of(builtin::identity, builtin::reshape, builtin::squeeze, builtin::expand_dims, builtin::cast);
       node = graph.producer(variable)) {
    variable = node->inputs[0];
  }
  return variable;
}

}  // namespace

TargetWeights::TargetWeights(const Task& task, Variables& outputs) {
  const std::vector<Variables> terms = TermFinder(task).terms_of(task.loss);
  if (std::ranges::all_of(terms, &Variables::empty)) return;
  std::unordered_map<Id, std::size_t> places;
  for (const Variables& factors : terms) {
    terms_.emplace_back();
    for (const Variable& factor : factors) {
      const auto [place, is_new] = places.emplace(factor.id(), outputs.size());
      if (is_new) outputs.push_back(factor);
      terms_.back().push_back(place->second);
    }
  }
}

Tensor TargetWeights::operator()(std::span<const Tensor> outputs, const Tensor& targets) const {
  if (terms_.empty()) return {};
  Tensor weights = Tensor::zeros(float64, targets.shape());
  auto* const greatest = weights.data<double>();
  for (const std::vector<std::size_t>& factors : terms_) {
    std::vector<double> own(targets.element_count(), 1);
    for (const std::size_t place : factors) {
      const std::int64_t repeats = targets_per_element(outputs[place].shape(), targets);
      if (repeats == 0) continue;
      const std::vector<double> factor = outputs[place].to_vector<double>();
      for (std::size_t at = 0; at < own.size(); ++at) {
        own[at] = own[at] == 0 || factor[at / repeats] == 0 ? 0 : own[at] * std::abs(factor[at / repeats]);
      }
    }
    for (std::size_t at = 0; at < own.size(); ++at) {
      if (!(own[at] <= greatest[at])) greatest[at] = own[at];
    }
  }
  return weights;
}

ClassificationOptions reading_of_prediction(const Task& task) {
  const RowFlow flow(task.inputs, task.loss.graph());
  const GraphData& graph = flow.graph();
  const Id scores = behind_reshapes(graph, task.prediction.id());
  ClassificationOptions options;
  const auto take_axis = [&](const NodeData& node, Id same_layout) {
    if (!node.is_any_of(builtin::softmax, builtin::log_softmax, builtin::cross_entropy, builtin::nll_loss)) return;
    const Attribute& axis = node.context().attribute("axis");
    if (axis.kind() == AttributeKind::integer && graph.type(same_layout).shape == task.prediction.shape()) {
      options.axis = axis.as<std::int64_t>();
    }
  };
  const NodeData* source = flow.producer(scores);
  if (source != nullptr) take_axis(*source, scores);
  if (source != nullptr && source->is_any_of(builtin::softmax, builtin::sigmoid)) return options;
  for (const Id id : flow.nodes_behind(task.loss.id())) {
    const NodeData& node = graph.nodes[id];
    if (node.is_any_of(builtin::cross_entropy, builtin::nll_loss, builtin::softmax, builtin::log_softmax,
                       builtin::binary_cross_entropy_with_logits, builtin::hinge_loss, builtin::sigmoid,
                       builtin::log_sigmoid, builtin::softplus) &&
        behind_reshapes(graph, node.inputs[0]) == scores) {
      options.logits = true;
      take_axis(node, node.inputs[0]);
    }
  }
  return options;
}

}  // namespace dodiff::train
