#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/size_symbols.hpp"
#include "dodiff/op.hpp"

namespace dodiff::compiler {

// Plannable sizes, each held once, in a form that takes a few nanoseconds to evaluate. It also writes their values into
// the types and the attributes that it tracks.
class SizeTable {
 public:
  using Index = std::uint32_t;

  SizeTable() = default;
  SizeTable(const SizeTable&) = delete;
  SizeTable& operator=(const SizeTable&) = delete;

  Index add(Dim dim);
  Index add_product(const Dims& factors);

  // Each replaces symbolic sizes by numbers, which evaluate() keeps up to date. The argument must not move afterwards.
  void track(Facts& facts);
  void track(const OpDef& op, std::span<Attribute> attributes);
  void track(std::int64_t& number, Index index) { numbers_.emplace_back(&number, index); }

  // False if some size overflows or divides by zero.
  bool evaluate(std::span<const std::int64_t> symbols);
  std::int64_t operator[](Index index) const { return values_[index]; }
  // The first symbolic size whose value is now this, or else the number itself.
  Dim size_with_value(std::int64_t value) const;

 private:
  struct Instruction {
    enum class Kind : std::uint8_t { number, symbol, sum, product, quotient } kind;
    std::int64_t a = 0;  // a number, a symbol's index, or an earlier instruction
    std::int64_t b = 0;
    auto operator<=>(const Instruction&) const = default;
  };

  Index append(const Instruction& instruction);
  Index add_atom(Dim atom);
  void track(Dims& dims);

  std::vector<Instruction> instructions_;
  Sizes values_;
  std::map<Instruction, Index> by_instruction_;
  std::unordered_map<std::int64_t, Index> by_size_;
  std::vector<std::pair<Dim, Index>> sizes_;  // the symbolic ones, in order
  std::vector<std::pair<Dim*, Index>> dims_;
  std::vector<std::pair<std::int64_t*, Index>> numbers_;
};

}  // namespace dodiff::compiler
