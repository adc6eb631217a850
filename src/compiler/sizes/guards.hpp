#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "compiler/sizes/size_table.hpp"

namespace dodiff::compiler {

// What the passes have taken for granted about symbolic sizes.
struct Assumptions {
  // A shape rule that may refuse some sizes, or give other results for them.
  struct Rule {
    const OpDef* op;
    std::vector<Attribute> attributes;
    std::vector<Facts> inputs;
    std::vector<Facts> results;
  };

  std::vector<std::pair<Dim, Dim>> equal{};
  std::vector<std::pair<Dim, std::int64_t>> at_least{};
  // Shapes that must not be too large.
  std::vector<Dims> shapes{};
  std::vector<Rule> rules{};
};

// Tests assumptions on concrete sizes.
class Guards {
 public:
  explicit Guards(Assumptions assumptions);

  bool hold(std::span<const std::int64_t> symbols);

 private:
  struct Range {
    SizeTable::Index size;
    std::int64_t least;
    std::int64_t most;
  };

  bool holds(const Assumptions::Rule& rule);

  SizeTable table_;
  std::vector<Range> ranges_;
  std::vector<Assumptions::Rule> rules_;
  std::vector<const Facts*> inputs_;
};

}  // namespace dodiff::compiler
