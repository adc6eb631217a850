#pragma once

#include <functional>
#include <string>

#include "dodiff/eval.hpp"
#include "dodiff/op.hpp"
#include "ops/table/op_table.hpp"

// What the checks of the op table share.
namespace dodiff::testing {

struct Row : OpCase {
  std::string family;
  std::string description;
};

// Calls `check` on each row that DODIFF_OP selects. A failure names the row, and an exception is a failure.
void for_each_row(const std::function<void(const Row& row)>& check);

// The tensors, with those of type `from` converted to `to`.
Tensors converted(Tensors tensors, DType from, DType to);
// Whether `dtype` has the range for the row's inputs.
bool fits(const Row& row, DType dtype);
// Larger rows are there for the kernels' sake, and tell nothing more about rules.
bool is_small(const Row& row);
// Whether it is floating, with less precision than float64.
bool is_narrow(const Variable& variable);
// The highest order of derivative that can be checked.
int order_of(const Row& row);
// Adds the row's node.
Variables apply_row(const Row& row, const Graph& graph, const Variables& arguments);
// Every attribute of the row's node, in the order in which its op declares them.
std::vector<Attribute> declared_attributes(const Row& row);

class Trial;

struct TrialOptions {
  // The type that float64 inputs take.
  DType dtype = float64;
  // Makes an argument. By default it is a placeholder of the value's shape.
  std::function<Variable(Trial& trial, const Tensor& value)> argument{};
  // Adds the nodes. By default, apply_row.
  std::function<Variables(Trial& trial, const Variables& arguments)> apply{};
};

// A row as a graph, with a value for each placeholder.
class Trial {
 public:
  explicit Trial(const Row& row, const TrialOptions& options = {});

  Variable feed(const Tensor& value, const Shape& shape);
  Variable feed(const Tensor& value) { return feed(value, value.shape()); }

  // One order of differentiation: the gradients at the floating placeholders, under seeded cotangents.
  struct Derivatives {
    Variables ys;
    Variables cotangents;
    Variables xs;
    Variables gradients;
  };
  // Differentiates the latest outputs, and appends the gradients to them.
  Derivatives differentiate();
  // Differentiates up to `order` times, as far as the row allows.
  Trial& with_gradients(int order = 1);

  Feeds feeds() const;
  const Tensor& value_of(const Variable& input) const;
  // The outputs, node by node.
  Tensors evaluate(int threads = 1) const { return eval(outputs, feeds(), {.threads = threads}); }

  Graph graph;
  Variables inputs;
  Tensors values;
  Variables outputs;

 private:
  int order_;
  std::size_t latest_ = 0;
  std::uint64_t seed_ = 1000;
};

}  // namespace dodiff::testing
