#include "dodiff/layers.hpp"

#include <algorithm>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "base/sizes.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/dense.hpp"
#include "dodiff/ops/matmul.hpp"
#include "graph/builder.hpp"
#include "graph/inference.hpp"
#include "graph/original_names.hpp"
#include "ops/nn/layers.hpp"
#include "solvers/support/checks.hpp"
#include "train/layers/initial_seed.hpp"

namespace dodiff {

Variables parameters_in(const Graph& graph, std::string_view scope) {
  const OriginalNames originals = original_names(graph);
  const auto is_inside = [&](std::string_view name) {
    return name.size() > scope.size() && name.starts_with(scope) &&
           (name[scope.size()] == '/' || name[scope.size()] == '.');
  };
  Variables parameters = graph.parameters();
  std::erase_if(parameters, [&](const Variable& parameter) {
    return !is_inside(parameter.name()) && !is_inside(original_name(originals, parameter.name()).name);
  });
  if (parameters.empty()) fail(R"(no parameter's name starts with "{0}/" or "{0}.")", scope);
  return parameters;
}

namespace layers {
namespace {

// Makes one layer's parameters, or finds them.
class Store {
 public:
  Store(const Variable& x, const Options& options) : graph_(x.graph()), dtype_(x.dtype()), options_(options) {}

  void set_dtype(DType dtype) { dtype_ = dtype; }

  // `own` is the layer's initialiser, which the options may replace.
  Variable weights(std::string_view role, const InitRequest& request, const Initializer& own) const {
    return stored(role, request, options_.init ? options_.init : own, VariableKind::parameter);
  }
  // Returns an undefined variable if the options ask for no bias.
  Variable bias(std::string_view role, const Sizes& shape, const Initializer& initializer = init::constant(0)) const {
    return options_.bias ? stored(role, {.shape = shape}, initializer, VariableKind::parameter) : Variable();
  }
  Variable scale(const Sizes& shape) const { return weights("scale", {.shape = shape}, init::constant(1)); }
  // A normalisation op needs a bias even if the layer has none.
  Variable shift(const Sizes& shape) const {
    return options_.bias ? bias("bias", shape) : graph_.constant(Tensor::zeros(dtype_, shape));
  }
  Variable state(std::string_view role, const Sizes& shape, double value) const {
    Store wide = *this;
    // Small steps towards a batch's statistics would be lost in a half type.
    wide.dtype_ = computing_type(dtype_);
    return wide.stored(role, {.shape = shape}, init::constant(value), VariableKind::state);
  }

 private:
  Variable stored(std::string_view role, InitRequest request, const Initializer& initializer, VariableKind kind) const {
    if (!is_floating(dtype_)) fail("its type must be floating, not {}", dtype_);
    const std::string name = Access::data(graph_).innermost().scope + std::string(role);
    const TensorType type{dtype_, request.shape};
    if (options_.share) {
      Variable earlier = graph_[name];
      if (earlier.type() != type) fail("it needs {}, so it cannot share {}", type, earlier);
      return earlier;
    }
    if (graph_.contains(name)) fail("\"{}\" exists; take another name, or set `share` to use it again", name);
    request.dtype = dtype_;
    request.seed = train::initial_seed(graph_, name);
    Tensor value = initializer(request);
    if (value.type() != type) fail("the initialiser gave {} for \"{}\", which is {}", value.type(), name, type);
    if (options_.frozen) return graph_.constant(role, std::move(value));
    return kind == VariableKind::state ? graph_.state(role, std::move(value))
                                       : graph_.parameter(role, std::move(value));
  }

