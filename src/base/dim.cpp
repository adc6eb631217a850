#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <mutex>
#include <numeric>
#include <optional>
#include <utility>

#include "base/dim_expression.hpp"
#include "base/message.hpp"
#include "base/size_symbols.hpp"
#include "dodiff/compiler.h"

namespace dodiff {

// The codes between kUnknown and kLeastInteger are places in the table of expressions. The odd ones are symbolic.
struct DimCodec {
  static constexpr std::int64_t kLeastInteger = Dim::kLeastInteger;
  static std::int64_t code(Dim dim) { return dim.code_; }
  static std::size_t index(Dim dim) { return static_cast<std::size_t>((dim.code_ - Dim::kUnknown) / 2 - 1); }
  static Dim at(std::size_t index, bool is_symbolic) {
    Dim dim;
    dim.code_ = Dim::kUnknown + 2 * static_cast<std::int64_t>(index + 1) + (is_symbolic ? 1 : 0);
    return dim;
  }
};

namespace {

using Terms = std::vector<DimTerm>;
using Kind = DimAtom::Kind;

// An expression that mentions more names than this becomes unknown, so that a deep graph's sizes stay cheap.
constexpr std::size_t kMostNames = 48;

struct Expression {
  Terms terms{};
  std::optional<DimAtom> atom{};
  std::string text{};
  std::size_t names = 1;
  SymbolSet symbols = 0;  // none if it has any other name
};

// Holds each expression once, so that sizes compare by their codes. An entry never moves or changes.
class Table {
 public:
  static Table& instance() {
    // Never destroyed: the host may use a graph from a static destructor, or on another thread while it exits.
    static auto* const table = new Table;
    return *table;
  }

  const Expression& operator[](Dim dim) {
    const std::scoped_lock lock(mutex_);
    return expressions_[DimCodec::index(dim)];
  }

  Dim intern(const std::string& key, Expression expression) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = known_.find(key); found != known_.end()) return found->second;
    const Dim dim = DimCodec::at(expressions_.size(), expression.symbols != 0);
    if (expression.atom) expression.terms = {{.coefficient = 1, .atoms = {dim}}};
    expressions_.push_back(std::move(expression));
    known_.emplace(key, dim);
    return dim;
  }

 private:
  std::mutex mutex_;
  std::deque<Expression> expressions_;
  std::map<std::string, Dim> known_;
};

const Expression& expression(Dim dim) { return Table::instance()[dim]; }

std::int64_t checked_add(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  if (DODIFF_ADD_OVERFLOWS(a, b, &sum) || sum < DimCodec::kLeastInteger) fail("the size {} + {} is too large", a, b);
  return sum;
}

std::int64_t checked_multiply(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  if (DODIFF_MULTIPLY_OVERFLOWS(a, b, &product) || product < DimCodec::kLeastInteger) {
    fail("the size {} * {} is too large", a, b);
  }
  return product;
}

std::int64_t floored(std::int64_t a, std::int64_t b) { return (a / b) - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); }

// By text, so that the form of an expression does not depend on which was interned first.
bool precedes(Dim a, Dim b) {
  if (a == b) return false;
  const int order = expression(a).text.compare(expression(b).text);
  return order != 0 ? order < 0 : DimCodec::code(a) < DimCodec::code(b);
}

// Graded lexicographic order, which multiplication preserves.
bool leads(const DimTerm& a, const DimTerm& b) {
  if (a.atoms.size() != b.atoms.size()) return a.atoms.size() > b.atoms.size();
  return std::ranges::lexicographical_compare(a.atoms, b.atoms, precedes);
}

Terms collect(Terms terms) {
  std::ranges::sort(terms, leads);
  Terms result;
  for (DimTerm& term : terms) {
    if (!result.empty() && result.back().atoms == term.atoms) {
      result.back().coefficient = checked_add(result.back().coefficient, term.coefficient);
    } else {
      result.push_back(std::move(term));
    }
  }
  std::erase_if(result, [](const DimTerm& term) { return term.coefficient == 0; });
  return result;
}

// sum + factor * terms, not yet collected.
Terms add_multiple(Terms sum, const DimTerm& factor, const Terms& terms) {
  for (const DimTerm& term : terms) {
    DimTerm product{.coefficient = checked_multiply(factor.coefficient, term.coefficient), .atoms = {}};
    std::ranges::merge(factor.atoms, term.atoms, std::back_inserter(product.atoms), precedes);
    sum.push_back(std::move(product));
  }
  return sum;
}

