#include "transforms/differentiator.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builder.hpp"
#include "graph/inference.hpp"
#include "graph/literals.hpp"
#include "graph/nested_nodes.hpp"
#include "ops/support/half_precision.hpp"
#include "ops/support/rules.hpp"
#include "transforms/idioms/idioms.hpp"
#include "transforms/roots.hpp"
#include "transforms/rule_scope.hpp"

namespace dodiff {
namespace {

const TensorType& type_of(const Variable& variable) { return Access::data(variable).facts.type; }

bool is_given(const Variable& gradient) { return gradient.defined(); }

// A float32 gradient of a half-precision variable is cast to that type; ops::unrounded finds it again.
Variable in_type_of(const Variable& variable, const Variable& gradient) {
  return gradient.dtype() == computing_type(variable.dtype()) ? cast(gradient, variable.dtype()) : gradient;
}

Variable fitted_direction(std::string_view function, const Variable& variable, const Variable& direction) {
  const TensorType& type = type_of(variable);
  require_differentiable(function, Access::graph_of(variable), {direction});
  if (direction.dtype() != type.dtype) fail("{}: {} must have the type of {}", function, direction, variable);
  if (provably_equal(type_of(direction).shape, type.shape)) return direction;
  try {
    return broadcast_to(direction, ops::sizes_of(variable));
  } catch (const Error&) {
    fail("{}: {} cannot be broadcast to the shape of {}", function, direction, variable);
  }
}

// Like its kernel, an op's rule is given float32 in place of a half type, unless the op takes any type as it is.
bool is_differentiated_in_float32(const OpDef& op, const Variables& inputs) {
  return (!op.has(Trait::any_dtype) || op.view) && std::ranges::any_of(inputs, is_half, &Variable::dtype);
}

class NodeDiffContext final : public DiffContext {
 public:
  NodeDiffContext(const OpContext& attributes, Place node, const Variables& inputs, const Gradients& at_outputs,
                  const std::vector<bool>& wanted, bool in_float32)
      : DiffContext(attributes, Access::graph(node.graph->innermost()), inputs),
        node_(node),
        at_outputs_(at_outputs),
        wanted_(wanted),
        in_float32_(in_float32),
        start_(next_place(*node.graph)) {}

  Variable output(std::size_t index) const override {
    if (index >= at_outputs_.size()) fail("its doDiff asks for output {} of {}", index, at_outputs_.size());
    const Variable result =
        Access::variable(*node_.graph, node_.graph->nodes[node_.id].first_output + static_cast<Id>(index));
    return in_float32_ ? ops::widened(result) : result;
  }
  Variable gradient(std::size_t index) const override {
    if (!has_gradient(index)) return zeros_like(output(index));
    return in_float32_ ? ops::unrounded(at_outputs_[index]) : at_outputs_[index];
  }
  bool has_gradient(std::size_t index) const override {
    return index < at_outputs_.size() && at_outputs_[index].defined();
  }
  bool wants(std::size_t input) const override { return input < wanted_.size() && wanted_[input]; }

  Gradients backpropagate(const Variables& ys, const Variables& xs, const Variables& cotangents) const override {
    if (ys.size() != cotangents.size()) {
      fail("its doDiff backpropagates {} cotangents from {} variables", cotangents.size(), ys.size());
    }
    Variables fitted = cotangents;
    for (std::size_t i = 0; i < ys.size(); ++i) {
      if (!fitted[i].defined() || !is_floating(ys[i].dtype())) continue;
      fitted[i] = fitted_direction("backpropagate", ys[i], in_type_of(ys[i], fitted[i]));
    }
    return dodiff::backpropagate(ys, xs, fitted, start_);
  }

  Gradients differentiate_decomposition() const {
    Variables xs;
    for (std::size_t i = 0; i < inputs().size(); ++i) {
      if (wants(i)) xs.push_back(input(i));
    }
    Gradients cotangents(at_outputs_.size());
    for (std::size_t i = 0; i < cotangents.size(); ++i) {
      if (has_gradient(i)) cotangents[i] = gradient(i);
    }
    Gradients found = backpropagate(op().decompose(*this), xs, cotangents);
    Gradients gradients(inputs().size());
    for (std::size_t i = 0, next = 0; i < gradients.size(); ++i) {
      if (wants(i)) gradients[i] = std::move(found[next++]);
    }
    return gradients;
  }