  Graph graph_;
  DType dtype_;
  const Options& options_;
};

// Builds a layer in its scope, whole or not at all.
template <class Build>
auto build_layer(std::string_view kind, const Variable& x, std::string_view name, const Options& options,
                 const Build& build) try {
  if (name.empty()) fail("a layer needs a name");
  Store store(x, options);
  Transaction transaction(Access::graph_of(x));
  const NameScope scope(x.graph(), name);
  auto result = build(store);
  transaction.commit();
  return result;
} catch (const Error&) {
  rethrow_within(message("{} \"{}\"", kind, name));
}

std::int64_t known_size(const Variable& x, std::int64_t axis) {
  const Dim size = x.shape()[axis];
  if (!size.is_static()) fail("the size of axis {} of {} must be a number", axis, x);
  return size.size();
}

RecurrentWeights recurrent_weights(const Store& store, const Variable& x, std::int64_t units, std::int64_t gates) {
  check_count("units", units);
  RecurrentWeights weights;
  weights.input = store.weights("input", {.shape = {known_size(x, -1), gates * units}}, init::xavier_uniform());
  weights.hidden = store.weights("hidden", {.shape = {units, gates * units}}, init::orthogonal());
  return weights;
}

}  // namespace

Variable dense(const Input& x, std::string_view name, Integer units, const Options& options) {
  return build_layer("dense", x, name, options, [&](const Store& store) {
    check_count("units", units);
    const Variable product =
        matmul(x, store.weights("weights", {.shape = {known_size(x, -1), units}}, init::xavier_uniform()));
    return options.bias ? product + store.bias("bias", {units}) : product;
  });
}

Variable conv(const Input& x, std::string_view name, Integer channels, const Sizes& kernel, const ConvOptions& window,
              const Options& options) {
  return build_layer("conv", x, name, options, [&](const Store& store) {
    check_count("channels", channels);
    check_count("groups", window.groups);
    if (std::ssize(kernel) + 2 != x.rank()) fail("the kernel {} needs a size for each spatial axis of {}", kernel, x);
    Sizes shape{channels, known_size(x, window.channels_last ? -1 : 1) / window.groups};
    shape.insert(shape.end(), kernel.begin(), kernel.end());
    const Variable weights = store.weights("weights", {.shape = shape, .groups = window.groups}, init::he_uniform());
    return options.bias ? dodiff::conv(x, weights, store.bias("bias", {channels}), window)
                        : dodiff::conv(x, weights, window);
  });
}

Variable batch_norm(const Input& x, std::string_view name, const BatchNormOptions& norm, const Options& options) {
  return build_layer("batch_norm", x, name, options, [&](const Store& store) {
    const Sizes shape{known_size(x, norm.axis)};
    return apply_op(
        "batch_norm_layer",
        {x, store.scale(shape), store.shift(shape), store.state("mean", shape, 0), store.state("variance", shape, 1)},
        {{"axis", norm.axis}, {"epsilon", norm.epsilon}, {"momentum", norm.momentum}, {"unbiased", norm.unbiased}});
  });
}

Variable layer_norm(const Input& x, std::string_view name, const LayerNormOptions& norm, const Options& options) {
  return build_layer("layer_norm", x, name, options, [&](const Store& store) {
    Sizes shape;
    for (int axis = normalize_axis(norm.axis, x.rank()); axis < x.rank(); ++axis) shape.push_back(known_size(x, axis));
    const Variable scale = store.scale(shape);
    return dodiff::layer_norm(x, scale, store.shift(shape), norm);
  });
}

Variable group_norm(const Input& x, std::string_view name, Integer groups, const GroupNormOptions& norm,
                    const Options& options) {
  return build_layer("group_norm", x, name, options, [&](const Store& store) {
    const Sizes shape{known_size(x, norm.channels_last ? -1 : 1)};
    const Variable scale = store.scale(shape);
    return dodiff::group_norm(x, groups, scale, store.shift(shape), norm);
  });
}

Variable embedding(const Input& indices, std::string_view name, Integer rows, Integer features, DType dtype,
                   const Options& options) {
  return build_layer("embedding", indices, name, options, [&](Store& store) {
    check_count("rows", rows);
    check_count("features", features);
    store.set_dtype(dtype);
    return dodiff::embedding(store.weights("table", {.shape = {rows, features}}, init::normal()), indices);
  });
}

Variable dropout(const Input& x, Real rate) { return dropout_layer(x, rate); }

RecurrentResult lstm(const Input& x, std::string_view name, Integer units, const RecurrentOptions& sequence,
                     const Options& options) {
  return build_layer("lstm", x, name, options, [&](const Store& store) {
    RecurrentWeights weights = recurrent_weights(store, x, units, 4);
    weights.bias = store.bias("bias", {4 * units}, [&](const InitRequest& request) {
      const Tensor gates = Tensor::zeros(float32, request.shape);
      std::ranges::fill(gates.values<float>().subspan(units, units), 1);
      return gates.cast(request.dtype);
    });
    return dodiff::lstm(x, weights, sequence);
  });
}

RecurrentResult gru(const Input& x, std::string_view name, Integer units, const RecurrentOptions& sequence,
                    const Options& options) {
  return build_layer("gru", x, name, options, [&](const Store& store) {
    RecurrentWeights weights = recurrent_weights(store, x, units, 3);
    weights.bias = store.bias("bias", {3 * units});
    weights.hidden_bias = store.bias("hidden_bias", {3 * units});
    return dodiff::gru(x, weights, sequence);
  });
}

Variable multi_head_attention(const Input& x, const Input& context, std::string_view name,
                              const MultiHeadOptions& heads, const Options& options) {
  return build_layer("multi_head_attention", x, name, options, [&](const Store& store) {
    check_count("heads", heads.heads);
    const std::int64_t features = known_size(x, -1);
    if (features % heads.heads != 0) fail("{} heads do not divide the {} features of {}", heads.heads, features, x);
    const std::int64_t shared = heads.key_heads > 0 ? features / heads.heads * heads.key_heads : features;
    const auto matrix = [&](std::string_view role, std::int64_t in, std::int64_t out) {
      return store.weights(role, {.shape = {in, out}}, init::xavier_uniform());
    };
    const MultiHeadWeights weights{.query = matrix("query", features, features),
                                   .key = matrix("key", known_size(context, -1), shared),
                                   .value = matrix("value", known_size(context, -1), shared),
                                   .output = matrix("output", features, features),
                                   .query_bias = store.bias("query_bias", {features}),
                                   .key_bias = store.bias("key_bias", {shared}),
                                   .value_bias = store.bias("value_bias", {shared}),
                                   .output_bias = store.bias("output_bias", {features})};
    return dodiff::multi_head_attention(x, context, context, weights, heads);
  });
}

}  // namespace layers
}  // namespace dodiff
