#include "transforms/sparsity/reroll_plan.hpp"

#include <algorithm>
#include <iterator>
#include <string>
#include <unordered_map>
#include <utility>

#include "base/sizes.hpp"
#include "graph/equivalence.hpp"
#include "graph/nested_nodes.hpp"
#include "interpreter/interpreter.hpp"
#include "ops/support/sparsity_rules.hpp"
#include "transforms/region.hpp"

namespace dodiff::sparsity {
namespace {

// A smaller function is cheap to differentiate as it is.
constexpr std::size_t kLeastNodes = 200;
// Sums and concatenations of more operands than this are rebuilt from whole vectors.
constexpr std::int64_t kMostSeparateOperands = 16;
// Nodes with a larger operand are batched only if they share it, since stacking such operands saves nothing.
constexpr std::int64_t kMostStackedElements = 1024;
// How many groups a node is compared with, among those that differ only inside their subgraphs.
constexpr std::size_t kMostComparisons = 4;

const TensorType& type_at(Place variable) { return variable.graph->type(variable.id); }
std::int64_t count_at(Place variable) { return type_at(variable).shape.element_count().size(); }
const NodeData& node_at(Place node) { return node.graph->nodes[node.id]; }

template <class T>
void append(std::string& key, const T& value) {
  key.append(reinterpret_cast<const char*>(&value), sizeof(value));  // NOLINT(bugprone-sizeof-expression)
}

class Planner {
 public:
  Planner(const Variables& ys, const Variables& xs)
      : ys_(ys), xs_(xs), region_(ys, xs, {}), locations_(region_.slot_count()), sums_(region_.slot_count()) {}

  std::optional<RerollPlan> run() {
    const std::vector<Place>& nodes = region_.nodes();
    if (nodes.size() < kLeastNodes || !place_xs() ||
        !std::ranges::all_of(nodes, [&](Place n) { return can_copy(n); })) {
      return std::nullopt;
    }
    find_sums();
    for (const Place node : nodes) add(node);
    std::vector<Place> results;
    results.reserve(ys_.size());
    for (const Variable& y : ys_) results.push_back(home_of(y));
    plan_.groups.push_back({.kind = Group::Kind::join, .members = 1});
    operands_.push_back({.places = std::move(results)});

    // The lists of elements must stay in proportion to the job.
    budget_ = 64 * (std::ssize(nodes) + plan_.packs.front().size);
    for (std::size_t group = 0; group < plan_.groups.size() && budget_ >= 0; ++group) supply(group);
    const auto is_read_often = [](const Pack& pack) { return pack.reads.size() > kMostSeparateReads; };
    const bool helps = 2 * plan_.groups.size() <= nodes.size() || std::ranges::any_of(plan_.packs, is_read_often);
    return helps && budget_ >= 0 ? std::optional(std::move(plan_)) : std::nullopt;
  }

 private:
  // Where a variable's elements lie in a pack.
  struct Location {
    std::size_t pack = 0;
    Layout layout{};
    bool operator==(const Location& other) const {
      return pack == other.pack && layout.offset == other.layout.offset && layout.strides == other.layout.strides;
    }
  };
  struct Operands {
    std::vector<Place> places{};
    // For a sum: + or - for each of one member's terms.
    std::string signs{};
  };
  // A variable's part in a tree of additions and subtractions.
  struct Sum {
    std::uint32_t reads = 0;
    // 0 unless it is one of those.
    std::int64_t terms = 0;
    // Whether it is a partial sum that a long sum takes apart.
    bool is_absorbed = false;
  };

  bool place_xs() {
    Pack& pack = plan_.packs.emplace_back();
    for (std::size_t i = 0; i < xs_.size(); ++i) {
      if (region_.slot(xs_[i]) != i || xs_[i].dtype() != xs_[0].dtype()) return false;
      const Sizes sizes = xs_[i].shape().sizes();
      locations_[i].layout = {.strides = row_major_strides(sizes), .offset = pack.size};
      pack.size += product(sizes);
    }
    return std::ranges::all_of(ys_, [&](const Variable& y) { return y.dtype() == ys_[0].dtype(); });
  }

