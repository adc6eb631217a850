#include "train/loss/loss_parts.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_set>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builder.hpp"
#include "graph/replay.hpp"
#include "train/loss/loss_expansion.hpp"

namespace dodiff::train {
namespace {

class LossSplitter {
 public:
  LossSplitter(const Variables& inputs, const Variable& loss)
      : inputs_(inputs), flow_(inputs, loss.graph()), graph_(flow_.graph()) {}

  LossParts split(const Variable& original) {
    const ExpandedLoss expanded = expand_loss(original, flow_);
    const Variable loss = expanded.loss.shape().is_static() ? expanded.loss : reshape(expanded.loss, Sizes{});
    const Ids nodes = flow_.nodes_behind(loss.id());
    for (const Id id : nodes) note_if_exact(graph_.nodes[id]);
    cut(loss.id(), nodes);

    const Graph own;
    Variables outputs;
    std::vector<LossFormula::Part> parts;
    for (const auto& [id, place] : pieces_) {
      const Variable value = variable(id);
      const Variable count = count_of(id);
      outputs.push_back(value);
      if (count.defined()) outputs.push_back(count);
      // A graph of one batch size may divide by it as a plain number, so its sums are averaged over the batches.
      const Combine combine = combine_of(id).value_or(Combine::mean);
      parts.push_back({.placeholder = own.placeholder("", widest(value.dtype()), value.shape()),
                       .combine = combine == Combine::sum && flow_.has_fixed_batch() ? Combine::mean : combine,
                       .has_count = count.defined(),
                       .is_learned = flow_[id].is_learned});
    }
    Variables placeholders;
    for (const LossFormula::Part& part : parts) placeholders.push_back(part.placeholder);
    const Variable strict = copy_formula(placeholders, loss.id(), false);
    const Variable lenient = copy_formula(placeholders, loss.id(), true);
    return {.loss = expanded.is_factored || has_product() ? lenient_in_place(loss.id()) : original,
            .value = loss,
            .outputs = std::move(outputs),
            .batch_weight = batch_weight(),
            .formula = {std::move(parts), strict, lenient}};
  }

 private:
  using Role = RowUse::Role;
  using Combine = LossFormula::Combine;

  // Where the formula reads a variable.
  struct Place {
    bool in_dividend = false;
    bool in_divisor = false;
  };

  static DType widest(DType dtype) { return is_floating(dtype) ? float64 : is_integer(dtype) ? int64 : dtype; }
  Variable variable(Id id) const { return Access::variable(graph_, id); }
  bool is_static(Id id) const { return graph_.type(id).shape.is_static(); }
  bool is_fixed(Id id) { return flow_[id].role == Role::fixed; }

  // How the values of several batches give that of their union, if the variable is a plain reduction over rows.
  std::optional<Combine> combine_of(Id id) {
    const NodeData* node = flow_.producer(id);
    if (node == nullptr || flow_[id].role != Role::summary) return {};
    if (flow_.counts_rows(id)) return Combine::sum;
    const auto has_rows = [&](Id input) { return flow_[input].role == Role::rows; };
    if (node->operands().empty() || !std::ranges::all_of(node->operands(), has_rows)) return {};
    if (node->is(builtin::mean)) return Combine::mean;
    if (node->is(builtin::max) || node->is(builtin::any)) return Combine::max;
    if (node->is(builtin::min) || node->is(builtin::all)) return Combine::min;
    const bool scales = std::ranges::any_of(node->operands(), [&](Id input) { return flow_[input].scales; });
    return (node->is(builtin::sum) || node->is(builtin::matmul)) && !scales ? std::optional(Combine::sum)
                                                                            : std::nullopt;
  }

  Variable count_of(Id id) {
    return combine_of(id) == Combine::mean ? element_count(variable(flow_.producer(id)->inputs[0])) : Variable();
  }

  bool can_copy(const NodeData& node) const {
    // Any other kernel may be a user's, which need not take float64.
    const bool takes_float64 = !node.op->kernel || node.op->has(Trait::infallible) || node.is(builtin::matmul);
    return takes_float64 && !node.has_subgraph() && !node.has_variable_attributes() && !node.op->has(Trait::random) &&
           std::ranges::all_of(node.inputs, [&](Id input) { return is_static(input); });
  }

  // A variable is exact if it is computed from plain reductions and fixed values alone.
  void note_if_exact(const NodeData& node) {
    const bool reads_exact =
        can_copy(node) && std::ranges::all_of(node.inputs, [&](Id id) { return is_fixed(id) || exact_.contains(id); });
    for (const Id output : node.outputs()) {
      if (flow_[output].role == Role::summary && is_static(output) && (reads_exact || combine_of(output))) {
        exact_.insert(output);
      }
    }
  }

  // A linear node may read a piece that is only averaged, since it commutes with that.
  bool is_linear(const NodeData& node) {
    if (node.is(builtin::multiply)) return is_fixed(node.inputs[0]) || is_fixed(node.inputs[1]);
    if (node.is(builtin::divide)) return is_fixed(node.inputs[1]);
    return node.is(builtin::add) || node.is(builtin::subtract) || node.is(builtin::add_n) ||
           node.is(builtin::negative) || node.is(builtin::cast) || node.is(builtin::identity);
  }