 private:
  Place node_;
  const Gradients& at_outputs_;
  const std::vector<bool>& wanted_;
  bool in_float32_;
  Place start_;
};

// A rule's gradient, summed over the axes along which `input` was broadcast.
Variable fitted_to(const Variable& input, const Variable& gradient) {
  const TensorType& type = type_of(gradient);
  if (type.dtype != input.dtype() && type.dtype != computing_type(input.dtype())) {
    fail("its doDiff gives {} the gradient {}", input, gradient);
  }
  const bool fits = provably_equal(type.shape, type_of(input).shape);
  return in_type_of(input, fits ? gradient : sum_to(ops::unrounded(gradient), ops::sizes_of(input)));
}

// The same gradients, made to wait for the node's results. So a node with an effect runs even if only a gradient
// through it is needed.
Gradients after_outputs(Place node, Gradients at_outputs) {
  for (Id output = node.graph->nodes[node.id].first_output; Variable& gradient : at_outputs) {
    const Variable result = Access::variable(*node.graph, output++);
    if (gradient.defined()) gradient = in_type_of(result, apply_op("after", {ops::unrounded(gradient), result}));
  }
  return at_outputs;
}

// Carries gradients from a region's results to its sources. Each term is added as soon as it is made, so that
// none outlives its node.
class BackwardSweep {
 public:
  explicit BackwardSweep(const Region& region) : region_(region), roots_(region), gradients_(region.slot_count()) {}

  void add(std::optional<std::size_t> slot, const Variable& term) {
    if (slot) gradients_[*slot] = accumulated(gradients_[*slot], term);
  }

  void run() {
    for (const Place node : region_.nodes() | std::views::reverse) pass_through(node);
  }

  Variable& at(std::size_t slot) { return gradients_[slot]; }

 private:
  void pass_through(Place node) {
    const NodeData& data = node.graph->nodes[node.id];
    at_outputs_.clear();
    for (const Id output : data.outputs()) {
      const auto slot = region_.slot({.graph = node.graph, .id = output});
      at_outputs_.push_back(slot ? gradients_[*slot] : Variable());
    }
    if (std::ranges::none_of(at_outputs_, is_given) || pass_through_idiom(node) || pass_by_roots(node)) return;
    slots_.clear();
    wanted_.clear();
    for (const Id operand : data.operands()) {
      slots_.push_back(region_.slot({.graph = node.graph, .id = operand}));
      wanted_.push_back(slots_.back().has_value());
    }
    const Gradients terms = differentiate_node(node, at_outputs_, wanted_);
    const RuleScope scope(node, RuleScope::Kind::derivative);
    for (std::size_t i = 0; i < terms.size(); ++i) add(slots_[i], terms[i]);
  }

  // Differentiates the fused op for a spelled-out one that ends at `node`. Other readers of the nodes in between
  // still send their own gradients through them.
  bool pass_through_idiom(Place node) {
    GraphData& graph = *node.graph;
    const std::optional<Idiom> idiom = match_idiom(graph, graph.nodes[node.id]);
    const auto may_pass = [&](Id variable) { return region_.may_pass({.graph = &graph, .id = variable}); };
    if (!idiom || !std::ranges::all_of(interior_of(graph, graph.nodes[node.id], *idiom), may_pass)) return false;
    const RuleScope scope(node, RuleScope::Kind::derivative);
    const Place start = next_place(graph);
    Variables inputs = Access::variables(graph, idiom->inputs);
    const Variable fused = idiom->build(inputs);
    std::erase_if(inputs, [&](const Variable& input) { return !region_.slot(input); });
    const Gradients terms = backpropagate({fused}, inputs, at_outputs_, start);
    for (std::size_t i = 0; i < inputs.size(); ++i) add(region_.slot(inputs[i]), terms[i]);
    return true;
  }

  // Differentiates the stand-in for a node that raises a norm to a smooth power.
  bool pass_by_roots(Place node) {
    const std::optional<Roots::StandIn> stand_in = roots_.stand_in(node);
    if (!stand_in) return false;
    const RuleScope scope(node, RuleScope::Kind::derivative);
    const Gradients terms = backpropagate(stand_in->outputs, stand_in->sources, at_outputs_, stand_in->since);
    for (std::size_t i = 0; i < terms.size(); ++i) add(region_.slot(stand_in->sources[i]), terms[i]);
    return true;
  }