  bool can_copy(Place place) const {
    const NodeData& node = node_at(place);
    const auto is_static = [&](Id variable) { return place.graph->type(variable).shape.is_static(); };
    const auto is_plain = [&](Id output) {
      return is_static(output) && region_.may_pass({.graph = place.graph, .id = output});
    };
    return !node.has_variable_attributes() && !node.op->has(Trait::random) && !has_effect(node) &&
           !node.is_any_of(builtin::batch_norm_layer, builtin::dropout_layer) &&
           std::ranges::all_of(node.inputs, is_static) && std::ranges::all_of(node.outputs(), is_plain);
  }

  static std::vector<Place> operands_of(Place node) {
    std::vector<Place> operands;
    operands.reserve(node_at(node).inputs.size());
    for (const Id input : node_at(node).inputs) operands.push_back(home_of({.graph = node.graph, .id = input}));
    return operands;
  }
  static Place result_of(Place node) { return {.graph = node.graph, .id = node_at(node).first_output}; }
  Sum& sum_at(Place result) { return sums_[*region_.slot(result)]; }
  const Location* location_of(Place variable) const {
    const std::optional<std::size_t> slot = region_.slot(variable);
    return slot ? &locations_[*slot] : nullptr;
  }
  // The addition that computes the variable, if only one node reads it.
  Sum* partial_sum(Place variable) {
    const std::optional<std::size_t> slot = region_.slot(variable);
    return slot && sums_[*slot].terms > 0 && sums_[*slot].reads == 1 ? &sums_[*slot] : nullptr;
  }

  void find_sums() {
    const auto count_read = [&](Place variable) {
      if (const std::optional<std::size_t> slot = region_.slot(variable)) ++sums_[*slot].reads;
    };
    for (const Variable& y : ys_) count_read(home_of(y));
    std::vector<Place> additions;
    for (const Place node : region_.nodes()) {
      const std::vector<Place> operands = operands_of(node);
      std::ranges::for_each(operands, count_read);
      if (node_at(node).is_any_of(builtin::add, builtin::subtract) && type_at(operands[0]) == type_at(operands[1]) &&
          is_floating(type_at(operands[0]).dtype) && count_at(operands[0]) <= kMostSeparateOperands) {
        additions.push_back(node);
      }
    }
    for (const Place node : additions) {
      for (const Place operand : operands_of(node)) {
        const Sum* const part = partial_sum(operand);
        sum_at(result_of(node)).terms += part != nullptr ? part->terms : 1;
      }
    }
    for (const Place node : additions | std::views::reverse) {
      const Sum& sum = sum_at(result_of(node));
      if (!sum.is_absorbed && sum.terms <= kMostSeparateOperands) continue;
      for (const Place operand : operands_of(node)) {
        if (Sum* const part = partial_sum(operand)) part->is_absorbed = true;
      }
    }
  }

  Operands terms_of(Place sum) {
    std::vector<std::pair<Place, bool>> pending;
    const auto open = [&](Place node, bool is_subtracted) {
      const std::vector<Place> operands = operands_of(node);
      pending.emplace_back(operands[1], is_subtracted != node_at(node).is(builtin::subtract));
      pending.emplace_back(operands[0], is_subtracted);
    };
    Operands terms;
    for (open(sum, false); !pending.empty();) {
      const auto [term, is_subtracted] = pending.back();
      pending.pop_back();
      if (const Sum* const part = partial_sum(term); part != nullptr && part->is_absorbed) {
        open({.graph = term.graph, .id = term.graph->variables[term.id].node}, is_subtracted);
      } else {
        terms.places.push_back(term);
        terms.signs += is_subtracted ? '-' : '+';
      }
    }
    return terms;
  }

