#include "dodiff/grad.hpp"

#include "base/message.hpp"
#include "graph/builder.hpp"
#include "graph/literals.hpp"
#include "transforms/differentiator.hpp"

namespace dodiff {
namespace {

Variables pull_back(std::string_view function, const Variables& ys, const Variables& xs, const Variables& cotangents) {
  if (ys.size() != cotangents.size()) {
    fail("{}: {} variables need as many cotangents, not {}", function, ys.size(), cotangents.size());
  }
  if (ys.empty() && xs.empty()) return {};
  if (has_literals(ys)) {
    return using_constants(ys, xs, [&](const Variables& typed) { return pull_back(function, typed, xs, cotangents); });
  }
  GraphData& graph = Access::graph_of(ys.empty() ? xs.front() : ys.front());
  require_differentiable(function, graph, ys);
  require_differentiable(function, graph, xs);
  Transaction transaction(graph);
  const Place start = next_place(graph);
  Variables seeds;
  seeds.reserve(ys.size());
  for (std::size_t i = 0; i < ys.size(); ++i) seeds.push_back(direction_for(function, ys[i], cotangents[i]));
  Variables gradients = as_results(backpropagate(ys, xs, seeds), xs, start);
  transaction.keep(gradients);
  return gradients;
}

}  // namespace

Variables grad(const Variable& y, const Variables& xs, const Variable& cotangent) {
  return pull_back("grad", {y}, xs, {cotangent});
}

Variables grad(const Variable& y, std::initializer_list<Variable> xs, const Variable& cotangent) {
  return grad(y, Variables(xs), cotangent);
}

Variable grad(const Variable& y, const Variable& x, const Variable& cotangent) {
  return grad(y, Variables{x}, cotangent).front();
}

Variables vjp(const Variables& ys, const Variables& xs, const Variables& cotangents) {
  return pull_back("vjp", ys, xs, cotangents);
}

Variables hvp(const Variable& y, const Variables& xs, const Variables& vectors) {
  Transaction transaction(graph_among({y}, xs));
  Variables products = pull_back("hvp", pull_back("hvp", {y}, xs, {Variable()}), xs, vectors);
  transaction.keep(products);
  return products;
}

}  // namespace dodiff
