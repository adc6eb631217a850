#pragma once

#include <unordered_map>
#include <vector>

#include "compiler/schedule/step_kernels.hpp"
#include "compiler/sizes/signatures.hpp"

namespace dodiff::compiler {

// Finds the views and the steps that are alike for all sizes, as those of a network's layers are, and the symbols that
// each depends on.
class Likeness {
 public:
  struct Kind {
    Signatures::Number number;
    SymbolSet symbols;
  };

  // It reads the function while its sizes are still symbolic.
  explicit Likeness(const SubgraphData& function);

  // The shape that a variable had then.
  const Shape& symbolic_shape(const VariableData* variable) const { return variables_.at(variable).shape; }
  // Returns, for each of the work's derivations, the first that is like it. It must be called before kind_of.
  Ids add_derivations(const Work& work);
  Kind kind_of(const Work& work, const Recipe& recipe, bool is_undoable);

 private:
  struct Variable {
    Kind kind;
    Shape shape;
  };
  // The parts of a new kind.
  struct Parts {
    Sizes numbers{};
    SymbolSet symbols = 0;

    void add(std::size_t number) { numbers.push_back(static_cast<std::int64_t>(number)); }
    void add(const Kind& kind) {
      numbers.push_back(kind.number);
      symbols |= kind.symbols;
    }
  };

  Kind add_variable(const VariableData& variable);
  void add_task(const Work& work, const Task& task, Parts& parts) const;
  Kind finish(const Parts& parts) { return {signatures_.of(parts.numbers), parts.symbols}; }

  Signatures signatures_;
  std::unordered_map<const VariableData*, Variable> variables_;
  std::unordered_map<const NodeData*, Kind> nodes_;
  std::vector<Kind> derivations_;
};

}  // namespace dodiff::compiler
