#include "train/checkpoints/fingerprint.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <set>
#include <unordered_map>

#include "base/message.hpp"
#include "formats/file/file.hpp"
#include "graph/traversal.hpp"
#include "train/seeds.hpp"

namespace dodiff::train {
namespace {

class Digest {
 public:
  Digest& add(std::uint64_t word) {
    value_ = mix_seed(value_ ^ word, 0);
    return *this;
  }
  Digest& add(std::string_view bytes) {
    add(bytes.size());
    for (std::size_t at = 0; at < bytes.size(); at += sizeof(std::uint64_t)) {
      std::uint64_t word = 0;
      std::memcpy(&word, bytes.data() + at, std::min(sizeof word, bytes.size() - at));
      add(word);
    }
    return *this;
  }
  Digest& add(const Tensor& tensor) { return add(to_string(tensor.type())).add(bytes_of(tensor)); }

  std::uint64_t value() const { return value_; }

 private:
  std::uint64_t value_ = 0;
};

class ModelDigester {
 public:
  ModelFingerprint run(const Task& task) {
    const GraphData& graph = Access::graph_of(task.loss);
    const std::uint64_t structure = digest_function(graph, ids_in(graph, task.inputs), {task.loss.id()});
    std::map<std::string, std::string> weights;
    for (const auto& [type, values] : weights_) weights[message("{} of {}", values.size(), type)] = joined(values);
    return {.op_counts = std::move(op_counts_),
            .constants = joined(constants_),
            .weights = std::move(weights),
            .structure = std::to_string(structure)};
  }

 private:
  static std::string joined(const std::set<std::uint64_t>& digests) {
    Digest all;
    for (const std::uint64_t digest : digests) all.add(digest);
    return std::to_string(all.value());
  }

  std::uint64_t digest_function(const GraphData& graph, const Ids& inputs, const Ids& outputs) {
    std::unordered_map<Id, std::uint64_t> digests;
    for (std::size_t place = 0; place < inputs.size(); ++place) digests[inputs[place]] = Digest().add(place).value();
    const auto digest_of = [&](Id variable) {
      const auto [found, is_new] = digests.emplace(variable, 0);
      if (is_new) found->second = digest_leaf(graph.variables[variable]);
      return found->second;
    };
    for (const Id id : nodes_needed(graph, outputs, [&](Id variable) { return digests.contains(variable); })) {
      const NodeData& node = graph.nodes[id];
      // An ONNX export guards some results with a `where`, and the export of that model guards them again.
      const NodeData* inner = node.is(builtin::where) ? graph.producer(node.inputs[2]) : nullptr;
      const auto repeats = [&](std::size_t at) { return digest_of(node.inputs[at]) == digest_of(inner->inputs[at]); };
      if (node.is(builtin::identity) || (inner != nullptr && inner->is(builtin::where) && repeats(0) && repeats(1))) {
        digests.emplace(node.first_output, digest_of(node.inputs.back()));
        continue;
      }
      Digest digest;
      digest.add(node.op->name);
      for (const Id input : node.inputs) digest.add(digest_of(input));
      for (std::size_t index = 0; index < node.attributes.size(); ++index) {
        // An op may gain attributes in later versions.
        const AttributeDef& declared = node.op->attributes[index];
        if (declared.default_value != node.attributes[index]) add(node.attributes[index], digest.add(declared.name));
      }
      if (nodes_.insert(digest.value()).second) ++op_counts_[node.op->name];
      for (const Id output : node.outputs()) digests.emplace(output, digest.add(output - node.first_output).value());
    }
    Digest whole;
    for (const Id output : outputs) whole.add(digest_of(output));
    return whole.value();
  }

  std::uint64_t digest_leaf(const VariableData& leaf) {
    if (leaf.kind != VariableKind::constant) return Digest().add(leaf.name).add(to_string(leaf.facts.type)).value();
    constexpr std::int64_t kLeastWeights = 32;
    const std::uint64_t digest = Digest().add(leaf.facts.value).value();
    constants_.insert(digest);
    if (leaf.facts.value.element_count() >= kLeastWeights) weights_[to_string(leaf.facts.type)].insert(digest);
    return digest;
  }

  void add(const Attribute& attribute, Digest& digest) {
    switch (attribute.kind()) {
      case AttributeKind::variable: break;  // it is among the node's inputs
      case AttributeKind::real: digest.add(std::bit_cast<std::uint64_t>(attribute.as<double>())); break;
      case AttributeKind::reals:
        for (const double real : attribute.as<std::vector<double>>()) digest.add(std::bit_cast<std::uint64_t>(real));
        break;
      case AttributeKind::integers:
        for (const std::int64_t integer : attribute.as<Sizes>()) digest.add(static_cast<std::uint64_t>(integer));
        break;
      case AttributeKind::subgraph: {
        const SubgraphData& body = Access::data(attribute.as<Subgraph>());
        digest.add(digest_function(*body.graph, body.inputs, body.outputs));
        break;
      }
      default: digest.add(to_string(attribute));
    }
  }

  std::map<std::string, std::int64_t> op_counts_;
  std::set<std::uint64_t> nodes_;
  std::set<std::uint64_t> constants_;
  std::map<std::string, std::set<std::uint64_t>> weights_;
};

}  // namespace

std::string fingerprint(const Tensor& tensor) { return std::to_string(Digest().add(tensor).value()); }

std::string fingerprint(const Dataset& data) {
  constexpr std::int64_t kRowsAtOnce = 64;
  Digest digest;
  Sizes rows;
  for (std::int64_t first = 0; first < data.row_count(); first += kRowsAtOnce) {
    rows.resize(std::min(kRowsAtOnce, data.row_count() - first));
    std::iota(rows.begin(), rows.end(), first);
    for (const Tensor& tensor : data.batch(rows)) digest.add(bytes_of(tensor));
  }
  return std::to_string(digest.value());
}

ModelFingerprint fingerprint(const Task& task) { return ModelDigester().run(task); }

}  // namespace dodiff::train
