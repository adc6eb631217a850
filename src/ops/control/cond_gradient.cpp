#include "ops/control/cond_gradient.hpp"

#include <algorithm>

#include "dodiff/control_flow.hpp"
#include "dodiff/ops/creation.hpp"
#include "graph/builder.hpp"
#include "graph/named_sizes.hpp"
#include "graph/replay.hpp"
#include "graph/traversal.hpp"
#include "ops/control/branches.hpp"
#include "ops/control/saved_rows.hpp"
#include "ops/support/half_precision.hpp"

namespace dodiff::ops {
namespace {

// The gradient of one side, cut into the rows that it reads and the rest.
class SideGradient {
 public:
  SideGradient(const DiffContext& op, const Closure& gradient, const Ids& cotangents)
      : op_(op), gradient_(Access::data(gradient.subgraph)), captures_(gradient.captures) {
    Mask is_cotangent;
    for (const Variable& capture : captures_) is_cotangent.push_back(std::ranges::count(cotangents, capture.id()) > 0);
    Mask is_operand = is_cotangent;
    is_operand.flip();
    saved_ = find_saved_rows(gradient_, chosen(gradient_.inputs, is_operand), is_cotangent);
    if (!std::ranges::all_of(saved_.values, [&](Id value) { return exists_on_both_sides(type(value).shape); }))
      saved_ = {};
    sizes_ = sizes_in_place_of(*gradient_.graph, saved_.sizes, op);
  }

  bool is_cut() const { return !saved_.values.empty() || !saved_.sizes.empty(); }
  std::size_t row_count() const { return saved_.values.size(); }
  Variables rows() const { return build(saved_.values, {}, {}); }
  Variables rest(const Variables& rows) const {
    return build(gradient_.outputs, chained(saved_.values, saved_.sizes), chained(rows, sizes_));
  }

  // Returns what makes the other side's zeros. It reads their sizes here, outside the branch.
  std::function<Variables()> absent_rows() const {
    std::vector<std::pair<DType, Integers>> types;
    types.reserve(row_count());
    for (const Id value : saved_.values) {
      const auto& [dtype, shape] = type(value);
      GraphData& graph = Access::data(op_.graph()).innermost();
      types.emplace_back(dtype,
                         shape.is_static() ? Integers(shape) : sizes_variable(graph, shape.dims(), op_.inputs()));
    }
    return [graph = op_.graph(), types] {
      Variables zeros;
      zeros.reserve(types.size());
      for (const auto& [dtype, sizes] : types) zeros.push_back(full(graph, dtype, sizes, 0));
      return zeros;
    };
  }

 private:
  const TensorType& type(Id variable) const { return gradient_.graph->type(variable); }

  // A size such as n - 1 may be negative when the other side is taken.
  bool exists_on_both_sides(const Shape& shape) const {
    return std::ranges::all_of(shape.dims(), [&](Dim dim) {
      return dim.is_static() || std::ranges::any_of(op_.inputs(), [&](const Variable& input) {
               return input.shape().has_rank() && std::ranges::count(input.shape().dims(), dim) > 0;
             });
    });
  }

  Variables build(const Ids& outputs, const Ids& given, const Variables& values) const {
    Replay replay(*gradient_.graph, Access::data(op_.graph()), true);
    replay.bind(gradient_.inputs, captures_);
    replay.bind(given, values);
    for (const Id node :
         nodes_needed(*gradient_.graph, outputs, [&](Id variable) { return replay.is_bound(variable); }))
      replay.copy_node(node);
    return replay[outputs];
  }

  const DiffContext& op_;
  const SubgraphData& gradient_;
  const Variables& captures_;
  SavedRows saved_;
  Variables sizes_;
};

}  // namespace

Variables add_gradient_cond(const DiffContext& op, const std::array<Closure, 2>& gradients,
                            const Variables& cotangents) {
  const Variable& predicate = op.input(0);
  if (output_count(gradients[0].subgraph) == 0) return {};
  if (!is_nested(op)) return add_cond(predicate, gradients[0], gradients[1]);
  Ids late;
  for (const Variable& cotangent : cotangents) {
    for (const Variable& form : {cotangent, unrounded(cotangent)})
      late.push_back(localize(Access::data(op.graph()).innermost(), form));
  }
  const SideGradient first(op, gradients[0], late);
  const SideGradient second(op, gradients[1], late);
  if (!first.is_cut() && !second.is_cut()) return add_cond(predicate, gradients[0], gradients[1]);
  const auto first_absent = first.absent_rows();
  const auto second_absent = second.absent_rows();
  const Variables rows = cond(
      predicate, [&] { return chained(first.rows(), second_absent()); },
      [&] { return chained(first_absent(), second.rows()); });
  return add_cond(
      predicate, [&] { return first.rest(range_of(rows, 0, first.row_count())); },
      [&] { return second.rest(rest_of(rows, first.row_count())); });
}

}  // namespace dodiff::ops