  const Region& region_;
  Roots roots_;
  Gradients gradients_;
  // Kept from node to node for their capacity.
  Gradients at_outputs_;
  std::vector<std::optional<std::size_t>> slots_;
  std::vector<bool> wanted_;
};

}  // namespace

Gradients backpropagate(const Variables& ys, const Variables& xs, const Variables& cotangents,
                        std::optional<Place> since) {
  Variables seeded;
  for (std::size_t i = 0; i < ys.size(); ++i) {
    if (cotangents[i].defined()) seeded.push_back(ys[i]);
  }
  const Region region(seeded, xs, {.derivatives_only = true, .since = since});
  BackwardSweep sweep(region);
  for (std::size_t i = 0; i < ys.size(); ++i) {
    if (cotangents[i].defined()) sweep.add(region.slot(ys[i]), cotangents[i]);
  }
  sweep.run();
  Gradients gradients(xs.size());
  for (std::size_t i = 0; i < xs.size(); ++i) {
    const auto slot = region.slot(xs[i]);
    if (slot) gradients[i] = since ? std::exchange(sweep.at(*slot), {}) : sweep.at(*slot);
  }
  return gradients;
}

Gradients differentiate_node(Place node, const Gradients& at_outputs, const std::vector<bool>& wanted) {
  const NodeData& data = node.graph->nodes[node.id];
  const OpDef& op = *data.op;
  try {
    if (!op.doDiff && !op.decompose) fail("the op has no doDiff and no decomposition");
    const RuleScope scope(node, RuleScope::Kind::derivative);
    const Variables inputs = Access::variables(*node.graph, data.operands());
    const bool acts = has_effect(data);
    std::vector<Attribute> with_handles;
    if (data.has_variable_attributes() || acts) with_handles = attributes_of(*node.graph, data);
    if (acts) remove_prints(data, with_handles);
    const Gradients delayed = acts ? after_outputs(node, at_outputs) : Gradients();
    const bool in_float32 = is_differentiated_in_float32(op, inputs);
    const Variables operands = in_float32 ? ops::widened(inputs) : inputs;
    const NodeDiffContext context({op, with_handles.empty() ? data.attributes : with_handles}, node, operands,
                                  acts ? delayed : at_outputs, wanted, in_float32);
    Gradients gradients = op.doDiff ? op.doDiff(context) : context.differentiate_decomposition();
    if (gradients.size() > inputs.size()) {
      fail("its doDiff gives {} gradients for {} inputs", gradients.size(), inputs.size());
    }
    gradients.resize(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!wanted[i]) gradients[i] = {};
      if (gradients[i].is_literal()) gradients[i] = filled_like(gradients[i], inputs[i]);
      if (gradients[i].defined()) gradients[i] = fitted_to(inputs[i], gradients[i]);
    }
    return gradients;
  } catch (const Error&) {
    rethrow_within("cannot differentiate " + describe_node(*node.graph, data));
  }
}

Variable accumulated(const Variable& total, const Variable& term) {
  if (!total.defined() || !term.defined()) return total.defined() ? total : term;
  return in_type_of(total, apply_op("add", {ops::unrounded(total), ops::unrounded(term)}));
}

void require_differentiable(std::string_view function, GraphData& graph, const Variables& variables) {
  try {
    require_readable(graph, variables);
    for (const Variable& variable : variables) {
      if (!is_floating(variable.dtype())) fail("{} must have a floating type", variable);
    }
  } catch (const Error&) {
    rethrow_within(function);
  }
}

Variable direction_for(std::string_view function, const Variable& variable, const Variable& direction) {
  if (!direction.defined())
    return type_of(variable).shape == Shape() ? ops::scalar_like(variable, 1) : ones_like(variable);
  if (direction.is_literal()) return filled_like(direction, variable);
  const Variable fitted = fitted_direction(function, variable, direction);
  // The caller may feed this variable or differentiate by it, so ops::unrounded must not pass it by.
  return is_half(fitted.dtype()) ? identity(fitted) : fitted;
}

Variables as_results(Gradients derivatives, const Variables& like, Place since) {
  std::unordered_set<Id> taken;
  for (std::size_t i = 0; i < derivatives.size(); ++i) {
    Variable& derivative = derivatives[i];
    if (!derivative.defined()) {
      // stop_gradient tells optimisers that there is no derivative, as opposed to one that is zero.
      derivative = stop_gradient(zeros_like(like[i]));
    } else if (&Access::graph_of(derivative) != since.graph || derivative.id() < since.id ||
               !taken.insert(derivative.id()).second) {
      derivative = identity(derivative);
    }
  }
  return derivatives;
}

}  // namespace dodiff
