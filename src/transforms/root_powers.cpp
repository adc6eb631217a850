// Builds the powers of roots that roots.cpp has found.
#include <algorithm>
#include <cmath>

#include "base/elements.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builder.hpp"
#include "ops/control/loops.hpp"
#include "transforms/roots.hpp"

namespace dodiff {
namespace {

using roots::copy_of;

Variable plain_power(const Variable& x, std::int64_t exponent) {
  if (exponent == 1) return x;
  return exponent == 2 ? square(x) : pow(x, exponent);
}

Variable shaped_like(const Variable& x, const Variable& like) {
  return provably_equal(x.shape(), like.shape()) ? x : broadcast_to(x, ops::sizes_of(like));
}

std::size_t carry_count(const NodeData& node) {
  if (node.is(builtin::scan)) return static_cast<std::size_t>(node.context().attribute<std::int64_t>("carries"));
  return node.is(builtin::while_loop) ? ops::output_count(node.context().attribute<Subgraph>("body")) : 0;
}

// The sum of each of a pool's windows.
Variable window_sums(const OpContext& pool, const Variable& x) {
  Attributes geometry = pool.attributes();
  for (const char* other : {"type", "count_pads", "p"}) geometry.erase(other);
  return sum(apply_op("extract_windows", {x}, geometry), 1);
}

}  // namespace

// Where the stand-in is as accurate as the node, it replaces it. Otherwise it does so only where the result is 0.
Variable Roots::smooth_node(Place node) {
  const Variables operands = roots::operands_of(node);
  const Variable result = roots::outputs_of(node).front();
  const Product& product = powers_.at(node);
  radicands_.clear();
  if (product.factors.empty()) {
    const std::int64_t degree = degree_of(operands[0]);
    const Variable is_smooth = logical_and(equal(result, 0), equal(mod(operands[1], degree), 0));
    return where(is_smooth, pow(power(operands[0], degree), operands[1] / degree), copy_of(node, operands));
  }
  // An exponent is a constant, for which another value may be fed.
  only_at_zero_ = node.graph->nodes[node.id].is(builtin::pow);
  const Variable smooth = smooth_product(product, result);
  return only_at_zero_ ? where(equal(result, 0), smooth, copy_of(node, operands)) : smooth;
}

// The product, in the type and shape of `like`.
Variable Roots::smooth_product(const Product& product, const Variable& like) {
  constexpr double kModerate = 1e3;
  const auto is_moderate = [](double x) { return std::abs(x) <= kModerate && std::abs(x) >= 1 / kModerate; };
  Variable total;
  std::vector<std::pair<Variable, bool>> cofactors;  // and whether each divides
  for (const Factor& factor : product.factors) {
    const bool is_smooth = factor.degree != 0 && factor.exponent % factor.degree == 0;
    Variable term = is_smooth ? radicand(factor) : factor.base;
    const bool is_safe = is_smooth ? factor.exponent == factor.degree
                                   : std::abs(factor.exponent) <= 2 && is_moderate(number_in(term).value_or(0));
    only_at_zero_ = only_at_zero_ || !is_safe || term.dtype() != like.dtype() || is_half(like.dtype());
    if (term.shape().is_static() && term.shape().element_count().size() == 1) term = ops::as_scalar(term);
    term = cast(term, like.dtype());
    term = is_smooth ? power(term, factor.exponent / factor.degree) : plain_power(term, std::abs(factor.exponent));
    if (is_smooth && !total.defined()) {
      total = term;
    } else {
      cofactors.emplace_back(term, factor.exponent < 0);
    }
  }
  if (!total.defined()) total = ops::scalar_like(like, 1);
  for (const auto& [term, divides] : cofactors) total = divides ? total / term : total * term;
  return shaped_like(product.scale == 1 ? total : total * product.scale, like);
}

// The variable to a whole power, without going through any root that this power makes smooth.
Variable Roots::power(const Variable& variable, std::int64_t exponent) {
  if (exponent == 1 || product_of(variable) == nullptr) return plain_power(variable, exponent);
  Product product;
  multiply(product, *product_of(variable), exponent);
  return smooth_product(product, variable);
}

// The root to the power of its degree.
Variable Roots::radicand(const Factor& root) {
  const Place place = home_of(root.base);
  const auto known = radicands_.find(place);
  if (known != radicands_.end() && &Access::graph_of(known->second) == &place.graph->innermost()) return known->second;
  const Variable result = build_radicand(root.base, root.degree);
  radicands_.insert_or_assign(place, result);
  return result;
}

Variable Roots::build_radicand(const Variable& root, std::int64_t degree) {
  const Place place = home_of(root);
  if (const auto found = expansions_.find(place); found != expansions_.end()) return power(found->second, degree);
  const Place node{.graph = place.graph, .id = place.graph->variables[place.id].node};
  const NodeData& data = node.graph->nodes[node.id];
  const std::vector<Attribute> attributes = attributes_of(*node.graph, data);
  const OpContext op(*data.op, attributes);
  Variables operands = roots::operands_of(node);
  if (data.is(builtin::norm2)) return apply_op("sum", {power(operands[0], 2)}, op.attributes());
  if (data.is(builtin::abs)) return power(operands[0], 2);
  if (data.is(builtin::pool)) return window_sums(op, power(operands[0], degree));
  if (data.has_subgraph()) {
    const std::size_t index = place.id - data.first_output;
    const std::size_t carries = carry_count(data);
    // A carry is the next step's input, so its power is one more carry.
    const bool is_carry = index < carries;
    const auto raise = [&](Variables results) {
      const Variable raised = power(results[index], degree);
      if (is_carry) results.insert(results.begin() + static_cast<std::ptrdiff_t>(carries), raised);
      if (!is_carry) results[index] = raised;
      return results;
    };
    const Variable result =
        is_carry ? rebuilt(node, raise, {power(operands[index], degree)})[carries] : rebuilt(node, raise)[index];
    only_at_zero_ = true;
    return result;
  }
  if (data.is(builtin::known_power) || data.is(builtin::sqrt) || data.is(builtin::pow)) {
    only_at_zero_ = true;
    return shaped_like(operands[data.is(builtin::known_power) ? 1 : 0], root);
  }
  if (data.is(builtin::add) || data.is(builtin::subtract)) {
    only_at_zero_ = true;
    const Variable& a = operands[0];
    const Variable& b = operands[1];
    Product cross = as_product(a);
    multiply(cross, as_product(b), 1);
    const Variable expanded =
        power(a, 2) + power(b, 2) + smooth_product(cross, root) * (data.is(builtin::add) ? 2 : -2);
    return where(logical_and(equal(a, 0), equal(b, 0)), expanded, square(root));
  }
  if (data.is(builtin::minimum) || data.is(builtin::maximum) || data.is(builtin::clip) || data.is(builtin::relu)) {
    only_at_zero_ = true;
    if (degree_of(operands[0]) == 0) std::swap(operands[0], operands[1]);
    return where(is_unclipped(data, operands), power(operands[0], degree), plain_power(root, degree));
  }
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (roots::moves_elements_of(data, i)) operands[i] = power(operands[i], degree);
  }
  return copy_of(node, operands);
}