  // Finds the formula's nodes, and the pieces that they read.
  void cut(Id loss, const Ids& nodes) {
    pieces_[loss] = {};
    for (const Id id : nodes | std::views::reverse) {
      const NodeData& node = graph_.nodes[id];
      const auto piece = pieces_.find(node.first_output);
      if (node.output_count != 1 || piece == pieces_.end() || flow_[piece->first].role != Role::summary ||
          combine_of(piece->first) || !(exact_.contains(piece->first) || (can_copy(node) && is_linear(node)))) {
        continue;
      }
      const Place place = pieces_.extract(piece).mapped();
      formula_nodes_.push_back(id);
      const bool is_ratio = node.is(builtin::divide) && !is_fixed(node.inputs[1]);
      for (std::size_t index = 0; index < node.inputs.size(); ++index) {
        if (graph_.variables[node.inputs[index]].kind == VariableKind::constant) continue;
        Place& read = pieces_[node.inputs[index]];
        read.in_dividend = read.in_dividend || place.in_dividend || (is_ratio && index == 0);
        read.in_divisor =
            read.in_divisor || place.in_divisor || (is_ratio && index == 1) || node.is(builtin::reciprocal);
      }
    }
    std::ranges::reverse(formula_nodes_);
  }

  // A matrix product does not stop the infinite gradient of 0 / 0 at a mask's zeros, as a multiplication does.
  bool has_product() {
    return std::ranges::any_of(pieces_, [&](const auto& piece) {
      return combine_of(piece.first) && flow_.producer(piece.first)->is(builtin::matmul);
    });
  }

  Variable lenient_in_place(Id loss) {
    Variables values;
    for (const auto& [id, place] : pieces_) values.push_back(variable(id));
    return copy_formula(values, loss, true);
  }

  // Adds the formula to the graph of `values`, which stand for its pieces.
  Variable copy_formula(const Variables& values, Id loss, bool is_lenient) {
    Replay replay(graph_, Access::graph_of(values[0]));
    auto value = values.begin();
    for (const auto& [id, place] : pieces_) replay.bind(id, *value++);
    for (const Id id : formula_nodes_) {
      const NodeData& node = graph_.nodes[id];
      Variables operands = replay[node.operands()];
      for (Variable& operand : operands) operand = cast(operand, widest(operand.dtype()));
      std::vector<Attribute> attributes = node.attributes;
      for (Attribute& attribute : attributes) {
        if (attribute.kind() == AttributeKind::type) attribute = widest(attribute.as<DType>());
      }
      const Variable result = replay.copy_node(id, operands, std::move(attributes))[0];
      if (!is_lenient) continue;
      if (node.is(builtin::divide)) {
        replay.bind(node.first_output, where(logical_and(equal(operands[0], 0), equal(operands[1], 0)), 0, result));
      } else if (node.is(builtin::multiply) && is_floating(result.dtype())) {
        // As in total * (1 / weight). A NaN is not excused.
        const Variable has_nan = logical_or(is_nan(operands[0]), is_nan(operands[1]));
        replay.bind(node.first_output, where(has_nan, result, chain(operands[0], operands[1])));
      }
    }
    return replay[loss];
  }

  // The loss's divisors, or else the count of its mean. If its terms are divided in different ways, no one weight is
  // exact, and the number of rows is used.
  Variable batch_weight() {
    Variables divisors;
    Ids means;
    for (const auto& [id, place] : pieces_) {
      const RowUse use = flow_[id];
      if (use.role == Role::fixed) continue;
      if (!use.is_learned && place.in_divisor && graph_.type(id).shape.element_count() == 1) {
        const Variable value = cast(reshape(variable(id), Sizes{}), float64);
        const Variable count = count_of(id);
        divisors.push_back(count.defined() ? chain(value, cast(count, float64)) : value);
      } else if (use.is_learned && !place.in_dividend && combine_of(id).value_or(Combine::mean) == Combine::mean) {
        means.push_back(id);
      }
    }
    if (means.empty() && !divisors.empty()) {
      Variable total = divisors[0];
      for (const Variable& divisor : divisors | std::views::drop(1)) total = total + divisor;
      return total;
    }
    const bool has_ratio = std::ranges::any_of(pieces_, [](const auto& piece) { return piece.second.in_divisor; });
    if (inputs_.empty() || (means.empty() && !has_ratio)) return {};
    const Variable count = means.size() == 1 && !has_ratio ? count_of(means[0]) : Variable();
    return cast(reshape(count.defined() ? count : size_at(inputs_[0], 0), Sizes{}), float64);
  }

  const Variables& inputs_;
  RowFlow flow_;
  GraphData& graph_;
  std::unordered_set<Id> exact_;
  std::map<Id, Place> pieces_;
  Ids formula_nodes_;
};

}  // namespace

LossParts split_loss(const Variables& inputs, const Variable& loss) { return LossSplitter(inputs, loss).split(loss); }

}  // namespace dodiff::train
