#pragma once

#include <cstddef>
#include <functional>
#include <limits>
#include <string>
#include <vector>

#include "dodiff/attribute.hpp"
#include "formats/file/file_bytes.hpp"

// An ONNX model before it is encoded. Values go by number, so that they can be named after they are used.
namespace dodiff::onnx_export {

inline constexpr std::int64_t kOpset = 20;

using ValueId = std::size_t;
// An optional input that is left out.
inline constexpr ValueId kNoValue = std::numeric_limits<ValueId>::max();

// An input or output of a graph.
struct Port {
  ValueId value;
  TensorType type;
};

// A template, so that it can be written before the node that holds it.
template <class Node>
struct GraphOf {
  // For a subgraph, the attribute that holds it.
  std::string name{};
  std::vector<Port> inputs{};
  std::vector<Port> outputs{};
  // Each after those that it reads.
  std::vector<Node> nodes{};
};

struct DraftNode;
using DraftGraph = GraphOf<DraftNode>;

struct DraftNode {
  std::string op{};
  std::vector<ValueId> inputs{};
  std::vector<ValueId> outputs{};
  // Integers, flags, types, reals, texts and lists of integers.
  Attributes attributes{};
  std::vector<DraftGraph> graphs{};
  std::string doc_string{};
};

struct StoredValue {
  ValueId value;
  Tensor tensor;
  // An initializer, rather than a Constant node. Readers take the difference as a sign of what was trained.
  bool is_weight;
};

struct Draft {
  DraftGraph graph{.name = "dodiff"};
  std::vector<StoredValue> stored{};
  // By value. An empty one is made up.
  std::vector<std::string> names{};
};

struct ExternalData {
  // Tensors go to external data if together they have more bytes than this.
  std::size_t max_inline_bytes = std::numeric_limits<std::size_t>::max();
  // Names the file that is to hold this data.
  std::function<std::string(const FileBytes& data)> location_for{};
};

struct EncodedModel {
  // A ModelProto.
  FileBytes model{};
  // Empty if it needs no external data.
  FileBytes data{};
};

// It leaves out the nodes and tensors that the outputs do not need.
EncodedModel encode(Draft draft, const ExternalData& external);

}  // namespace dodiff::onnx_export