Terms difference(Dim a, Dim b) {
  return collect(add_multiple(terms_of(a), {.coefficient = -1, .atoms = {}}, terms_of(b)));
}

bool is_atom(Dim dim, Kind kind) {
  if (dim.is_static()) return false;
  const std::optional<DimAtom>& atom = expression(dim).atom;
  return atom && atom->kind == kind;
}

std::string bracketed(Dim dim) {
  const bool bare = dim.is_static() || is_atom(dim, Kind::name) || is_atom(dim, Kind::broadcast);
  return bare ? to_string(dim) : "(" + to_string(dim) + ")";
}

std::string text_of(const DimTerm& term) {
  if (term.atoms.empty()) return std::to_string(term.coefficient);
  if (term.coefficient == 1 && term.atoms.size() == 1) return to_string(term.atoms[0]);
  std::vector<std::string> factors;
  if (std::abs(term.coefficient) != 1) factors.push_back(std::to_string(term.coefficient));
  for (const Dim atom : term.atoms) factors.push_back(bracketed(atom));
  return (term.coefficient == -1 ? "-" : "") + join(factors, "*");
}

// Appends the sizes to a key, and returns how many names they mention.
std::size_t append_to_key(std::string& key, const Dims& dims) {
  std::size_t names = 0;
  for (const Dim dim : dims) {
    key += ' ';
    key += std::to_string(DimCodec::code(dim));
    if (!dim.is_static()) names += expression(dim).names;
  }
  return names;
}

// The symbols of an expression that is made of these parts.
SymbolSet symbols_of_all(const Dims& parts) {
  return std::ranges::all_of(parts, [](Dim part) { return is_plannable(part); }) ? symbols_in(parts) : 0;
}

// The passes work out the same few expressions again and again, so each thread remembers its latest results.
template <Dim (*kOperation)(Dim, Dim)>
Dim remembered(Dim a, Dim b) {
  struct Entry {
    std::int64_t a, b, result;  // both operands are never 0
  };
  thread_local std::array<Entry, 64> entries{};
  const auto hash = static_cast<std::uint64_t>(key_of(a)) * 31 + static_cast<std::uint64_t>(key_of(b));
  Entry& entry = entries[hash * 0x9e3779b97f4a7c15U >> 58U];
  if (entry.a != key_of(a) || entry.b != key_of(b)) entry = {key_of(a), key_of(b), key_of(kOperation(a, b))};
  return std::bit_cast<Dim>(entry.result);
}

// The assumptions that a question about these sizes concerns, if any.
SizeAssumptions* assumptions_about(Dim a, Dim b) {
  return is_plannable(a) && is_plannable(b) ? SizeAssumptions::current() : nullptr;
}

Dim polynomial(Terms uncollected) {
  Terms terms = collect(std::move(uncollected));
  if (terms.empty()) return 0;
  if (terms[0].atoms.empty()) return terms[0].coefficient;
  if (terms.size() == 1 && terms[0].coefficient == 1 && terms[0].atoms.size() == 1) return terms[0].atoms[0];
  std::string key;
  std::string text;
  std::size_t names = 0;
  Dims atoms;
  for (const DimTerm& term : terms) {
    atoms.insert(atoms.end(), term.atoms.begin(), term.atoms.end());
    key += '+';
    key += std::to_string(term.coefficient);
    names += append_to_key(key, term.atoms);
    if (names > kMostNames) return Dim::unknown();
    if (!text.empty() && term.coefficient > 0) text += '+';
    text += text_of(term);
  }
  return Table::instance().intern(
      key, {.terms = std::move(terms), .text = std::move(text), .names = names, .symbols = symbols_of_all(atoms)});
}

Dim compound(Kind kind, const Dims& operands) {
  std::string key = kind == Kind::quotient ? "/" : "|";
  // The atom counts too, which bounds how deeply atoms nest.
  const std::size_t names = append_to_key(key, operands) + 1;
  if (names > kMostNames) return Dim::unknown();
  std::vector<std::string> parts;
  for (const Dim operand : operands) parts.push_back(kind == Kind::quotient ? bracketed(operand) : to_string(operand));
  std::string text = kind == Kind::quotient ? join(parts, "/") : "broadcast(" + join(parts, ",") + ")";
  return Table::instance().intern(key, {.atom = DimAtom{.kind = kind, .operands = operands},
                                        .text = std::move(text),
                                        .names = names,
                                        .symbols = symbols_of_all(operands)});
}