  // A view needs no node: its result is some elements of its operand's pack.
  bool add_view(Place place) {
    const NodeData& node = node_at(place);
    const Place result = result_of(place);
    if (!node.is_any_of(builtin::slice, builtin::reshape, builtin::expand_dims, builtin::squeeze, builtin::transpose,
                        builtin::identity) ||
        count_at(result) == 0) {
      return false;
    }
    const Location& from = *location_of({.graph = place.graph, .id = node.inputs[0]});
    const Facts* const operand = &place.graph->variables[node.inputs[0]].facts;
    const KernelContext context({node.context(), std::span(&operand, 1)}, std::span(&type_at(result), 1), binder_);
    std::optional<Layout> layout = node.op->view(context, from.layout);
    if (layout) locations_[*region_.slot(result)] = {.pack = from.pack, .layout = std::move(*layout)};
    return layout.has_value();
  }

  // Derivative rules look at whether two operands are one variable, at exponents, and at constants that are zero.
  void describe(std::string& key, const NodeData& node, const std::vector<Place>& operands, std::size_t index) const {
    const Place operand = operands[index];
    const Location* const location = location_of(operand);
    const bool is_large = count_at(operand) > kMostStackedElements;
    append(key, type_at(operand).dtype);
    append(key, type_at(operand).shape.rank());
    for (const Dim dim : type_at(operand).shape.dims()) append(key, dim.size());
    append(key, location != nullptr ? location->pack + 1 : 0);
    if (location != nullptr) {
      append(key, index > 0 && operand == operands[index - 1]);
      if (!is_large) return;
      append(key, location->layout.offset);
      for (const std::int64_t stride : location->layout.strides) append(key, stride);
      return;
    }
    const Tensor& value = operand.graph->variables[operand.id].facts.value;
    const bool is_number = value.defined() && value.element_count() == 1;
    append(key, is_number);
    if (is_number) append(key, node.is(builtin::pow) || value.item<double>() == 0 ? value.item<double>() : 1.0);
    if (!is_large) return;
    append(key, operand.graph);
    append(key, operand.id);
  }

  std::size_t group_for(Place place, Group::Kind kind, const Operands& operands) {
    const NodeData& node = node_at(place);
    std::string key;
    append(key, node.op);
    append(key, operands.places.size());
    key += operands.signs;
    for (std::size_t i = 0; i < operands.places.size(); ++i) describe(key, node, operands.places, i);
    for (const Attribute& attribute : node.attributes) {
      if (attribute.kind() != AttributeKind::subgraph) key += to_string(attribute);
    }
    std::vector<std::size_t>& candidates = groups_by_key_[key];
    for (const std::size_t group : candidates | std::views::reverse | std::views::take(kMostComparisons)) {
      if (std::ranges::equal(node_at(plan_.groups[group].node).attributes, node.attributes, same_attribute))
        return group;
    }
    candidates.push_back(plan_.groups.size());
    plan_.groups.push_back({.kind = kind, .node = place, .first_pack = plan_.packs.size()});
    plan_.packs.resize(plan_.packs.size() + node.output_count);
    operands_.push_back({.signs = operands.signs});
    return candidates.back();
  }

  void add(Place place) {
    const NodeData& node = node_at(place);
    const Sum& sum = sum_at(result_of(place));
    if (sum.is_absorbed || add_view(place)) return;
    Group::Kind kind = Group::Kind::op;
    if (sum.terms > kMostSeparateOperands) kind = Group::Kind::sum;
    if (node.is(builtin::concatenate) && node.operand_count > kMostSeparateOperands) kind = Group::Kind::join;
    const Operands operands = kind == Group::Kind::sum ? terms_of(place) : Operands{.places = operands_of(place)};
    const std::size_t index = group_for(place, kind, operands);
    std::ranges::copy(operands.places, std::back_inserter(operands_[index].places));
    Group& group = plan_.groups[index];
    ++group.members;
    for (const Id output : node.outputs()) {
      const std::size_t pack = group.first_pack + (output - node.first_output);
      const Sizes sizes = place.graph->type(output).shape.sizes();
      locations_[*region_.slot({.graph = place.graph, .id = output})] = {
          .pack = pack, .layout = {.strides = row_major_strides(sizes), .offset = plan_.packs[pack].size}};
      plan_.packs[pack].size += product(sizes);
    }
  }

