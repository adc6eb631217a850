#include <algorithm>
#include <fstream>
#include <set>

#include "base/message.hpp"
#include "graph/registry.hpp"
#include "support/catch.hpp"
#include "support/paths.hpp"

namespace dodiff::testing {
namespace {

std::string missing_from(const std::set<std::string>& names, const std::set<std::string>& wanted) {
  std::vector<std::string> missing;
  std::ranges::set_difference(wanted, names, std::back_inserter(missing));
  return join(missing);
}

// The op table's own test sees to it that each of these ops has a row.
TEST_CASE("each of SameDiff's ops has a counterpart, and no record makes a name up", "[samediff]") {
  std::set<std::string> listed;
  std::ifstream file(source_path("graph_tests/ops/samediff_ops.tsv"));
  for (std::string space, method; file >> space >> method;) listed.insert(message("{}.{}", space, method));
  REQUIRE(listed.size() == 315);

  std::set<std::string> mapped;
  for (const OpDef& op : builtin_ops()) mapped.insert(op.samediff_names.begin(), op.samediff_names.end());
  INFO("no counterpart: " << missing_from(mapped, listed));
  INFO("not in SameDiff: " << missing_from(listed, mapped));
  CHECK((mapped == listed));
}

}  // namespace
}  // namespace dodiff::testing