Dim named(const std::string& name) {
  if (name.empty()) fail("the name of a size cannot be empty");
  if (name == "?") return Dim::unknown();
  return Table::instance().intern("'" + name, {.atom = DimAtom{.kind = Kind::name, .operands = {}}, .text = name});
}

// Takes the multiples of a positive divisor out of the quotient.
Dim divide_by_integer(Dim dividend, std::int64_t divisor) {
  Terms whole;
  Terms rest;
  std::int64_t constant = 0;
  std::int64_t common = divisor;
  for (const DimTerm& term : terms_of(dividend)) {
    if (term.atoms.empty()) {
      whole.push_back({.coefficient = floored(term.coefficient, divisor), .atoms = {}});
      constant = (term.coefficient % divisor) + (term.coefficient % divisor < 0 ? divisor : 0);
    } else if (term.coefficient % divisor == 0) {
      whole.push_back({.coefficient = term.coefficient / divisor, .atoms = term.atoms});
    } else {
      rest.push_back(term);
      common = std::gcd(common, term.coefficient);
    }
  }
  if (rest.empty()) return polynomial(whole);
  for (DimTerm& term : rest) term.coefficient /= common;
  const Dim inner = polynomial(rest);
  constant /= common;
  divisor /= common;
  if (is_atom(inner, Kind::quotient)) {
    // (a/b + c)/d is (a + b c)/(b d), which keeps the sizes of a stack of strided layers flat.
    const Dims operands = atom_of(inner).operands;
    if (operands[1].is_static()) {
      return polynomial(whole) + floor_divide(operands[0] + operands[1] * constant, operands[1] * divisor);
    }
  }
  return polynomial(whole) + compound(Kind::quotient, {inner + constant, divisor});
}

// Long division, if it leaves no remainder.
std::optional<Dim> divide_exactly(Terms rest, const Terms& divisor) {
  const DimTerm& lead = divisor.front();
  Terms quotient;
  while (!rest.empty()) {
    const DimTerm& first = rest.front();
    if (quotient.size() > kMostNames || first.coefficient % lead.coefficient != 0 ||
        !std::ranges::includes(first.atoms, lead.atoms, precedes)) {
      return std::nullopt;
    }
    DimTerm factor{.coefficient = first.coefficient / lead.coefficient, .atoms = {}};
    std::ranges::set_difference(first.atoms, lead.atoms, std::back_inserter(factor.atoms), precedes);
    quotient.push_back(factor);
    factor.coefficient = -factor.coefficient;
    rest = collect(add_multiple(std::move(rest), factor, divisor));
  }
  return polynomial(quotient);
}

Dim expanded_sum(Dim a, Dim b) {
  return polynomial(add_multiple(terms_of(a), {.coefficient = 1, .atoms = {}}, terms_of(b)));
}

Dim expanded_difference(Dim a, Dim b) { return polynomial(difference(a, b)); }

Dim expanded_product(Dim a, Dim b) {
  const Terms terms = terms_of(b);
  Terms product;
  for (const DimTerm& factor : terms_of(a)) product = add_multiple(std::move(product), factor, terms);
  return polynomial(std::move(product));
}

Dim expanded_quotient(Dim a, Dim b) {
  if (b.is_static()) return b.size() > 0 ? divide_by_integer(a, b.size()) : divide_by_integer(0 - a, -b.size());
  const std::optional<Dim> exact = divide_exactly(terms_of(a), terms_of(b));
  return exact ? *exact : compound(Kind::quotient, {a, b});
}

// The difference is never zero if its constant is not a multiple of what divides all its other terms.
bool never_meet(Dim a, Dim b) {
  std::int64_t common = 0;
  std::int64_t constant = 0;
  for (const DimTerm& term : difference(a, b)) {
    if (term.atoms.empty()) {
      constant = term.coefficient;
    } else {
      common = std::gcd(common, term.coefficient);
    }
  }
  return common == 0 ? constant != 0 : constant % common != 0;
}

}  // namespace

