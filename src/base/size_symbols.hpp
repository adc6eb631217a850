#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "dodiff/shape.hpp"

// Symbols are the names that the compiler gives to the sizes of a function's inputs, so that it can plan once for many
// shapes. No user can write one. A symbol stands for a size of at least 2: smaller ones are planned as numbers.
namespace dodiff {

inline constexpr std::int64_t kLeastSymbolicSize = 2;

// One bit for each symbol.
using SymbolSet = std::uint64_t;
inline constexpr std::size_t kMostSymbols = 64;

// dim.cpp defines these three.
Dim size_symbol(std::size_t index);
// Whether the size is an expression of symbols, and of no other name.
bool is_symbolic(Dim dim);
// None unless it is symbolic.
SymbolSet symbols_in(Dim dim);

// Whether a plan can work the size out: it is static or symbolic.
inline bool is_plannable(Dim dim) { return dim.is_static() || is_symbolic(dim); }
bool is_plannable(const Shape& shape);
SymbolSet symbols_in(const Dims& dims);
SymbolSet symbols_in(const Shape& shape);
// The index of the symbol that the size is, if it is just one.
std::optional<std::size_t> symbol_index(Dim dim);
// A number that differs for different expressions.
inline std::int64_t key_of(Dim dim) { return std::bit_cast<std::int64_t>(dim); }

// The size with each symbol replaced by its entry of `values`, if it has one.
Dim substituted(Dim dim, std::span<const Dim> values);
// An expression that divides both. For numbers it is the greatest.
Dim common_divisor(Dim a, Dim b);
// The sign that a plannable size has when its symbols are large, or nothing if its terms of highest degree disagree.
std::optional<int> eventual_sign(Dim dim);

// While it lives, the rules that its thread runs may assume things of symbolic sizes. It is told each assumption, and a
// plan is used only for sizes that meet them all.
class SizeAssumptions {
 public:
  SizeAssumptions();
  SizeAssumptions(const SizeAssumptions&) = delete;
  SizeAssumptions& operator=(const SizeAssumptions&) = delete;

  // The calling thread's, or null.
  static SizeAssumptions* current();

  virtual void assume_equal(Dim a, Dim b) = 0;
  virtual void assume_at_least(Dim dim, std::int64_t least) = 0;
  // A rule has asked whether the sizes differ, and was told that they need not.
  virtual void note_possibly_equal(Dim a, Dim b) = 0;
  // A rule has left out a check that it makes on numbers.
  virtual void note_skipped_check() = 0;

 protected:
  ~SizeAssumptions();

 private:
  SizeAssumptions* outer_;
};

// Assumes that a symbolic size is at least `least`. Returns false, and assumes nothing, for any other size.
bool assume_at_least(Dim dim, std::int64_t least);
// Returns `is_known`. A decomposition asks this before a check that needs a number, so that a plan can make it later.
bool can_check(bool is_known);

}  // namespace dodiff
