#include "transforms/roots.hpp"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <string_view>
#include <utility>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builder.hpp"
#include "graph/traversal.hpp"
#include "transforms/rule_scope.hpp"

namespace dodiff {
namespace {

// These bound the work for each node, and the recursion that builds a power.
constexpr int kMostDepth = 32;
constexpr std::size_t kMostFactors = 16;
constexpr std::int64_t kMostExponent = 1024;
constexpr int kMostComparedNodes = 64;

// Ops whose decomposition ends in a root.
bool decomposes_to_root(const NodeData& node) {
  return node.is_any_of(builtin::standard_deviation, builtin::euclidean_distance);
}

bool is_norm_pool(const NodeData& node) {
  return node.is(builtin::pool) && node.context().attribute<std::string>("type") == "pnorm";
}

bool holds_root(const NodeData& node) {
  if (node.is_any_of(builtin::norm2, builtin::abs, builtin::sqrt, builtin::pow, builtin::known_power) ||
      decomposes_to_root(node) || is_norm_pool(node))
    return true;
  return std::ranges::any_of(node.attributes, [](const Attribute& attribute) {
    if (attribute.kind() != AttributeKind::subgraph) return false;
    const SubgraphData& body = Access::data(attribute.as<Subgraph>());
    return std::ranges::any_of(body.order, [&](Id id) { return holds_root(body.graph->nodes[id]); });
  });
}

bool has_one_element(const Variable& x) { return x.shape().is_static() && x.shape().element_count().size() == 1; }

// Whether the result is the first operand again, except for its type and for what broadcasting supplies.
bool repeats_operand(const NodeData& node, const Variable& operand, const Variable& result) {
  if (node.is_any_of(builtin::identity, builtin::cast, builtin::broadcast_to)) return true;
  if (node.is(builtin::reshape) && provably_equal(operand.shape(), result.shape())) return true;
  return has_one_element(operand) && has_one_element(result) &&
         node.is_any_of(builtin::reshape, builtin::expand_dims, builtin::squeeze, builtin::transpose, builtin::sum,
                        builtin::mean, builtin::max, builtin::min);
}

// The number, if it is whole to the precision of float32 and at least `least`; else 0.
std::int64_t whole_number(double number, std::int64_t least) {
  const double whole = std::round(number);
  const bool fits = whole >= static_cast<double>(least) && whole <= kMostExponent;
  return fits && std::abs(number - whole) <= 1e-7 * whole ? static_cast<std::int64_t>(whole) : 0;
}

}  // namespace

Variables roots::operands_of(Place node) {
  Variables operands;
  for (const Id operand : node.graph->nodes[node.id].operands()) {
    const Place home = home_of(Place{.graph = node.graph, .id = operand});
    operands.push_back(Access::variable(*home.graph, home.id));
  }
  return operands;
}

Variables roots::outputs_of(Place node) { return Access::variables(*node.graph, node.graph->nodes[node.id].outputs()); }

Variable roots::copy_of(Place node, const Variables& operands) {
  const NodeData& data = node.graph->nodes[node.id];
  return build_outputs(*node.graph, *data.op, operands, attributes_of(*node.graph, data)).front();
}

bool roots::moves_elements_of(const NodeData& node, std::size_t operand) {
  if (node.is(builtin::concatenate)) return true;
  if (node.is(builtin::where)) return operand > 0;
  return operand == 0 && node.is_any_of(builtin::reshape, builtin::expand_dims, builtin::squeeze, builtin::transpose,
                                        builtin::slice, builtin::dynamic_slice, builtin::pad, builtin::gather,
                                        builtin::gather_elements, builtin::after, builtin::ensure);
}

Roots::Roots(const Region& region) : region_(region) {
  if (region.nodes().empty()) return;
  start_ = next_place(*region.nodes().front().graph);
  for (const Place node : region.nodes()) learn(node);
}

const Roots::Product* Roots::product_of(const Variable& variable) const {
  const auto found = products_.find(home_of(variable));
  return found == products_.end() ? nullptr : &found->second;
}

Roots::Product Roots::as_product(const Variable& variable) const {
  if (const Product* product = product_of(variable)) return *product;
  return {.factors = {{.base = variable}}};
}

// The degree of the variable's first root whose power is not smooth yet, or 0.
std::int64_t Roots::degree_of(const Variable& variable) const {
  const Product* product = product_of(variable);
  if (product == nullptr) return 0;
  for (const Factor& factor : product->factors) {
    if (factor.degree != 0 && factor.exponent % factor.degree != 0) return factor.degree;
  }
  return 0;
}

bool Roots::is_never_negative(const Variable& variable) const {
  const Product* product = product_of(variable);
  return product != nullptr && product->scale > 0 && std::ranges::all_of(product->factors, [&](const Factor& factor) {
           if (factor.degree == 0) return number_in(factor.base).value_or(-1) >= 0;
           const Place place = home_of(factor.base);
           const NodeData& node = *place.graph->producer(place.id);
           return !node.has_subgraph() && !node.is(builtin::known_power) && holds_root(node);
         });
}

// Whether the sum of these has a smooth square where both are 0: a root and an offset, such as a distance less its
// target, or two multiples of one root.
bool Roots::add_up_to_root(const Variable& a, const Variable& b) const {
  if (degree_of(a) == 2 && degree_of(b) == 2) {
    Product cross = as_product(a);
    multiply(cross, as_product(b), 1);
    if (std::ranges::all_of(cross.factors, [](const Factor& x) { return x.degree == 0 || x.exponent % x.degree == 0; }))
      return true;
  }
  const auto is_offset = [&](const Variable& x) { return !varies(x) && number_in(x).value_or(0) == 0; };
  return (degree_of(a) == 2 && is_offset(b)) || (degree_of(b) == 2 && is_offset(a));
}

bool Roots::varies(const Variable& variable) const {
  return region_.slot(variable).has_value() || varying_.contains(home_of(variable));
}

// The value of a constant whose elements are all equal, seen through casts and broadcasts.
std::optional<double> Roots::number_in(const Variable& variable) const {
  if (varies(variable)) return std::nullopt;
  Place place = home_of(variable);
  for (int depth = 0; depth < kMostDepth; ++depth) {
    const NodeData* node = place.graph->producer(place.id);
    if (node == nullptr || !node->is_any_of(builtin::cast, builtin::broadcast_to, builtin::reshape, builtin::identity))
      break;
    if (!is_floating(place.graph->type(place.id).dtype)) return std::nullopt;
    place = home_of(Place{.graph = place.graph, .id = node->inputs.front()});
  }
  const Tensor& value = place.graph->variables[place.id].facts.value;
  if (!value.defined() || value.element_count() == 0) return std::nullopt;
  const std::vector<double> numbers = value.to_vector<double>();
  if (std::ranges::count(numbers, numbers.front()) != std::ssize(numbers)) return std::nullopt;
  return numbers.front();
}

// Whether both are computed in the same way from the same variables, as in norm2(x) * norm2(x).
bool Roots::are_equal(const Variable& a, const Variable& b, int& budget) const {
  const Place first = home_of(a);
  const Place second = home_of(b);
  if (first == second) return true;
  const bool is_outermost = budget == kMostComparedNodes;
  if (--budget < 0 || a.dtype() != b.dtype() || !region_.may_pass(first) || !region_.may_pass(second)) return false;
  const NodeData* one = first.graph->producer(first.id);
  const NodeData* other = second.graph->producer(second.id);
  if (one == nullptr || other == nullptr) {
    const Tensor& value = first.graph->variables[first.id].facts.value;
    const Tensor& other_value = second.graph->variables[second.id].facts.value;
    return value.defined() && other_value.defined() && a.type() == b.type() &&
           Attribute(value.to_vector<double>()) == Attribute(other_value.to_vector<double>());
  }
  // A norm of all elements can name its axes in several ways.
  if (one->is(builtin::norm2) && other->is(builtin::norm2) && is_outermost && has_one_element(a) &&
      has_one_element(b)) {
    return are_equal(Access::variable(*first.graph, one->inputs[0]), Access::variable(*second.graph, other->inputs[0]),
                     budget);
  }
  if (one->op != other->op || one->attributes != other->attributes || one->inputs.size() != other->inputs.size() ||
      first.id - one->first_output != second.id - other->first_output) {
    return false;
  }
  return std::ranges::equal(one->inputs, other->inputs, [&](Id left, Id right) {
    return are_equal(Access::variable(*first.graph, left), Access::variable(*second.graph, right), budget);
  });
}

void Roots::multiply(Product& product, const Product& other, std::int64_t exponent) const {
  product.scale *= std::pow(other.scale, exponent);
  product.depth = std::max(product.depth, other.depth + 1);
  for (Factor factor : other.factors) {
    factor.exponent *= exponent;
    const auto same = std::ranges::find_if(product.factors, [&](const Factor& earlier) {
      int budget = kMostComparedNodes;
      return factor.degree != 0 && earlier.degree == factor.degree && are_equal(earlier.base, factor.base, budget);
    });
    if (same == product.factors.end()) {
      product.factors.push_back(std::move(factor));
    } else {
      same->exponent += factor.exponent;
    }
  }
}

void Roots::learn_product(Place node, Product product) {
  const auto is_too_high = [](const Factor& factor) { return std::abs(factor.exponent) > kMostExponent; };
  if (product.depth > kMostDepth || product.factors.size() > kMostFactors ||
      std::ranges::any_of(product.factors, is_too_high)) {
    return;
  }
  const auto has_root = [&](bool is_smooth) {
    return std::ranges::any_of(product.factors, [&](const Factor& factor) {
      return factor.degree != 0 && (factor.exponent % factor.degree == 0) == is_smooth;
    });
  };
  if (has_root(true)) {
    found_power_ = true;
    powers_.emplace(node, product);
  }
  const Place result{.graph = node.graph, .id = node.graph->nodes[node.id].first_output};
  if (has_root(false) && region_.may_pass(result)) products_.emplace(result, std::move(product));
}

void Roots::learn_root(const Variable& root, std::int64_t degree, int depth) {
  if (degree == 0 || depth >= kMostDepth || !region_.may_pass(home_of(root))) return;
  products_.emplace(home_of(root), Product{.factors = {{.base = root, .degree = degree}}, .depth = depth + 1});
}

// For a node with a root among its operands. Returns whether it is a product of them.
bool Roots::learn_arithmetic(Place node, const Variables& operands) {
  const NodeData& data = node.graph->nodes[node.id];
  Product product;
  const auto take = [&](std::size_t operand, std::int64_t exponent) {
    multiply(product, as_product(operands[operand]), exponent);
  };
  if (data.is_any_of(builtin::multiply, builtin::chain, builtin::scaled_chain)) {
    for (std::size_t i = 0; i < operands.size(); ++i) take(i, 1);
    if (data.is(builtin::scaled_chain)) product.scale *= data.context().attribute<double>("scale");
  } else if (data.is(builtin::divide)) {
    take(0, 1);
    product.factors.push_back({.base = operands[1], .exponent = -1});
  } else if (data.is(builtin::square)) {
    take(0, 2);
  } else if (data.is(builtin::negative)) {
    take(0, 1);
    product.scale = -product.scale;
  } else if (data.is(builtin::pow)) {
    const std::optional<double> exponent = number_in(operands[1]);
    if (!exponent && degree_of(operands[0]) != 0) {
      // Only a run tells which exponents are even. The empty product stands for that.
      found_power_ = true;
      powers_.emplace(node, product);
    }
    if (!exponent || *exponent != static_cast<double>(whole_number(*exponent, 1)) || *exponent == 0) return false;
    take(0, whole_number(*exponent, 1));
  } else if (repeats_operand(data, operands[0], roots::outputs_of(node).front()) ||
             (data.is(builtin::abs) && is_never_negative(operands[0]))) {
    take(0, 1);
    product.depth = std::max(product.depth - 1, 0);
  } else if (data.is_any_of(builtin::reshape, builtin::expand_dims, builtin::squeeze, builtin::transpose,
                            builtin::slice)) {
    // A scale passes through, so that the same view of n and of 2 * n have a factor in common.
    take(0, 1);
    const auto root = std::ranges::find_if_not(product.factors, has_one_element, &Factor::base);
    const auto is_scale = [](const Factor& factor) { return has_one_element(factor.base); };
    if (product.factors.size() < 2 || root == product.factors.end() || root->degree == 0 ||
        !std::all_of(root + 1, product.factors.end(), is_scale) ||
        !provably_equal(root->base.shape(), operands[0].shape())) {
      return false;
    }
    const RuleScope scope(node, RuleScope::Kind::derivative);
    root->base = roots::copy_of(node, {root->base});
  } else {
    return false;
  }
  learn_product(node, std::move(product));
  return true;
}

void Roots::learn(Place node) {
  const NodeData& data = node.graph->nodes[node.id];
  const bool reads_root = !products_.empty() && std::ranges::any_of(data.operands(), [&](Id operand) {
    return products_.contains(home_of(Place{.graph = node.graph, .id = operand}));
  });
  if ((!reads_root && !holds_root(data)) || data.op->has(Trait::not_differentiable)) return;
  if (data.has_subgraph()) {
    learn_subgraphs(node);
    return;
  }
  const Variables operands = roots::operands_of(node);
  const Variable result = roots::outputs_of(node).front();
  if (!is_floating(result.dtype()) || (reads_root && learn_arithmetic(node, operands))) return;

  int depth = 0;
  std::int64_t moved_degree = 0;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (product_of(operands[i]) == nullptr) continue;
    depth = std::max(depth, product_of(operands[i])->depth);
    if (moved_degree == 0 && roots::moves_elements_of(data, i)) moved_degree = degree_of(operands[i]);
  }
  if (moved_degree != 0) {
    learn_root(result, moved_degree, depth);
  } else if (data.is_any_of(builtin::norm2, builtin::abs, builtin::sqrt)) {
    learn_root(result, 2, depth);
  } else if (data.is(builtin::known_power)) {
    learn_root(result, data.context().attribute<std::int64_t>("exponent"), depth);
  } else if (data.is(builtin::pow)) {
    learn_root(result, whole_number(1 / number_in(operands[1]).value_or(1), 2), depth);
  } else if (is_norm_pool(data)) {
    const auto p = data.context().attribute<double>("p");
    if (std::fmod(p, 2) == 0) learn_root(result, whole_number(p, 2), depth);
  } else if (data.is_any_of(builtin::add, builtin::subtract)) {
    if (add_up_to_root(operands[0], operands[1])) learn_root(result, 2, depth);
  } else if (data.is_any_of(builtin::minimum, builtin::maximum, builtin::clip, builtin::relu)) {
    const bool is_second = degree_of(operands[0]) == 0 && operands.size() == 2;
    learn_root(result, degree_of(operands[is_second ? 1 : 0]), depth);
  } else if ((!data.op->doDiff && data.op->decompose) || data.is(builtin::squared_difference) ||
             (data.is(builtin::matmul) && has_one_element(result))) {
    learn_decomposition(node);
  }
}