std::vector<DimTerm> terms_of(Dim dim) {
  if (dim.is_unknown()) throw NotYetKnown("a size is not known until the graph runs");
  if (!dim.is_static()) return expression(dim).terms;
  return dim == 0 ? Terms{} : Terms{{.coefficient = dim.size(), .atoms = {}}};
}

bool is_name(Dim dim) { return !dim.is_unknown() && is_atom(dim, Kind::name); }

DimAtom atom_of(Dim atom) {
  if (!atom.is_static() && !atom.is_unknown()) {
    if (const std::optional<DimAtom>& found = expression(atom).atom) return *found;
  }
  fail("the size {} is not an atom", atom);
}

Dim size_symbol(std::size_t index) {
  static const auto* const symbols = [] {
    auto* const all = new Dims;
    for (std::size_t i = 0; i < kMostSymbols; ++i) {
      const std::string text = "$" + std::to_string(i);
      all->push_back(Table::instance().intern(
          text, {.atom = DimAtom{.kind = Kind::name, .operands = {}}, .text = text, .symbols = SymbolSet{1} << i}));
    }
    return all;
  }();
  if (index >= kMostSymbols) throw NotYetKnown(message("a plan has at most {} named sizes", kMostSymbols));
  return (*symbols)[index];
}

bool is_symbolic(Dim dim) { return !dim.is_static() && DimCodec::code(dim) % 2 != 0; }

SymbolSet symbols_in(Dim dim) { return is_symbolic(dim) ? expression(dim).symbols : 0; }

Dim::Dim(const char* name) : Dim(std::string(name == nullptr ? "" : name)) {}

Dim::Dim(const std::string& name) : code_(named(name).code_) {}

std::int64_t Dim::size() const {
  if (!is_static()) throw NotYetKnown(message("the size {} is not known until the graph runs", *this));
  return code_;
}

Dim operator+(Dim a, Dim b) {
  if (a.is_static() && b.is_static()) return checked_add(a.size(), b.size());
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  if (a == 0 || b == 0) return a == 0 ? b : a;
  return remembered<expanded_sum>(a, b);
}

Dim operator-(Dim a, Dim b) {
  if (a.is_static() && b.is_static()) return checked_add(a.size(), -b.size());
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  return b == 0 ? a : remembered<expanded_difference>(a, b);
}

Dim operator*(Dim a, Dim b) {
  if (a.is_static() && b.is_static()) return checked_multiply(a.size(), b.size());
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  if (a == 1 || b == 1) return a == 1 ? b : a;
  return remembered<expanded_product>(a, b);
}

Dim floor_divide(Dim a, Dim b) {
  if (b == 0) fail("the size {} cannot be divided by 0", a);
  if (a.is_static() && b.is_static()) return floored(a.size(), b.size());
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  return b == 1 ? a : remembered<expanded_quotient>(a, b);
}

Dim broadcast(Dim a, Dim b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (a.is_static() && b.is_static()) fail("cannot broadcast sizes {} and {}", a, b);
  if (SizeAssumptions* const assumptions = assumptions_about(a, b)) {
    assumptions->assume_equal(a, b);
    return b.is_static() ? b : a;
  }
  if (a.is_static() || b.is_static()) return a.is_static() ? a : b;
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  Dims operands;
  for (const Dim side : {a, b}) {
    std::ranges::copy(is_atom(side, Kind::broadcast) ? atom_of(side).operands : Dims{side},
                      std::back_inserter(operands));
  }
  std::ranges::sort(operands, precedes);
  operands.erase(std::ranges::unique(operands).begin(), operands.end());
  return compound(Kind::broadcast, operands);
}

bool provably_different(Dim a, Dim b) {
  if (a == b || a.is_unknown() || b.is_unknown()) return false;
  if (a.is_static() && b.is_static()) return true;
  SizeAssumptions* const assumptions = assumptions_about(a, b);
  if (assumptions == nullptr) return never_meet(a, b);
  if (b.is_static()) std::swap(a, b);
  if (a.is_static() && a.size() < kLeastSymbolicSize) return assume_at_least(b, kLeastSymbolicSize);
  if (never_meet(a, b)) return true;
  assumptions->note_possibly_equal(a, b);
  return false;
}

std::string to_string(Dim dim) {
  if (dim.is_static()) return std::to_string(dim.size());
  return dim.is_unknown() ? "?" : expression(dim).text;
}

}  // namespace dodiff
