// ONNX's own conformance cases: Debian's, or those in the folder that DODIFF_ONNX_TESTS names. DODIFF_ONNX_CASE keeps
// the cases whose names match a pattern.

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <sstream>

#include "dodiff/compile.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/interchange.hpp"
#include "formats/file/file.hpp"
#include "formats/onnx/model.hpp"
#include "platform/standard_path.hpp"
#include "support/catch.hpp"
#include "support/paths.hpp"

namespace dodiff {
namespace {

namespace fs = std::filesystem;

std::string environment(const char* name, const char* otherwise) {
  const char* const value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets it
  return value != nullptr ? value : otherwise;
}

// In the pattern, * stands for any text, and ? for any character.
bool matches(std::string_view pattern, std::string_view name) {
  if (pattern.empty()) return name.empty();
  if (pattern[0] != '*') {
    return !name.empty() && (pattern[0] == '?' || pattern[0] == name[0]) && matches(pattern.substr(1), name.substr(1));
  }
  return matches(pattern.substr(1), name) || (!name.empty() && matches(pattern, name.substr(1)));
}

// Whether the list gives a case an exception of this kind.
bool is_listed(const std::string& name, std::string_view wanted) {
  static const std::string kList = read_file(testing::source_path("graph_tests/formats/onnx/backend_exceptions.txt"));
  std::istringstream lines(kList);
  for (std::string line; std::getline(lines, line);) {
    std::string kind;
    std::string pattern;
    if (std::istringstream(line) >> kind >> pattern && kind == wanted && matches(pattern, name)) return true;
  }
  return false;
}

struct Case {
  std::string name;
  std::string model;
  std::vector<std::string> input_names{};
  std::vector<Tensor> inputs{};
  std::vector<Tensor> expected{};
};

// None unless its inputs and outputs are plain numeric tensors.
std::optional<Case> read_case(const fs::path& folder) {
  Case result{.name = platform::to_text(folder.filename()), .model = platform::to_text(folder / "model.onnx")};
  const onnx::GraphProto graph = onnx::read_model(read_file(result.model), result.model).graph;
  const auto read = [&](const onnx::ValueInfo& info, const char* stem, std::vector<Tensor>& tensors) {
    const DType dtype = info.type().dtype;
    const std::string path = platform::to_text(folder / "test_data_set_0" / message("{}_{}.pb", stem, tensors.size()));
    const Tensor stored = onnx::read_tensor(read_file(path), path).get();
    // Older cases store bfloat16 as uint16.
    tensors.push_back(dtype == bfloat16 ? Tensor::borrow(dtype, stored.shape(), stored.bytes()).clone() : stored);
  };
  try {
    for (const onnx::ValueInfo& info : graph.inputs) info.type();
    for (const onnx::ValueInfo& info : graph.outputs) info.type();
  } catch (const Error&) {
    return std::nullopt;
  }
  for (const onnx::ValueInfo& input : graph.inputs) {
    if (std::ranges::count(graph.initializers, input.name, &onnx::StoredTensor::name) > 0) continue;
    result.input_names.push_back(input.name);
    read(input, "input", result.inputs);
  }
  for (const onnx::ValueInfo& output : graph.outputs) read(output, "output", result.expected);
  return result;
}

// With the tolerances of ONNX's own runner. Empty if there is none.
std::string difference(const Tensor& actual, const Tensor& expected) {
  if (actual.type() != expected.type()) return message("{} instead of {}", actual.type(), expected.type());
  if (!is_floating(expected.dtype()))
    return identical(actual, expected) ? "" : message("{} instead of {}", actual, expected);
  const std::vector<double> ours = actual.to_vector<double>();
  const std::vector<double> theirs = expected.to_vector<double>();
  const double relative = expected.dtype() == bfloat16 ? 1.0 / 64 : 1e-3;
  for (std::size_t i = 0; i < ours.size(); ++i) {
    const bool is_near =
        std::isfinite(theirs[i]) && std::abs(ours[i] - theirs[i]) <= 1e-7 + relative * std::abs(theirs[i]);
    if (is_near || ours[i] == theirs[i] || (std::isnan(ours[i]) && std::isnan(theirs[i]))) continue;
    return message("element {} is {} instead of {}", i, ours[i], theirs[i]);
  }
  return {};
}

Variables inputs_of(const Graph& graph, const Case& test) {
  Variables inputs;
  for (const std::string& name : test.input_names) inputs.push_back(graph[name]);
  return inputs;
}

// As the command imports it: for the inputs' own shapes.
Graph specialized(const Case& test) {
  ImportOptions options;
  for (std::size_t i = 0; i < test.inputs.size(); ++i) options.inputs[test.input_names[i]] = test.inputs[i].type();
  return load_onnx(test.model, options);
}

std::string wrong_value(const Graph& graph, const Case& test, bool optimize) {
  const Results results = compile(inputs_of(graph, test), graph.outputs(), {}, {.optimize = optimize})(test.inputs);
  for (std::size_t i = 0; i < test.expected.size(); ++i) {
    const std::string fault = difference(results[i], test.expected[i]);
    if (!fault.empty()) return message("output {}, {}: {}", i, optimize ? "optimised" : "node by node", fault);
  }
  return {};
}

// Every gradient must run as a plan, and agree with finite differences.
std::string wrong_gradient(const Graph& graph, const Case& test) {
  const Variables inputs = inputs_of(graph, test);
  Feeds feeds;
  for (std::size_t i = 0; i < inputs.size(); ++i) feeds.push_back({inputs[i], test.inputs[i]});
  Variables xs = graph.parameters();
  xs.insert(xs.begin(), inputs.begin(), inputs.end());
  std::erase_if(xs, [](const Variable& x) { return !is_floating(x.dtype()); });
  for (const Variable& y : graph.outputs()) {
    if (xs.empty() || !is_floating(y.dtype())) continue;
    compile(inputs, grad(y, xs))(test.inputs);
    if (is_listed(test.name, "rough")) continue;
    const GradientCheck check =
        check_gradients(y, is_listed(test.name, "settings") ? Variables{xs.front()} : xs, feeds, {.max_elements = 3});
    if (!check && !(check.inconclusive && is_listed(test.name, "singular"))) return to_string(check);
  }
  return {};
}

struct Tally {
  int cases = 0;
  int passed = 0;
  int refused = 0;
};

void run_case(const Case& test, Tally& tally) {
  std::string refusal;
  std::string fault;
  Graph graph;
  try {
    graph = load_onnx(test.model);
    fault = wrong_value(graph, test, false);
    if (fault.empty()) fault = wrong_value(graph, test, true);
    if (fault.empty()) fault = wrong_value(from_json(to_json(specialized(test))), test, true);
  } catch (const Error& error) {
    refusal = error.what();
  }
  ++tally.cases;
  tally.refused += refusal.empty() ? 0 : 1;
  tally.passed += refusal.empty() && fault.empty() ? 1 : 0;
  INFO(test.name << ": " << refusal << fault);
  if (!is_listed(test.name, "faulty")) CHECK(refusal.empty() == (!is_listed(test.name, "refused")));
  if (!is_listed(test.name, "random") && !is_listed(test.name, "doubtful") && !is_listed(test.name, "outdated"))
    CHECK(fault.empty());
  if (!refusal.empty()) return;
  CHECK_NOTHROW(fault = wrong_gradient(graph, test));
  INFO(test.name << ": " << fault);
  CHECK(fault.empty());
}

TEST_CASE("ONNX's backend cases pass and differentiate, or are listed", "[backend]") {
  const fs::path root = environment("DODIFF_ONNX_TESTS", "/usr/share/libonnx-testdata/data");
  if (!fs::is_directory(root)) {
    std::cout << "skipped: there is no " << root << '\n';
    return;
  }
  std::vector<fs::path> folders;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root)) {
    const fs::path folder = entry.path().parent_path();
    if (entry.path().filename() != "model.onnx") continue;
    if (matches(environment("DODIFF_ONNX_CASE", "*"), platform::to_text(folder.filename()))) folders.push_back(folder);
  }
  std::ranges::sort(folders);
  Tally tally;
  for (const fs::path& folder : folders) {
    if (const std::optional<Case> test = read_case(folder)) run_case(*test, tally);
  }
  std::cout << message("{} of {} cases pass, and {} are refused\n", tally.passed, tally.cases, tally.refused);
  CHECK(tally.cases > 0);
}

}  // namespace
}  // namespace dodiff