// Learns the nodes of the innermost open graph from `start` on, and returns whether one computes a smooth power.
bool Roots::learn_since(Place start) {
  GraphData& graph = *start.graph;
  const bool found_earlier = std::exchange(found_power_, false);
  const auto end = static_cast<Id>(graph.variables.size());
  for (Id variable = start.id; variable < end; ++variable) {
    const NodeData* node = graph.producer(variable);
    if (node == nullptr || node->first_output != variable || node->op->has(Trait::not_differentiable)) continue;
    const Place place{.graph = &graph, .id = graph.variables[variable].node};
    if (std::ranges::any_of(roots::operands_of(place), [this](const Variable& x) { return varies(x); })) {
      for (const Id output : node->outputs()) varying_.insert({.graph = &graph, .id = output});
    }
    learn(place);
  }
  return std::exchange(found_power_, found_earlier);
}

void Roots::learn_decomposition(Place node) {
  const NodeData& data = node.graph->nodes[node.id];
  const RuleScope scope(node, RuleScope::Kind::derivative);
  const Place start = next_place(*node.graph);
  Variables results;
  try {
    // Equal roots become one variable, as the decomposition cannot look behind its inputs.
    const Variables operands = roots::operands_of(node);
    Variables inputs;
    for (const Variable& operand : operands) {
      int budget = kMostComparedNodes;
      const bool repeats = !inputs.empty() && degree_of(operand) != 0 && operand.type() == operands[0].type() &&
                           are_equal(operand, operands[0], budget);
      inputs.push_back(repeats ? inputs[0] : marked(operand));
    }
    const std::vector<Attribute> attributes = attributes_of(*node.graph, data);
    results = data.is(builtin::matmul)
                  ? Variables{reshape(sum(reshape(inputs[0], -1) * reshape(inputs[1], -1)),
                                      roots::outputs_of(node).front().shape())}
                  : data.op->decompose({{*data.op, attributes}, Access::graph(*start.graph), inputs});
  } catch (const Error&) {
    return;  // differentiating the node reports it
  }
  if (results.size() != data.output_count) return;
  const bool reads_root =
      std::ranges::any_of(roots::operands_of(node), [this](const Variable& x) { return degree_of(x) != 0; });
  if (learn_since(start) && reads_root) {
    found_power_ = true;
    replacements_.emplace(node, results);
  }
  const Variables outputs = roots::outputs_of(node);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (degree_of(results[i]) == 0) continue;
    expansions_.emplace(home_of(outputs[i]), results[i]);
    learn_root(outputs[i], degree_of(results[i]), product_of(results[i])->depth);
  }
}

