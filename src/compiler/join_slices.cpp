#include <algorithm>

#include "base/sizes.hpp"
#include "compiler/passes.hpp"
#include "compiler/rewriter.hpp"
#include "compiler/shapes.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/shape.hpp"

// The gradient of a tensor that is cut into n parts is a sum of n tensors that are mostly zeros, which costs n times
// what joining the parts does.
namespace dodiff::compiler {
namespace {

// A slice_bp that fills the positions [begin, end) of one axis.
struct Part {
  Id value;
  std::size_t axis;
  std::int64_t begin;
  std::int64_t end;
};

std::optional<Part> part_of(const GraphData& graph, Id variable) {
  const NodeData* node = graph.producer(variable);
  if (node == nullptr || !node->is("slice_bp")) return std::nullopt;
  const TensorType& type = graph.type(node->inputs[0]);
  const Sizes whole = graph.type(variable).shape.sizes();
  const Sizes part = type.shape.sizes();
  const auto axis = static_cast<std::size_t>(std::ranges::mismatch(whole, part).in1 - whole.begin());
  if (axis == whole.size() || product(part) == 0 || product(part) / part[axis] != product(whole) / whole[axis]) {
    return std::nullopt;
  }
  // It has a slice's attributes, and then its own.
  const OpDef& slice = op_named("slice");
  const std::array inputs{&graph.variables[variable].facts};
  const Layout dense{.strides = row_major_strides(whole)};
  const std::optional<Layout> box =
      view_of({{slice, std::span(node->attributes).first(slice.attributes.size())}, inputs}, type, dense);
  if (!box || box->strides != dense.strides) return std::nullopt;
  const std::int64_t begin = box->offset / dense.strides[axis];
  return Part{.value = node->inputs[0], .axis = axis, .begin = begin, .end = begin + part[axis]};
}

class Sums {
 public:
  explicit Sums(const SubgraphData& function)
      : graph_(*function.graph), reads_(count_reads(function)), terms_(graph_.variables.size()) {
    for (const Id id : function.order) {
      const NodeData& node = graph_.nodes[id];
      Terms& terms = terms_[node.first_output];
      if (part_of(graph_, node.first_output)) terms = {.parts = 1, .others = 0};
      const auto fits = [&](Id input) { return graph_.type(input) == graph_.type(node.first_output); };
      if (!node.is("add") || !std::ranges::all_of(node.inputs, fits)) continue;
      const Terms a = terms_of(node.inputs[0]);
      const Terms b = terms_of(node.inputs[1]);
      // With one other term at most, no element has more than two that are not zero, so their order does not matter.
      if (a.parts + b.parts == 0 || a.others + b.others > 1) continue;
      terms = {.parts = a.parts + b.parts, .others = a.others + b.others, .is_sum = true};
      for (const Id input : node.inputs) terms_[input].is_inside = reads_[input] == 1;
      found_any_ = found_any_ || terms.parts > 1;
    }
  }

  bool found_any() const { return found_any_; }

  Variables join(Rewriter& rewriter, Id sum) const {
    if (terms_[sum].parts < 2 || terms_[sum].is_inside) return {};
    std::vector<Part> parts;
    Variable other;
    for (Ids pending = graph_.producer(sum)->inputs; !pending.empty();) {
      const Id term = pending.back();
      pending.pop_back();
      if (terms_of(term).parts == 0) {
        other = rewriter[term];
      } else if (terms_[term].is_sum) {
        pending.insert(pending.end(), graph_.producer(term)->inputs.begin(), graph_.producer(term)->inputs.end());
      } else if (const std::optional<Part> part = part_of(graph_, term)) {
        parts.push_back(*part);
      }
    }
    const Variable joined = concatenated(rewriter, std::move(parts), graph_.type(sum));
    if (!joined) return {};
    return {other ? other + joined : joined};
  }

 private:
  struct Terms {
    std::int64_t parts = 0;
    std::int64_t others = 1;
    bool is_sum = false;
    bool is_inside = false;  // of a larger sum
  };

  Terms terms_of(Id variable) const {
    return terms_[variable].is_sum && reads_[variable] > 1 ? Terms{} : terms_[variable];
  }

  static Variable concatenated(Rewriter& rewriter, std::vector<Part> parts, const TensorType& type) {
    std::ranges::sort(parts, {}, &Part::begin);
    const std::size_t axis = parts.front().axis;
    Variables pieces;
    std::int64_t done = 0;
    const auto fill_up_to = [&](std::int64_t position) {
      Sizes gap = type.shape.sizes();
      gap[axis] = position - done;
      if (position > done)
        pieces.push_back(broadcast_to(rewriter.graph().constant(Tensor::zeros(type.dtype, {})), gap));
    };
    for (const Part& part : parts) {
      if (part.axis != axis || part.begin < done) return {};
      fill_up_to(part.begin);
      pieces.push_back(rewriter[part.value]);
      done = part.end;
    }
    fill_up_to(type.shape.sizes()[axis]);
    return concatenate(pieces, static_cast<std::int64_t>(axis));
  }

  const GraphData& graph_;
  std::vector<std::uint32_t> reads_;
  std::vector<Terms> terms_;  // by variable
  bool found_any_ = false;
};

}  // namespace

bool join_slices(SubgraphData& function) {
  const Sums sums(function);
  return sums.found_any() && rewrite(function, [&](Rewriter& rewriter, const NodeData& node, const Variables&) {
           return sums.join(rewriter, node.first_output);
         });
}

}  // namespace dodiff::compiler
