#pragma once

#include "dodiff/compile.hpp"
#include "dodiff/interchange.hpp"
#include "formats/onnx/importer.hpp"
#include "formats/onnx/model_writer.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/scratch.hpp"

// Opening and running the models that model_writer.hpp spells.
namespace dodiff::testing {

inline Tensor reals(const Sizes& shape, const std::vector<float>& values) { return {shape, values}; }
inline Tensor list(const Sizes& values) { return {{std::ssize(values)}, values}; }
inline Tensor ones(const Sizes& shape) { return Tensor::full(float32, shape, 1); }

inline Graph open(const std::string& bytes, const ImportOptions& options = {}) {
  return onnx::import_model(bytes, "model.onnx", options);
}

// The first output, which a plan and the interpreter must agree on.
inline Tensor run(const Graph& graph, const std::vector<Tensor>& inputs) {
  const auto compute = [&](bool optimize) {
    return compile(graph.placeholders(), {graph.outputs().front()}, {}, {.optimize = optimize})(inputs)[0];
  };
  CHECK(close(compute(true), compute(false)));
  return compute(true);
}

inline Names parameter_names(const Graph& graph) {
  Names names;
  for (const Variable& parameter : graph.parameters()) names.push_back(parameter.name());
  return names;
}

// The graph after `save` to a file of that name, and `load`.
inline Graph converted(const Graph& graph, const std::string& name) {
  const ScratchFolder folder;
  save(graph, folder.path(name));
  return load(folder.path(name));
}

}  // namespace dodiff::testing
