#include <algorithm>

#include "base/sizes.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewriter.hpp"
#include "compiler/passes/shapes.hpp"
#include "compiler/passes/sum_trees.hpp"
#include "compiler/passes/symbolic.hpp"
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

std::optional<Part> sliced_part(const GraphData& graph, Id variable) {
  const NodeData* node = graph.producer(variable);
  if (node == nullptr || !node->is(builtin::slice_bp)) return std::nullopt;
  const Dims& whole = graph.type(variable).shape.dims();
  const Dims& part = graph.type(node->inputs[0]).shape.dims();
  const auto axis = static_cast<std::size_t>(std::ranges::mismatch(whole, part).in1 - whole.begin());
  if (axis == whole.size() || !whole[axis].is_static() || !part[axis].is_static() ||
      std::ranges::count(part, Dim(0)) > 0 ||
      !std::ranges::equal(std::span(whole).subspan(axis + 1), std::span(part).subspan(axis + 1))) {
    return std::nullopt;
  }
  // It has a slice's attributes, and then its own. The other axes are kept whole, so typical sizes will do for them.
  const OpDef& slice = builtin::slice.record();
  if (node->context().attribute("starts").kind() == AttributeKind::dims) return std::nullopt;
  const TypicalView view(graph, *node);
  std::vector<Attribute> bounds;
  bounds.reserve(slice.attributes.size());
  for (const AttributeDef& bound : slice.attributes) bounds.push_back(view.context().attribute(bound.name));
  const Facts source{.type = view.outputs()[0]};
  const std::array inputs{&source};
  const Layout dense{.strides = row_major_strides(source.type.shape.sizes())};
  const std::optional<Layout> box = view_of({{slice, bounds}, inputs}, view.context().type(0), dense);
  if (!box || box->strides != dense.strides) return std::nullopt;
  const std::int64_t begin = box->offset / dense.strides[axis];
  return Part{.value = node->inputs[0], .axis = axis, .begin = begin, .end = begin + part[axis].size()};
}

// Parts that do not overlap, as one tensor. Parts with the same positions are added up first.
class Layer {
 public:
  Layer(Rewriter& rewriter, const TensorType& type, std::size_t axis)
      : rewriter_(&rewriter), type_(&type), axis_(axis) {}

  // Parts come in the order of their positions. Returns whether there is room for this one.
  bool add(const Part& part) {
    if (part.axis != axis_) return false;
    if (part.begin == last_begin_ && part.end == done_) {
      pieces_.back() = pieces_.back() + (*rewriter_)[part.value];
      return true;
    }
    if (part.begin < done_) return false;
    fill_up_to(part.begin);
    pieces_.push_back((*rewriter_)[part.value]);
    last_begin_ = part.begin;
    done_ = part.end;
    return true;
  }

  Variable joined() {
    fill_up_to(type_->shape.dims()[axis_].size());
    return concatenate(pieces_, static_cast<std::int64_t>(axis_));
  }

 private:
  void fill_up_to(std::int64_t position) {
    if (position == done_) return;
    Dims gap = type_->shape.dims();
    gap[axis_] = position - done_;
    pieces_.push_back(broadcast_to(rewriter_->graph().constant(Tensor::zeros(type_->dtype, {})), gap));
  }

  Rewriter* rewriter_;
  const TensorType* type_;
  std::size_t axis_;
  Variables pieces_;
  std::int64_t last_begin_ = -1;
  std::int64_t done_ = 0;
};

Variable concatenated(Rewriter& rewriter, const Ids& terms) {
  std::vector<Part> parts;
  for (const Id term : terms) {
    if (const std::optional<Part> part = sliced_part(rewriter.source(), term)) parts.push_back(*part);
  }
  std::ranges::stable_sort(parts, {}, [](const Part& part) { return std::pair(part.begin, part.end); });
  std::vector<Layer> layers;
  for (const Part& part : parts) {
    if (std::ranges::none_of(layers, [&](Layer& layer) { return layer.add(part); }))
      layers.emplace_back(rewriter, rewriter.source().type(terms.front()), part.axis).add(part);
  }
  if (layers.size() == parts.size()) return {};
  Variable total;
  for (Layer& layer : layers) total = total.defined() ? total + layer.joined() : layer.joined();
  return total;
}

}  // namespace

bool join_slices(SubgraphData& function) {
  return join_terms(
      function, 2, [graph = function.graph](Id term) { return sliced_part(*graph, term).has_value(); }, concatenated);
}

}  // namespace dodiff::compiler