// Where a node that bounds its first operand equals that operand, also nearby.
Variable Roots::is_unclipped(const NodeData& node, const Variables& operands) const {
  const Variable& x = operands[0];
  if (node.is(builtin::minimum)) return x < operands[1];
  const Variable low = node.is(builtin::relu) ? ops::scalar_like(x, 0) : operands[1];
  const Variable is_above = is_never_negative(x) ? logical_or(x > low, low <= 0) : x > low;
  return node.is(builtin::clip) ? logical_and(is_above, x < operands[2]) : is_above;
}

// The variable, in a form that is still known as a root inside a decomposition or a subgraph.
Variable Roots::marked(const Variable& variable) {
  const std::int64_t degree = degree_of(variable);
  if (degree == 0) return variable;
  return apply_op("known_power", {variable, power(variable, degree)}, {{"exponent", degree}});
}

// Adds a copy of a node that holds subgraphs. They see which of their inputs are roots. A loop gets
// `more_carries` after its own, which its body does not read.
Variables Roots::rebuilt(Place node, const Finish& finish, const Variables& more_carries) {
  const NodeData& data = node.graph->nodes[node.id];
  const Graph graph = Access::graph(node.graph->innermost());
  const Variables operands = roots::operands_of(node);
  const std::vector<Attribute> attributes = attributes_of(*node.graph, data);
  const BuildContext op({*data.op, attributes}, graph, operands);
  // The powers are computed outside the subgraphs.
  std::unordered_map<Place, Variable, PlaceHash> powers;
  for (const Variable& x : operands) {
    if (degree_of(x) != 0) powers.try_emplace(home_of(x), power(x, degree_of(x)));
  }
  const auto with_power = [&](const Variable& x, const Variable& x_power, const Variable& operand) {
    return apply_op("known_power", {x, x_power}, {{"exponent", degree_of(operand)}});
  };
  const auto captured = [&](Variables variables) {
    for (Variable& x : variables) {
      if (degree_of(x) != 0) x = with_power(x, powers.at(home_of(x)), x);
    }
    return variables;
  };
  const auto run = [&](const Subgraph& body, const std::function<Variables()>& arguments) {
    const Place start = next_place(*node.graph);
    traced_.push_back(Access::graph(*start.graph));
    Variables results = body(graph, arguments());
    found_power_ = learn_since(start) || found_power_;
    return finish(std::move(results));
  };

  if (data.is(builtin::checkpoint)) {
    const auto block = [&](const Variables& /*unused*/) {
      return run(op.attribute<Subgraph>("body"), [&] { return captured(operands); });
    };
    return checkpoint(block, {ops::scalar_like(operands.front(), 0)});
  }
  if (data.is(builtin::cond)) {
    const auto branch = [&](const char* name, std::size_t first) -> std::function<Variables()> {
      return [&, body = op.attribute<Subgraph>(name), first] {
        return run(body, [&] { return captured(ops::range_of(operands, first, ops::input_count(body))); });
      };
    };
    return cond(operands[0], branch("then", 1), branch("else", 1 + ops::input_count(op.attribute<Subgraph>("then"))));
  }
  const auto own = [&](const Variable& index, const Variables& carries) {
    return ops::chained({index}, ops::range_of(carries, 0, carry_count(data)));
  };
  if (data.is(builtin::while_loop)) {
    ops::While loop = ops::While::of(op);
    loop.carries = ops::chained(loop.carries, more_carries);
    const auto test = [&](const Variables& carries, const Variable& index) {
      return loop.condition(graph, ops::chained(own(index, carries), loop.condition_invariants));
    };
    const auto step = [&](const Variables& carries, const Variable& index) {
      return run(loop.body, [&] { return ops::chained(own(index, carries), captured(loop.body_invariants)); });
    };
    return loop.with_functions(test, step).add();
  }
  const ops::Scan loop = ops::Scan::of(op);
  ops::Scan wider = loop;
  wider.carries = ops::chained(loop.carries, more_carries);
  for (const Variable& sequence : loop.sequences) {
    if (degree_of(sequence) != 0) wider.sequences.push_back(powers.at(home_of(sequence)));
  }
  const auto step = [&](const Variables& carries, const Variables& slices, const Variable& index) {
    const auto arguments = [&] {
      Variables all = own(index, carries);
      for (std::size_t i = 0, next = loop.sequences.size(); i < loop.sequences.size(); ++i) {
        all.push_back(degree_of(loop.sequences[i]) == 0 ? slices[i]
                                                        : with_power(slices[i], slices[next++], loop.sequences[i]));
      }
      return ops::chained(all, captured(loop.invariants));
    };
    return ops::split_results(run(loop.body, arguments), carries.size());
  };
  return ops::all_of(wider.with_body(step).add());
}

}  // namespace dodiff
