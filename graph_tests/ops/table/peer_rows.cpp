#include <array>
#include <fstream>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/message.hpp"
#include "ops/table/op_table.hpp"
#include "support/paths.hpp"

// The rows that tools/dev/peer_cases/write.py computes with PyTorch, a file for each family.
namespace dodiff::testing {
namespace {

using Json = nlohmann::json;

constexpr std::array kFamilies{"boxes",
                               "channel_norms",
                               "class_losses",
                               "colors",
                               "composed_activations",
                               "composed_pooling",
                               "dense",
                               "determinants",
                               "factorizations",
                               "fourier",
                               "matrices",
                               "multi_head",
                               "paired_losses",
                               "patches",
                               "recurrent",
                               "resizing",
                               "sampling",
                               "solves",
                               "spectra"};

Tensors tensors_of(const Json& list) {
  Tensors tensors;
  for (const Json& tensor : list) {
    std::vector<double> values;
    for (const Json& value : tensor.at("data"))
      values.push_back(value.is_boolean() ? static_cast<double>(value.get<bool>()) : value.get<double>());
    tensors.push_back(
        Tensor(tensor.at("shape").get<Sizes>(), values).cast(dtype_named(tensor.at("dtype").get<std::string>())));
  }
  return tensors;
}

Attribute attribute_of(const std::string& name, const Json& value) {
  if (name == "dtype") return dtype_named(value.get<std::string>());
  if (value.is_string()) return value.get<std::string>();
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number_float()) return value.get<double>();
  if (value.is_number()) return value.get<std::int64_t>();
  if (!value.empty() && value.front().is_number_float()) return value.get<std::vector<double>>();
  return value.get<Sizes>();
}

OpCases read_cases(const char* family) {
  std::ifstream file(source_path(message("graph_tests/ops/peer_cases/{}.jsonl", family)));
  OpCases cases;
  for (std::string line; std::getline(file, line);) {
    const Json row = Json::parse(line);
    Attributes attributes;
    for (const auto& item : row.at("attrs").items())
      attributes.emplace(item.key(), attribute_of(item.key(), item.value()));
    cases.push_back({.op = row.at("op").get<std::string>(),
                     .inputs = tensors_of(row.at("inputs")),
                     .attributes = attributes,
                     .reference = gives(tensors_of(row.at("outputs"))),
                     .order = row.at("order").get<int>()});
  }
  if (cases.empty()) fail("there are no cases of the family {}", family);
  return cases;
}

template <std::size_t... kIndex>
auto rows_of(std::index_sequence<kIndex...> /*indices*/) noexcept {
  return std::array{OpRows(kFamilies[kIndex], [] { return read_cases(kFamilies[kIndex]); })...};
}

const auto kRows = rows_of(std::make_index_sequence<kFamilies.size()>());

}  // namespace
}  // namespace dodiff::testing
