#pragma once

#include <functional>
#include <string>
#include <vector>

#include "dodiff/attribute.hpp"
#include "dodiff/tensor.hpp"

// The op test table. Each family has a file of rows, and table_*_test.cpp run every check on every row.
// `DODIFF_OP=NAME ops_tests "[table]"` checks the rows of one op or one family.
namespace dodiff::testing {

using Tensors = std::vector<Tensor>;

struct OpCase {
  std::string op{};
  // Floating inputs are float64 here, and keep clear of kinks unless `order` is 0.
  Tensors inputs{};
  Attributes attributes{};
  // The outputs, by a plain loop or as recorded. It shares no code with the library, and only a random op may have
  // none.
  std::function<Tensors(const Tensors& inputs)> reference{};
  // For an op that holds subgraphs: adds its node, instead of `attributes`.
  GraphFunction build{};
  // The highest order of derivative to check.
  int order = 2;
};
using OpCases = std::vector<OpCase>;

// A file of rows adds them to the table with `const OpRows kRows("pooling", pooling_cases);`.
struct OpRows {
  OpRows(const char* family, OpCases (*cases)()) noexcept;
};

// Seeded float64 draws from [low, high). Each call draws others, and each test case and family of rows starts afresh.
Tensor reals(const Sizes& shape, double low = -2, double high = 2);
// Seeded draws from [low, high).
Tensor integers(const Sizes& shape, std::int64_t low, std::int64_t high, DType dtype = int64);
Tensor booleans(const Sizes& shape);

inline Tensor longs(const Sizes& shape, const Sizes& values) { return {shape, values}; }
inline Tensor doubles(const Sizes& shape, const std::vector<double>& values) { return {shape, values}; }

// Helpers for references.
// Calls `visit` with each index of `shape`, in row-major order.
void for_each_index(const Sizes& shape, const std::function<void(const Sizes& index)>& visit);
// An element of any type. The index may have more axes than the tensor, which is then broadcast.
double at(const Tensor& tensor, const Sizes& index);
// A tensor whose elements are `element(index)`.
Tensor tabulate(const Sizes& shape, const std::function<double(const Sizes& index)>& element, DType dtype = float64);
// A reference that always gives these outputs.
std::function<Tensors(const Tensors&)> gives(Tensors outputs);

}  // namespace dodiff::testing
