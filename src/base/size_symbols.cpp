#include "base/size_symbols.hpp"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <utility>

#include "base/dim_expression.hpp"

namespace dodiff {
namespace {

thread_local SizeAssumptions* current_assumptions = nullptr;

Dim substituted_atom(Dim atom, std::span<const Dim> values) {
  const DimAtom parts = atom_of(atom);
  if (parts.kind == DimAtom::Kind::name) {
    const auto index = static_cast<std::size_t>(std::countr_zero(symbols_in(atom)));
    return index < values.size() ? values[index] : atom;
  }
  Dim result = substituted(parts.operands.front(), values);
  for (const Dim operand : std::span(parts.operands).subspan(1)) {
    const Dim value = substituted(operand, values);
    result = parts.kind == DimAtom::Kind::quotient ? floor_divide(result, value) : broadcast(result, value);
  }
  return result;
}

bool divides(Dim divisor, Dim dim) { return provably_equal(floor_divide(dim, divisor) * divisor, dim); }

}  // namespace

bool is_plannable(const Shape& shape) {
  return shape.has_rank() && std::ranges::all_of(shape.dims(), [](Dim dim) { return is_plannable(dim); });
}

SymbolSet symbols_in(const Dims& dims) {
  SymbolSet symbols = 0;
  for (const Dim dim : dims) symbols |= dim.is_static() ? 0 : symbols_in(dim);
  return symbols;
}

SymbolSet symbols_in(const Shape& shape) { return shape.has_rank() ? symbols_in(shape.dims()) : 0; }

std::optional<std::size_t> symbol_index(Dim dim) {
  const SymbolSet symbols = symbols_in(dim);
  const auto index = static_cast<std::size_t>(std::countr_zero(symbols));
  return symbols != 0 && dim == size_symbol(index) ? std::optional(index) : std::nullopt;
}

Dim substituted(Dim dim, std::span<const Dim> values) {
  if (!is_symbolic(dim)) return dim;
  Dim total = 0;
  for (const DimTerm& term : terms_of(dim)) {
    Dim value = term.coefficient;
    for (const Dim atom : term.atoms) value = value * substituted_atom(atom, values);
    total = total + value;
  }
  return total;
}

Dim common_divisor(Dim a, Dim b) {
  if (a.is_static() && b.is_static()) return std::gcd(a.size(), b.size());
  if (a == b || a == 0 || b == 0) return a == 0 ? b : a;
  if (divides(a, b)) return a;
  if (divides(b, a)) return b;
  DimTerm common = terms_of(a).front();
  for (const Dim dim : {a, b}) {
    for (DimTerm& term : terms_of(dim)) {
      common.coefficient = std::gcd(common.coefficient, term.coefficient);
      Dims shared;
      for (const Dim atom : common.atoms) {
        const auto found = std::ranges::find(term.atoms, atom);
        if (found == term.atoms.end()) continue;
        shared.push_back(atom);
        term.atoms.erase(found);
      }
      common.atoms = std::move(shared);
    }
  }
  return Shape(common.atoms).element_count() * common.coefficient;
}

std::optional<int> eventual_sign(Dim dim) {
  const std::vector<DimTerm> terms = terms_of(dim);
  if (terms.empty()) return 0;
  const bool is_positive = terms.front().coefficient > 0;
  const auto disagrees = [&](const DimTerm& term) {
    return term.atoms.size() == terms.front().atoms.size() && (term.coefficient > 0) != is_positive;
  };
  if (std::ranges::any_of(terms, disagrees)) return std::nullopt;
  return is_positive ? 1 : -1;
}

SizeAssumptions::SizeAssumptions() : outer_(std::exchange(current_assumptions, this)) {}

SizeAssumptions::~SizeAssumptions() { current_assumptions = outer_; }

SizeAssumptions* SizeAssumptions::current() { return current_assumptions; }

bool assume_at_least(Dim dim, std::int64_t least) {
  if (!is_symbolic(dim) || current_assumptions == nullptr) return false;
  current_assumptions->assume_at_least(dim, least);
  return true;
}

bool can_check(bool is_known) {
  if (!is_known && current_assumptions != nullptr) current_assumptions->note_skipped_check();
  return is_known;
}

}  // namespace dodiff
