#include "ops/table/op_table.hpp"

#include <cstdlib>
#include <map>
#include <set>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "base/sizes.hpp"
#include "graph/registry.hpp"
#include "ops/table/op_trial.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {
namespace {

// It starts again in each test case, so that a test's data does not depend on which tests ran before.
std::uint64_t& last_seed() {
  static std::string test;
  static std::uint64_t seed = 0;
  if (const std::string current = Catch::getResultCapture().getCurrentTestName(); current != test) {
    test = current;
    seed = 0;
  }
  return seed;
}

std::multimap<std::string, OpCases (*)()>& families() {
  static std::multimap<std::string, OpCases (*)()> all;
  return all;
}

std::string describe(const Row& row, std::size_t number) {
  std::vector<std::string> inputs;
  for (const Tensor& input : row.inputs) inputs.push_back(to_string(input.type()));
  std::vector<std::string> attributes;
  for (const auto& [name, value] : row.attributes) attributes.push_back(message("{}: {}", name, value));
  return message("{}({}) {{{}}}, row {} of {}", row.op, join(inputs), join(attributes), number, row.family);
}

std::vector<Row> make_rows() {
  const std::uint64_t callers_seed = last_seed();
  std::vector<Row> rows;
  for (const auto& [family, cases] : families()) {
    last_seed() = 0;  // so that one family's rows do not change another's
    std::size_t number = 0;
    for (OpCase& op_case : cases()) {
      Row row{std::move(op_case), family, {}};
      row.description = describe(row, number++);
      rows.push_back(std::move(row));
    }
  }
  last_seed() = callers_seed;
  return rows;
}

const std::vector<Row>& rows() {
  static const std::vector<Row> all = make_rows();
  return all;
}

std::string chosen_name() {
  const char* name = std::getenv("DODIFF_OP");
  return name == nullptr ? "" : name;
}

}  // namespace

OpRows::OpRows(const char* family, OpCases (*cases)()) noexcept { families().emplace(family, cases); }

void for_each_row(const std::function<void(const Row& row)>& check) {
  const std::string chosen = chosen_name();
  int checked = 0;
  for (const Row& row : rows()) {
    if (!chosen.empty() && row.op != chosen && row.family != chosen) continue;
    INFO(row.description);
    CHECK_NOTHROW(check(row));
    ++checked;
  }
  INFO("DODIFF_OP is \"" << chosen << '"');
  CHECK(checked > 0);
}

Tensor reals(const Sizes& shape, double low, double high) {
  return Tensor::uniform(float64, shape, ++last_seed(), low, high);
}

Tensor integers(const Sizes& shape, std::int64_t low, std::int64_t high, DType dtype) {
  return Tensor::uniform(dtype, shape, ++last_seed(), static_cast<double>(low), static_cast<double>(high));
}

Tensor booleans(const Sizes& shape) { return integers(shape, 0, 2, boolean); }

void for_each_index(const Sizes& shape, const std::function<void(const Sizes& index)>& visit) {
  Sizes index(shape.size(), 0);
  for (std::int64_t left = product(shape); left > 0; --left) {
    visit(index);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      if (++index[axis] < shape[axis]) break;
      index[axis] = 0;
    }
  }
}

double at(const Tensor& tensor, const Sizes& index) {
  const Sizes& shape = tensor.shape();
  const std::size_t rank = shape.size();
  if (index.size() < rank) fail("the index {} is too short for {}", index, shape);
  const std::int64_t* sizes = shape.data();
  const std::int64_t* places = index.data() + (index.size() - rank);
  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    if (sizes[axis] == 1) continue;
    if (places[axis] < 0 || places[axis] >= sizes[axis]) fail("the index {} is outside {}", index, shape);
    offset = (offset * sizes[axis]) + places[axis];
  }
  if (tensor.dtype() == float64) return static_cast<const double*>(tensor.bytes())[offset];
  return with_element(tensor.dtype(), [&]<class T>(T) { return convert<double>(tensor.data<T>()[offset]); });
}

Tensor tabulate(const Sizes& shape, const std::function<double(const Sizes& index)>& element, DType dtype) {
  const Tensor result = Tensor::empty(float64, shape);
  auto* next = result.data<double>();
  for_each_index(shape, [&](const Sizes& index) { *next++ = element(index); });
  return result.cast(dtype);
}

std::function<Tensors(const Tensors&)> gives(Tensors outputs) {
  return [outputs = std::move(outputs)](const Tensors&) { return outputs; };
}

TEST_CASE("every op has a row", "[table]") {
  std::set<std::string> tested;
  for (const Row& row : rows()) tested.insert(row.op);
  std::vector<std::string> missing;
  for (const OpDef& op : builtin_ops()) {
    if (!tested.contains(op.name) && (chosen_name().empty() || chosen_name() == op.name)) missing.push_back(op.name);
  }
  INFO("no row for " << join(missing));
  CHECK(missing.empty());
}

}  // namespace dodiff::testing
