#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "dodiff/compile.hpp"
#include "graph/cell.hpp"

// A point is a flat array that holds some parameters one after another, each in row-major order.
namespace dodiff::solvers {

std::vector<double> flat_values(const Variables& parameters);
void set_flat_values(const Variables& parameters, std::span<const double> point);

// Variables of a graph as functions of a point. Every call uses the same feeds and the same random numbers.
class FlatProblem {
 public:
  // `parameters` defaults to every floating parameter that the outputs depend on.
  FlatProblem(const Variables& outputs, const Feeds& feeds, const Variables& parameters);

  const Variables& parameters() const { return parameters_; }
  std::size_t size() const { return size_; }
  // Throws unless the `given` size of `what` is that of a point.
  void require_size(std::string_view what, std::size_t given) const;

  // Compiles what `build` makes of the outputs and the parameters, and leaves the graph as it was. If a parameter has
  // half precision, these are copies in a graph of a wider type.
  Function compile(const std::function<Variables(const Variables& outputs, const Variables& parameters)>& build,
                   const CompileOptions& options) const;
  // Calls such a function. The result is empty if the parameters could not store the point.
  std::optional<Results> call(const Function& function, std::span<const double> point) const;

 private:
  void widen();
  bool overflows() const;

  Variables parameters_;
  std::size_t size_ = 0;
  Variables outputs_;
  // The parameters, the feeds and any random state, and then the variables of `others_`.
  Variables inputs_;
  std::vector<Tensor> arguments_;
  // For a wider copy of the graph: its floating type, and the other stored values that it reads.
  std::optional<DType> wide_;
  std::vector<std::shared_ptr<Cell>> others_;
};

}  // namespace dodiff::solvers
