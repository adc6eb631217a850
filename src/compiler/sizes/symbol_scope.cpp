#include "compiler/sizes/symbol_scope.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "graph/inference.hpp"
#include "graph/registry.hpp"

namespace dodiff::compiler {
namespace {

thread_local SymbolScope* current_scope = nullptr;

// Whether the op's shape rule only compares sizes and does arithmetic on them, so that the recorded assumptions cover
// it. Such a rule need not run again for each call's sizes. An op that is missing here only costs that time.
bool is_exact_on_symbols(const OpDef& op) {
  using namespace builtin;
  constexpr std::array kExact{&after,    &arange,  &broadcast_to,  &concatenate, &expand_dims, &full,      &gather,
                              &identity, &matmul,  &mean,          &reshape,     &scatter_add, &shape_of,  &slice,
                              &slice_bp, &squeeze, &stop_gradient, &sum,         &sum_to,      &transpose, &integers};
  return op.loop || std::ranges::any_of(kExact, [&](const BuiltinOp* exact) { return &exact->record() == &op; });
}

bool is_open(const Attribute& attribute) {
  return attribute.kind() == AttributeKind::variable ||
         (attribute.kind() == AttributeKind::dims && !is_plannable(Shape(attribute.as<Dims>())));
}

}  // namespace

SymbolScope::SymbolScope(const Sizes& typical) : outer_(current_scope), typical_(typical.begin(), typical.end()) {
  current_scope = this;
}

SymbolScope::~SymbolScope() { current_scope = outer_; }

SymbolScope& SymbolScope::current() {
  if (current_scope == nullptr) throw NotYetKnown("a size is not known until the graph runs");
  return *current_scope;
}

void SymbolScope::set_typical(const Sizes& typical) {
  typical_.assign(typical.begin(), typical.end());
  typical_values_.clear();
}

std::int64_t SymbolScope::typical(Dim dim) {
  if (const auto found = typical_values_.find(key_of(dim)); found != typical_values_.end()) return found->second;
  return typical_values_.emplace(key_of(dim), substituted(dim, typical_).size()).first->second;
}

// What is assumed of a subgraph's own symbol is recorded when the subgraph is planned.
bool SymbolScope::are_own(SymbolSet symbols) const {
  return symbols != 0 && static_cast<std::size_t>(std::bit_width(symbols)) <= typical_.size();
}

void SymbolScope::assume_equal(Dim a, Dim b) {
  if (a != b && are_own(symbols_in(Dims{a, b})) && equal_.emplace(key_of(a), key_of(b)).second)
    assumptions_.equal.emplace_back(a, b);
}

void SymbolScope::assume_at_least(Dim dim, std::int64_t least) {
  if (at_least_.emplace(key_of(dim), least).second && are_own(symbols_in(dim)))
    assumptions_.at_least.emplace_back(dim, least);
}

// A shape rule continues as if the sizes were equal, so that is assumed. Any other caller handles both cases.
void SymbolScope::note_possibly_equal(Dim a, Dim b) {
  if (!open_.empty()) assume_equal(a, b);
}

void SymbolScope::note_skipped_check() {
  if (!open_.empty()) open_.back().has_skipped_checks = true;
}

std::vector<Facts> SymbolScope::observe(const InferContext& op, Infer infer) {
  if (!open_.empty()) open_.back().has_inner_rules = true;
  open_.emplace_back();
  std::vector<Facts> results;
  try {
    results = infer(op);
  } catch (...) {
    open_.pop_back();
    throw;
  }
  const OpenRule rule = open_.back();
  open_.pop_back();
  record(op, results, rule);
  return results;
}

void SymbolScope::record_shape(const Shape& shape) {
  if (!is_plannable(shape) || !are_own(symbols_in(shape))) return;
  const Signatures::Number next = signatures_.count();
  Sizes key{-1};
  std::ranges::transform(shape.dims(), std::back_inserter(key), key_of);
  if (signatures_.of(key) != next) return;
  for (const Dim dim : shape.dims()) dodiff::assume_at_least(dim, kLeastSymbolicSize);
  assumptions_.shapes.push_back(shape.dims());
}

void SymbolScope::record(const InferContext& op, const std::vector<Facts>& results, const OpenRule& rule) {
  for (const Facts& result : results) record_shape(result.type.shape);
  const OpDef& record = op.op();
  const bool is_ours = is_builtin(record);
  if (is_ours ? is_exact_on_symbols(record) : !is_user_op(record)) return;

  Assumptions::Rule check{.op = &record, .attributes = {}, .inputs = {}, .results = {}};
  SymbolSet symbols = 0;
  bool has_subgraph = false;
  for (const AttributeDef& declared : record.attributes) {
    const Attribute& attribute = check.attributes.emplace_back(op.attribute(declared.name));
    if (attribute.kind() == AttributeKind::dims) symbols |= symbols_in(attribute.as<Dims>());
    has_subgraph = has_subgraph || attribute.kind() == AttributeKind::subgraph;
  }
  for (std::size_t i = 0; i < op.input_count(); ++i) {
    // The node is inferred again once more is known.
    if (!is_plannable(op.shape(i))) return;
    symbols |= symbols_in(op.facts(i));
  }
  if (!are_own(symbols) || std::ranges::any_of(check.attributes, is_open)) return;
  if (has_subgraph) {
    if (!is_ours) throw Error("the shape rule of a custom op with a subgraph needs numbers");
    for (const Attribute& count : check.attributes) {
      if (count.kind() != AttributeKind::dims) continue;
      for (const Dim dim : count.as<Dims>()) dodiff::assume_at_least(dim, kLeastSymbolicSize);
    }
    return;
  }
  // An op that is inferred through its decomposition is covered by the rules of that.
  const auto is_told = [](const Facts& result) { return result.type.shape.has_rank(); };
  if (is_ours && rule.has_inner_rules && !rule.has_skipped_checks && std::ranges::all_of(results, is_told)) return;

  Sizes key{-2, signatures_.of(record, check.attributes)};
  for (std::size_t i = 0; i < op.input_count(); ++i) key.push_back(signatures_.of(op.facts(i), !is_ours));
  if (const Signatures::Number next = signatures_.count(); signatures_.of(key) != next) return;
  for (std::size_t i = 0; i < op.input_count(); ++i) {
    Facts& input = check.inputs.emplace_back(op.facts(i));
    if (is_ours && input.value.defined() && input.value.element_count() > kMaxContents) input.value = {};
  }
  check.results = results;
  assumptions_.rules.push_back(std::move(check));
}

std::int64_t typical_count(const Shape& shape) {
  Sizes sizes(shape.dims().size());
  std::ranges::transform(shape.dims(), sizes.begin(), typical);
  return product(sizes);
}

std::uint64_t typical_bytes(const TensorType& type) {
  return static_cast<std::uint64_t>(typical_count(type.shape)) * size_of(type.dtype);
}

}  // namespace dodiff::compiler
