#pragma once

#include <dodiff/graph.hpp>
#include <functional>
#include <string>
#include <vector>

namespace dodiff::tools {

// One use of an op at an everyday size. beside_torch.py has a function of the same name.
struct OpCase {
  std::string name;
  std::vector<Tensor> inputs;
  std::function<Variable(const Variables& inputs)> apply;
};
using OpCases = std::vector<OpCase>;

// Seeded float32 and int64 draws.
Tensor reals(const Sizes& shape, double low = -1, double high = 1);
Tensor integers(const Sizes& shape, std::int64_t count);

void add_math_cases(OpCases& all);
void add_network_cases(OpCases& all);

}  // namespace dodiff::tools
