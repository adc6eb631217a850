#include <map>

#include "ops/table/op_table.hpp"

namespace dodiff::testing {
namespace {

// Sums over every value of every letter. `labels` has those of each input, and then the result's.
std::function<Tensors(const Tensors&)> summing(const std::vector<std::string>& labels) {
  return [=](const Tensors& in) {
    std::map<char, std::int64_t> sizes;
    for (std::size_t input = 0; input < in.size(); ++input) {
      for (std::size_t axis = 0; axis < labels[input].size(); ++axis) {
        std::int64_t& size = sizes.try_emplace(labels[input][axis], 1).first->second;
        if (size == 1) size = in[input].shape()[axis];
      }
    }
    std::string letters;
    Sizes extents;
    for (const auto& [letter, size] : sizes) {
      letters += letter;
      extents.push_back(size);
    }
    const auto select = [&](const std::string& wanted, const Sizes& from) {
      Sizes selected;
      for (const char letter : wanted) selected.push_back(from[letters.find(letter)]);
      return selected;
    };
    const auto element = [&](const Sizes& place) {
      double sum = 0;
      for_each_index(extents, [&](const Sizes& all) {
        if (select(labels.back(), all) != place) return;
        double product = 1;
        for (std::size_t input = 0; input < in.size(); ++input) product *= at(in[input], select(labels[input], all));
        sum += product;
      });
      return sum;
    };
    return Tensors{tabulate(select(labels.back(), extents), element, in[0].dtype())};
  };
}

OpCases einsum_cases() {
  OpCases cases;
  const auto add = [&](const char* equation, const std::vector<Sizes>& shapes, const std::vector<std::string>& labels) {
    Tensors inputs;
    for (const Sizes& shape : shapes) inputs.push_back(reals(shape));
    cases.push_back({"einsum", inputs, {{"equation", equation}}, summing(labels)});
  };
  add("bij, bkj -> kbi", {{2, 3, 4}, {2, 5, 4}}, {"bij", "bkj", "kbi"});
  add("ij,jk,kl,l", {{2, 3}, {3, 4}, {4, 2}, {2}}, {"ij", "jk", "kl", "l", "i"});
  add("...ij,j...", {{2, 1, 3, 2}, {2, 3}}, {"abij", "jb", "abi"});
  add("iji->ji", {{3, 2, 3}}, {"iji", "ji"});
  add("...iii", {{2, 2, 2, 2}}, {"aiii", "a"});
  add("bA", {{2, 3}}, {"bA", "Ab"});
  add("i,j,", {{2}, {3}, {}}, {"i", "j", "", "ij"});
  add("ij,ji->j", {{2, 3}, {3, 2}}, {"ij", "ji", "j"});
  add("ij,jk->ik", {{2, 1}, {3, 2}}, {"ij", "jk", "ik"});
  add("abcx,cbd...->da", {{2, 3, 2, 2}, {2, 3, 4, 2}}, {"abcx", "cbdy", "da"});
  add("aij,jk->aik", {{2, 3, 0}, {0, 2}}, {"aij", "jk", "aik"});
  cases.push_back({"einsum",
                   {integers({2, 3}, -9, 9, int32), integers({3}, -9, 9, int32)},
                   {{"equation", "ij,j"}},
                   summing({"ij", "j", "i"})});
  cases.push_back({"tensordot",
                   {reals({2, 3, 4}), reals({4, 5, 2})},
                   {{"axes_a", Sizes{-1, 0}}, {"axes_b", Sizes{0, 2}}},
                   summing({"abc", "cda", "bd"})});
  cases.push_back({"tensordot",
                   {reals({2}), reals({3, 2})},
                   {{"axes_a", Sizes{}}, {"axes_b", Sizes{}}},
                   summing({"a", "bc", "abc"})});
  return cases;
}

const OpRows kRows("einsum", einsum_cases);

}  // namespace
}  // namespace dodiff::testing