// A root may be computed inside a branch, block or loop and squared outside, or the other way round.
void Roots::learn_subgraphs(Place node) {
  const NodeData& data = node.graph->nodes[node.id];
  if (!data.is_any_of(builtin::cond, builtin::checkpoint, builtin::scan, builtin::while_loop)) return;
  const RuleScope scope(node, RuleScope::Kind::derivative);
  std::vector<std::int64_t> degrees(data.output_count);
  int depth = 0;
  const bool found_earlier = std::exchange(found_power_, false);
  Variables results = rebuilt(node, [&](Variables inner) {
    for (std::size_t i = 0; i < inner.size(); ++i) {
      if (degrees[i] != 0 || degree_of(inner[i]) == 0) continue;
      degrees[i] = degree_of(inner[i]);
      depth = std::max(depth, product_of(inner[i])->depth);
    }
    return inner;
  });
  const auto is_new_root = [this](const Variable& x) { return degree_of(x) != 0; };
  const bool is_replaced = found_power_ && std::ranges::any_of(roots::operands_of(node), is_new_root);
  found_power_ = found_earlier || is_replaced;
  if (is_replaced) replacements_.emplace(node, std::move(results));
  const Variables outputs = roots::outputs_of(node);
  for (std::size_t i = 0; i < outputs.size(); ++i) learn_root(outputs[i], degrees[i], depth);
}

std::optional<Roots::StandIn> Roots::stand_in(Place node) {
  if (!powers_.contains(node) && !replacements_.contains(node)) return std::nullopt;
  const RuleScope scope(node, RuleScope::Kind::derivative);
  StandIn result{.outputs = powers_.contains(node) ? Variables{smooth_node(node)} : replacements_.at(node),
                 .sources = {},
                 .since = start_};
  GraphData& graph = *start_.graph;
  std::unordered_set<Place, PlaceHash> seen;
  const auto is_given = [&](Id variable) {
    const Place home = home_of(Place{.graph = &graph, .id = variable});
    if (region_.slot(home) && seen.insert(home).second)
      result.sources.push_back(Access::variable(*home.graph, home.id));
    return variable < start_.id;
  };
  Ids outputs;
  for (const Variable& output : result.outputs) outputs.push_back(localize(graph, output));
  std::ranges::for_each(outputs, is_given);
  for (const Id id : nodes_needed(graph, outputs, is_given)) std::ranges::for_each(graph.nodes[id].inputs, is_given);
  return result;
}

}  // namespace dodiff
