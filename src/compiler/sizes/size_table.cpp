#include "compiler/sizes/size_table.hpp"

#include <algorithm>

#include "base/dim_expression.hpp"
#include "base/message.hpp"
#include "dodiff/compiler.h"

namespace dodiff::compiler {

SizeTable::Index SizeTable::append(const Instruction& instruction) {
  const auto [place, is_new] = by_instruction_.emplace(instruction, static_cast<Index>(instructions_.size()));
  if (is_new) {
    instructions_.push_back(instruction);
    values_.push_back(0);
  }
  return place->second;
}

SizeTable::Index SizeTable::add_atom(Dim atom) {
  if (const std::optional<std::size_t> index = symbol_index(atom)) {
    return append({.kind = Instruction::Kind::symbol, .a = static_cast<std::int64_t>(*index)});
  }
  const DimAtom parts = atom_of(atom);
  if (parts.kind != DimAtom::Kind::quotient) throw NotYetKnown(message("a plan cannot work out the size {}", atom));
  return append({.kind = Instruction::Kind::quotient, .a = add(parts.operands[0]), .b = add(parts.operands[1])});
}

SizeTable::Index SizeTable::add(Dim dim) {
  using enum Instruction::Kind;
  if (dim.is_static()) return append({.kind = number, .a = dim.size()});
  if (const auto found = by_size_.find(key_of(dim)); found != by_size_.end()) return found->second;
  std::optional<Index> total;
  for (const DimTerm& term : terms_of(dim)) {
    std::optional<Index> value;
    if (term.coefficient != 1 || term.atoms.empty()) value = add(term.coefficient);
    for (const Dim atom : term.atoms) {
      const Index factor = add_atom(atom);
      value = value ? append({.kind = product, .a = *value, .b = factor}) : factor;
    }
    total = total ? append({.kind = sum, .a = *total, .b = *value}) : *value;
  }
  by_size_.emplace(key_of(dim), *total);
  sizes_.emplace_back(dim, *total);
  return *total;
}

SizeTable::Index SizeTable::add_product(const Dims& factors) {
  Dim coefficient = 1;
  std::vector<Index> others;
  for (const Dim factor : factors) {
    if (factor.is_static()) {
      coefficient = coefficient * factor;
    } else {
      others.push_back(add(factor));
    }
  }
  std::ranges::sort(others);
  Index result = add(coefficient);
  for (const Index factor : others) result = append({.kind = Instruction::Kind::product, .a = result, .b = factor});
  return result;
}

void SizeTable::track(Dims& dims) {
  for (Dim& dim : dims) {
    if (!is_symbolic(dim)) continue;
    dims_.emplace_back(&dim, add(dim));
    dim = kLeastSymbolicSize;
  }
}

// Shapes and attributes have no setters. Writing them where they lie is what keeps binding from allocating.
void SizeTable::track(Facts& facts) {
  if (facts.type.shape.has_rank()) track(const_cast<Dims&>(facts.type.shape.dims()));
  if (facts.contents) track(*facts.contents);
}

void SizeTable::track(const OpDef& op, std::span<Attribute> attributes) {
  for (std::size_t i = 0; i < attributes.size(); ++i) {
    Attribute& attribute = attributes[i];
    if (attribute.kind() != AttributeKind::dims) continue;
    const Dims dims = attribute.as<Dims>();
    const bool is_single = op.attributes[i].kind == AttributeKind::integer;
    if (is_single && dims.size() != 1) fail("attribute \"{}\" must be one integer", op.attributes[i].name);
    attribute = is_single ? Attribute(0) : Attribute(Sizes(dims.size()));
    auto* number = const_cast<std::int64_t*>(is_single ? &attribute.as<std::int64_t>() : attribute.as<Sizes>().data());
    for (const Dim dim : dims) {
      if (dim.is_static()) {
        *number++ = dim.size();
      } else {
        track(*number++, add(dim));
      }
    }
  }
}

bool SizeTable::evaluate(std::span<const std::int64_t> symbols) {
  constexpr std::int64_t kLargest = std::int64_t{1} << 61;
  for (std::size_t i = 0; i < instructions_.size(); ++i) {
    const auto [kind, a, b] = instructions_[i];
    std::int64_t& value = values_[i];
    switch (kind) {
      case Instruction::Kind::number: value = a; continue;
      case Instruction::Kind::symbol: value = symbols[a]; break;
      case Instruction::Kind::sum:
        if (DODIFF_ADD_OVERFLOWS(values_[a], values_[b], &value)) return false;
        break;
      case Instruction::Kind::product:
        if (DODIFF_MULTIPLY_OVERFLOWS(values_[a], values_[b], &value)) return false;
        break;
      case Instruction::Kind::quotient:
        if (values_[b] <= 0) return false;
        value = (values_[a] / values_[b]) - (values_[a] % values_[b] < 0 ? 1 : 0);
        break;
    }
    if (value > kLargest || value < -kLargest) return false;
  }
  for (const auto& [dim, index] : dims_) *dim = values_[index];
  for (const auto& [number, index] : numbers_) *number = values_[index];
  return true;
}

Dim SizeTable::size_with_value(std::int64_t value) const {
  const auto found = std::ranges::find(sizes_, value, [&](const auto& size) { return values_[size.second]; });
  return found != sizes_.end() ? found->first : Dim(value);
}

}  // namespace dodiff::compiler
