#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "transforms/idioms/idiom.hpp"

namespace dodiff::idioms {

// A variable, seen as the expression that computes it.
class Term {
 public:
  // An op between a half type and a plain number computes in float32, between casts. It is seen without them.
  Term(const GraphData& graph, Id id);

  Id id() const { return id_; }
  const TensorType& type() const { return graph_->type(id_); }
  const Shape& shape() const { return type().shape; }
  bool operator==(const Term&) const = default;

  // Whether that op computes it, with literal attributes. The members below may then be used.
  bool is(const BuiltinOp& op) const { return node_ != nullptr && node_->is(op) && !node_->has_variable_attributes(); }
  Term operator[](std::size_t operand) const;
  template <class T>
  const T& attribute(std::string_view name) const {
    return node_->context().attribute<T>(name);
  }
  // An attribute's integers, unless they hold names.
  std::optional<Sizes> integers(std::string_view name) const {
    const Attribute& given = node_->context().attribute(name);
    return given.kind() == AttributeKind::integers ? std::optional(given.as<Sizes>()) : std::nullopt;
  }
  std::size_t operand_count() const { return node_->operand_count; }
  std::size_t output_count() const { return node_->output_count; }
  std::size_t output_index() const { return id_ - node_->first_output; }
  // The two operands, one way round and then the other.
  std::array<std::array<Term, 2>, 2> either_order() const {
    return {{{(*this)[0], (*this)[1]}, {(*this)[1], (*this)[0]}}};
  }

  // An importer leaves an identity for a cast that changes nothing, and for a dropout that is switched off.
  Term without_identity() const { return is(builtin::identity) ? (*this)[0] : *this; }

  // The value of a constant with one element.
  std::optional<double> number() const {
    const Tensor& value = graph_->variables[id_].facts.value;
    return value.defined() && value.element_count() == 1 ? std::optional(value.item<double>()) : std::nullopt;
  }

 private:
  const GraphData* graph_;
  Id id_;
  const NodeData* node_;
  bool hides_casts_ = false;
};

// The axes, counted from the end and in rising order, if `term` is that reduction of `of` and keeps its dims.
std::optional<Sizes> reduced_axes(const Term& term, const BuiltinOp& op, const Term& of);

struct Softmax {
  Term logits;
  std::int64_t axis;  // counted from the end
};
std::optional<Softmax> spelled_softmax(const Term& term);

std::optional<Idiom> match_gelu(const Term& term);
std::optional<Idiom> match_layer_norm(const Term& term);
std::optional<Idiom> match_rms_norm(const Term& term);
std::optional<Idiom> match_rotary_embedding(const Term& term);
std::optional<Idiom> match_silu(const Term& term);
std::optional<Idiom> match_softmax(const Term& term);
std::optional<Idiom> match_attention(const Term& term);

}  // namespace dodiff::idioms
