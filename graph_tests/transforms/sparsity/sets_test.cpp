#include <random>
#include <set>

#include "support/catch.hpp"
#include "transforms/sparsity/set_arrays.hpp"

namespace dodiff::sparsity {

TEST_CASE("unions of sets have the right numbers, and equal sets have one handle", "[sparse]") {
  std::mt19937 random(1);
  for (const std::int32_t range : {40, 700, 2'000'000'000}) {
    Sets sets;
    std::vector<std::pair<Set, std::set<std::int32_t>>> all;
    std::map<std::set<std::int32_t>, Set> handles;
    for (int i = 0; i < 100; ++i) {
      const auto number = static_cast<std::int32_t>(random() % range);
      all.push_back({sets.single(number), {number}});
    }
    for (int i = 0; i < 1000; ++i) {
      auto [set, expected] = all[random() % all.size()];
      const auto& [other, more] = all[random() % all.size()];
      set = sets.unite(set, other);
      expected.insert(more.begin(), more.end());
      std::vector<std::int32_t> numbers;
      sets.list(set, numbers);
      REQUIRE(std::ranges::equal(numbers, expected));
      REQUIRE(sets.size(set) == std::ssize(expected));
      REQUIRE(handles.emplace(expected, set).first->second == set);
      all.emplace_back(set, expected);
    }
  }
}

TEST_CASE("an array of sets is the same however it is made", "[sparse]") {
  SetArrays arrays;
  const Set set = arrays.sets.single(7);
  for (const std::int64_t count : {1, 2, 16, 17, 256, 257, 5000}) {
    std::vector<SetArrays::Write> writes;
    for (std::int64_t i = count; i-- > 0;) writes.push_back({.element = i, .set = set, .replaces = true});
    const SetArray numbered = arrays.numbered(100, count);
    CHECK(arrays.filled(set, count) == arrays.make(std::vector(count, set)));
    CHECK(arrays.filled(set, count) == arrays.written(numbered, count, writes));
    CHECK(arrays.at(numbered, count - 1) == arrays.sets.single(99 + count));
    CHECK(arrays.sets.size(arrays.total(arrays.unite(numbered, arrays.filled(set, count)))) == count + 1);
  }
}

}  // namespace dodiff::sparsity
