#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/onnx/tensors.hpp"

// What importing needs of the messages of onnx.proto, under their names there.
namespace dodiff::onnx {

inline constexpr std::int64_t kNewestOpset = 26;

// The doc_string of an Identity node that stands for stop_gradient, which ONNX lacks.
inline constexpr std::string_view kStopGradientNote = "dodiff.stop_gradient";

using Names = std::vector<std::string>;

using Properties = std::map<std::string, std::string>;

struct ValueInfo {
  std::string name;
  // A code, or none for what is not a tensor: a sequence, a map or an optional.
  std::optional<std::int64_t> element_type;
  Shape shape = Shape::unknown_rank();

  // Throws unless dodiff has such tensors.
  TensorType type() const;
};

struct NodeProto;

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<StoredTensor> initializers;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  Properties metadata;
  // Of the tensors that have any, by name.
  std::map<std::string, Properties> tensor_metadata;
};

// One number counts as a list of one.
struct AttributeProto {
  Sizes integers;
  std::vector<float> reals;
  Names texts;
  StoredTensor tensor;
  std::optional<GraphProto> graph;
  // Inside a function: the attribute of the call that it stands for.
  std::string reference;
};
using AttributeProtos = std::map<std::string, AttributeProto, std::less<>>;

struct NodeProto {
  // With its domain and overload, if it has any: "Conv", "ai.onnx.ml.Scaler".
  std::string op;
  // The version of the default domain in the model or function that holds it.
  std::int64_t opset = 0;
  // An empty name leaves one out.
  Names inputs;
  Names outputs;
  AttributeProtos attributes;
  // The outer tensors that its subgraphs read.
  Names captures;
  // Its own name in the file, which may be empty.
  std::string label;
  bool stops_gradient = false;

  // Its first output, by which messages name it.
  std::string name() const;
};

struct FunctionProto {
  Names inputs;
  Names outputs;
  AttributeProtos defaults;
  std::vector<NodeProto> nodes;
};

struct ModelProto {
  std::string producer;
  Properties metadata;
  GraphProto graph;
  // By NodeProto::op.
  std::map<std::string, FunctionProto> functions;
};

// `path` is where the model lies, for its external data. If `outline` is given, the bytes are its own.
ModelProto read_model(std::string_view bytes, const std::string& path, OnnxOutline* outline = nullptr);

// Replaces each call of a local function by its body.
void inline_functions(ModelProto& model);

// Turns Constant nodes into initializers, fills in the captures, and puts each node after those that it reads.
void normalize(ModelProto& model);

}  // namespace dodiff::onnx
