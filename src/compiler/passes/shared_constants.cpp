#include "compiler/passes/shared_constants.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "base/sizes.hpp"
#include "compiler/hash.hpp"
#include "compiler/passes/rewriter.hpp"
#include "compiler/passes/shapes.hpp"
#include "compiler/tuning.hpp"
#include "graph/builder.hpp"
#include "interpreter/interpreter.hpp"
#include "kernels/common/instruction_set.hpp"
#include "kernels/gemm/precision.hpp"

namespace dodiff::compiler {
namespace {

// Finds objects by a hash, without keeping them alive.
template <class T>
class WeakIndex {
 public:
  std::vector<std::shared_ptr<T>> find(std::size_t hash) {
    std::vector<std::shared_ptr<T>> found;
    const std::scoped_lock guard(lock_);
    for (auto [entry, end] = entries_.equal_range(hash); entry != end; ++entry) {
      if (std::shared_ptr<T> object = entry->second.lock()) found.push_back(std::move(object));
    }
    return found;
  }

  void add(std::size_t hash, const std::shared_ptr<T>& object) {
    const std::scoped_lock guard(lock_);
    if (entries_.size() > 2 * kept_) {
      std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
      kept_ = entries_.size();
    }
    entries_.emplace(hash, object);
  }

 private:
  std::mutex lock_;
  std::unordered_multimap<std::size_t, std::weak_ptr<T>> entries_;
  std::size_t kept_ = 0;  // by the last sweep
};

// The one copy of a computed tensor.
struct SharedValue {
  Tensor tensor;
  std::atomic<bool> is_claimed = false;
};

// How some tensors were computed. It holds its inputs, so that no other tensor can take their addresses.
struct Derivation {
  const OpDef* op;
  std::vector<Attribute> attributes;
  std::vector<Tensor> inputs;
  std::string instruction_set;
  DType precision = kernels::ProductPrecision::current();
  std::vector<Tensor> results{};
};

struct SharedIndexes {
  WeakIndex<SharedValue> by_elements;
  WeakIndex<SharedValue> by_address;
  WeakIndex<Derivation> derivations;
};

SharedIndexes& shared_indexes() {
  // It is never destroyed, so that a function can still be planned while the program exits.
  static auto* const indexes = new SharedIndexes;
  return *indexes;
}

bool is_large(const Tensor& tensor) { return tensor.byte_count() > tuning::kMostComparedBytes; }
std::size_t address_of(const Tensor& tensor) { return reinterpret_cast<std::uintptr_t>(tensor.bytes()); }

Tensor held_by(const Tensor& tensor, std::shared_ptr<const void> owner) {
  return Tensor::borrow(tensor.dtype(), tensor.shape(), tensor.bytes(), std::move(owner));
}

std::shared_ptr<SharedValue> shared_value_of(const Tensor& tensor) {
  if (!is_large(tensor)) return nullptr;
  const auto found = shared_indexes().by_address.find(address_of(tensor));
  return found.empty() ? nullptr : found.front();
}

// An equal tensor that is shared already, or else this one, which is shared from now on.
Tensor deduplicated(const Tensor& tensor) {
  if (!is_large(tensor) || !tensor.is_unique()) return tensor;
  SharedIndexes& indexes = shared_indexes();
  const std::size_t hash = Hash().add_type(tensor).add_elements(tensor).value();
  for (const auto& other : indexes.by_elements.find(hash)) {
    if (identical(other->tensor, tensor)) return held_by(other->tensor, other);
  }
  const auto value = std::make_shared<SharedValue>();
  value->tensor = tensor;
  indexes.by_address.add(address_of(tensor), value);
  indexes.by_elements.add(hash, value);
  return held_by(tensor, value);
}

// Constants never change, so large ones are told apart by their addresses.
bool is_same_constant(const Tensor& a, const Tensor& b) {
  return is_large(a) ? a.bytes() == b.bytes() && a.type() == b.type() : identical(a, b);
}

std::size_t hash_of_inputs(const Derivation& derivation) {
  Hash hash;
  hash.add(std::hash<const OpDef*>()(derivation.op));
  for (const Attribute& attribute : derivation.attributes) hash.add(std::hash<std::string>()(to_string(attribute)));
  for (const Tensor& input : derivation.inputs) {
    if (is_large(input)) {
      hash.add(address_of(input));
    } else {
      hash.add_elements(input);
    }
  }
  return hash.value();
}

std::vector<Tensor> results_of(const std::shared_ptr<Derivation>& derivation) {
  std::vector<Tensor> results = derivation->results;
  for (Tensor& result : results) result = held_by(result, derivation);
  return results;
}

// The result of a view whose elements follow each other in its input, such as some rows of a table; or no tensor.
Tensor part_of_input(const GraphData& graph, const NodeData& node, const Tensor& input) {
  if (!node.op->view) return {};
  const NodeView view(graph, node);
  const Sizes sizes = view.outputs()[0].shape.sizes();
  const std::optional<Layout> layout =
      view_of(view.context(), view.outputs()[0], {.strides = row_major_strides(input.shape())});
  if (!layout || !is_row_major(sizes, layout->strides)) return {};
  return input.reshaped({input.element_count()}).rows(layout->offset, layout->offset + product(sizes)).reshaped(sizes);
}

}  // namespace

std::vector<Tensor> shared_results(const GraphData& graph, const NodeData& node,
                                   const std::function<std::vector<Tensor>()>& compute) {
  const auto is_small = [&](Id output) { return nominal_bytes(graph.type(output)) <= tuning::kMostComparedBytes; };
  if (std::ranges::all_of(node.outputs(), is_small)) return compute();
  const auto compute_once = [&] {
    std::vector<Tensor> results = compute();
    std::ranges::transform(results, results.begin(), deduplicated);
    return results;
  };
  std::vector<Tensor> inputs;
  inputs.reserve(node.inputs.size());
  for (const Id input : node.inputs) inputs.push_back(graph.variables[input].facts.value);
  // A derivation or a view would keep a computed input alive, though no plan may need it.
  if (std::ranges::any_of(inputs, [](const Tensor& input) { return shared_value_of(input) != nullptr; }))
    return compute_once();
  if (const Tensor part = inputs.empty() ? Tensor() : part_of_input(graph, node, inputs[0]); part.defined())
    return {part};

  const auto derivation =
      std::make_shared<Derivation>(Derivation{.op = node.op,
                                              .attributes = node.attributes,
                                              .inputs = std::move(inputs),
                                              .instruction_set = kernels::current_instruction_set()});
  const std::size_t hash = hash_of_inputs(*derivation);
  for (const auto& other : shared_indexes().derivations.find(hash)) {
    if (other->op == node.op && other->attributes == node.attributes &&
        other->instruction_set == derivation->instruction_set && other->precision == derivation->precision &&
        std::ranges::equal(other->inputs, derivation->inputs, is_same_constant)) {
      return results_of(other);
    }
  }
  derivation->results = compute_once();
  shared_indexes().derivations.add(hash, derivation);
  return results_of(derivation);
}

Variable as_shared_constant(GraphData& graph, const Variable& result) {
  const Id node = graph.variables[result.id()].node;
  const std::array inputs{&std::as_const(graph).variables[graph.nodes[node].inputs.front()].facts};
  const auto pack = [&] {
    return std::vector{Interpreter({.threads = 1}).run_node(graph, node, inputs).front().value};
  };
  return add_constant(graph, shared_results(graph, graph.nodes[node], pack).front());
}

std::size_t claim_bytes(const Tensor& constant) {
  const std::shared_ptr<SharedValue> shared = shared_value_of(constant);
  const bool counts = shared ? !shared->is_claimed.exchange(true) : constant.is_unique();
  return counts ? constant.byte_count() : 0;
}

}  // namespace dodiff::compiler
