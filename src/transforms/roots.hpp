#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "transforms/region.hpp"

namespace dodiff {

// A root is a value that has no derivative at 0 although a power of it has: a norm, a standard deviation, an absolute
// value or a square root. The chain rule through the root loses that power's derivatives at 0. This class finds the
// nodes of a region that compute such a power, and builds stand-ins for them that do not go through the root. Only
// derivatives use the stand-ins, so values keep a norm's protection from overflow.
class Roots {
 public:
  explicit Roots(const Region& region);

  struct StandIn {
    // Equal to the node's outputs.
    Variables outputs;
    // The variables of the region from which they are computed, by nodes that were added from `since` on.
    Variables sources;
    Place since;
  };
  // What to differentiate in place of a node of the region, if anything.
  std::optional<StandIn> stand_in(Place node);

 private:
  struct Factor {
    Variable base;
    std::int64_t exponent = 1;
    // For a root, the least power of it that is smooth. 0 for any other factor.
    std::int64_t degree = 0;
  };
  // A variable as a product that has a root among its factors. Factors may have other types and shapes than it has.
  struct Product {
    std::vector<Factor> factors{};
    double scale = 1;
    int depth = 0;  // how many nodes lie between the variable and its farthest root
  };
  // Given a subgraph's results, returns those that the new node should have.
  using Finish = std::function<Variables(Variables results)>;

  // Finding roots and their powers, in roots.cpp.
  void learn(Place node);
  bool learn_since(Place start);
  void learn_product(Place node, Product product);
  void learn_root(const Variable& root, std::int64_t degree, int depth);
  bool learn_arithmetic(Place node, const Variables& operands);
  void learn_decomposition(Place node);
  void learn_subgraphs(Place node);
  const Product* product_of(const Variable& variable) const;
  Product as_product(const Variable& variable) const;
  std::int64_t degree_of(const Variable& variable) const;
  bool is_never_negative(const Variable& variable) const;
  bool add_up_to_root(const Variable& a, const Variable& b) const;
  bool varies(const Variable& variable) const;
  std::optional<double> number_in(const Variable& variable) const;
  bool are_equal(const Variable& a, const Variable& b, int& budget) const;
  void multiply(Product& product, const Product& other, std::int64_t exponent) const;

  // Building the powers, in root_powers.cpp.
  Variable smooth_node(Place node);
  Variable smooth_product(const Product& product, const Variable& like);
  Variable power(const Variable& variable, std::int64_t exponent);
  Variable radicand(const Factor& root);
  Variable build_radicand(const Variable& root, std::int64_t degree);
  Variable is_unclipped(const NodeData& node, const Variables& operands) const;
  Variable marked(const Variable& variable);
  Variables rebuilt(Place node, const Finish& finish, const Variables& more_carries = {});

  const Region& region_;
  Place start_{};
  // By variable.
  std::unordered_map<Place, Product, PlaceHash> products_;
  std::unordered_set<Place, PlaceHash> varying_;  // of those that this class added
  std::unordered_map<Place, Variable, PlaceHash> expansions_;
  std::unordered_map<Place, Variable, PlaceHash> radicands_;
  // By node: those that compute a smooth power, and the stand-ins of those that hold one.
  std::unordered_map<Place, Product, PlaceHash> powers_;
  std::unordered_map<Place, Variables, PlaceHash> replacements_;
  // Whether the nodes that are being learnt hold a smooth power.
  bool found_power_ = false;
  // Whether the stand-in that is being built may overflow or round where the node's own derivative would not.
  bool only_at_zero_ = false;
  std::vector<Graph> traced_;  // keeps the places above valid
};

namespace roots {

// Handles for a node's operands and outputs.
Variables operands_of(Place node);
Variables outputs_of(Place node);
// Adds a copy of a node with one output.
Variable copy_of(Place node, const Variables& operands);
// For an op that only moves or selects elements: whether the result takes elements from this operand.
bool moves_elements_of(const NodeData& node, std::size_t operand);

}  // namespace roots

}  // namespace dodiff