  bool are_alike(Place a, Place b) const {
    if (a == b) return true;
    if (const Location* const location = location_of(a)) return *location == *location_of(b);
    const Tensor& first = a.graph->variables[a.id].facts.value;
    const Tensor& second = b.graph->variables[b.id].facts.value;
    return first.defined() && second.defined() && identical(first, second);
  }

  // The operands at these positions, member by member. They are all in one pack, or all outside.
  Supply supply_of(std::size_t group, const std::vector<std::size_t>& positions) {
    const std::vector<Place>& all = operands_[group].places;
    const std::size_t each = all.size() / plan_.groups[group].members;
    Supply supply{.is_shared = true};
    for (std::size_t first = each; first < all.size() && supply.is_shared; first += each) {
      supply.is_shared =
          std::ranges::all_of(positions, [&](std::size_t i) { return are_alike(all[i], all[first + i]); });
    }
    Sizes elements;
    for (std::size_t first = 0; first < (supply.is_shared ? each : all.size()) && budget_ >= 0; first += each) {
      for (const std::size_t position : positions) {
        const Place operand = all[first + position];
        if (const Location* const location = location_of(operand)) {
          const Sizes more = ops::element_positions(type_at(operand).shape.sizes(), location->layout);
          elements.insert(elements.end(), more.begin(), more.end());
          budget_ -= std::ssize(more);
        } else {
          supply.outside.push_back(Access::variable(*operand.graph, operand.id));
        }
      }
    }
    if (const Location* const location = location_of(all[positions.front()])) {
      supply.read = &plan_.packs[location->pack].reads[std::move(elements)];
    }
    return supply;
  }

  void supply(std::size_t index) {
    Group& group = plan_.groups[index];
    const auto& [places, signs] = operands_[index];
    const std::span<const Place> first_member = std::span(places).first(places.size() / group.members);
    if (group.kind == Group::Kind::op) {
      for (std::size_t i = 0; i < first_member.size(); ++i) group.supplies.push_back(supply_of(index, {i}));
      return;
    }
    std::map<std::pair<std::size_t, bool>, std::vector<std::size_t>> by_pack_and_sign;
    for (std::size_t i = 0; i < first_member.size(); ++i) {
      const Location* const location = location_of(first_member[i]);
      by_pack_and_sign[{location != nullptr ? location->pack + 1 : 0, !signs.empty() && signs[i] == '-'}].push_back(i);
    }
    // Where each operand starts among the supplied elements.
    Sizes starts(first_member.size());
    std::int64_t supplied = 0;
    for (const auto& [source, positions] : by_pack_and_sign) {
      group.supplies.push_back(supply_of(index, positions));
      group.supplies.back().is_subtracted = source.second;
      for (const std::size_t i : positions) starts[i] = std::exchange(supplied, supplied + count_at(first_member[i]));
    }
    if (group.kind != Group::Kind::join) return;
    std::int64_t rows = 1;
    if (group.node.graph != nullptr) {
      const auto axis = node_at(group.node).context().attribute<std::int64_t>("axis");
      rows = around_axis(type_at(first_member[0]).shape.sizes(), axis).outer;
    }
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::size_t i = 0; i < first_member.size(); ++i) {
        for (std::int64_t left = count_at(first_member[i]) / rows; left > 0; --left) group.order.push_back(starts[i]++);
      }
    }
  }

  const Variables& ys_;
  const Variables& xs_;
  Region region_;
  // By the region's slots.
  std::vector<Location> locations_;
  std::vector<Sum> sums_;

  RerollPlan plan_;
  // For each group, the operands of one member after another.
  std::vector<Operands> operands_;
  std::unordered_map<std::string, std::vector<std::size_t>> groups_by_key_;
  std::int64_t budget_ = 0;
  Interpreter binder_;
};

}  // namespace

std::optional<RerollPlan> plan_reroll(const Variables& ys, const Variables& xs) { return Planner(ys, xs).run(); }

}  // namespace dodiff::sparsity
