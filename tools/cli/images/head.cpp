#include "images/head.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <dodiff/edit.hpp>
#include <dodiff/error.hpp>
#include <dodiff/op.hpp>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <utility>

#include "inputs.hpp"

namespace dodiff::tools {
namespace {

// New weights are this share of the usual ones, so that the first steps do not spoil the backbone with their errors.
constexpr double kInitialScale = 0.1;

bool is_result(const Variable& variable) { return variable.kind() == VariableKind::result; }

// A node that applies a matrix of weights.
struct Layer {
  Node node;
  // The places of its weights and of its features among its inputs.
  std::size_t weights = 1;
  std::size_t features = 0;
  // The axis of the weights that has the classes.
  std::size_t class_axis = 0;
};

// The last layers before an output. There are several if the model adds up their scores.
class LastLayers {
 public:
  explicit LastLayers(const Variable& output)
      : varying_(ids_depending_on(VariableKind::placeholder, output.graph().variables())) {
    const std::string failure = fmt::format("the last layer before {} was not found", to_string(output));
    std::set<std::uint32_t> seen;
    for (Variables pending{output}; !pending.empty();) {
      const Variable variable = pending.back();
      pending.pop_back();
      const bool is_size = variable.dtype() == int64 || variable.dtype() == int32;
      if (!varies(variable) || is_size || !seen.insert(variable.id()).second) continue;
      if (!is_result(variable)) throw Error(failure + ": no matrix product or convolution lies on the way to it");
      const Node node = variable.node();
      if (const std::optional<Layer> layer = as_layer(node)) {
        layers.emplace(variable.id(), *layer);
        continue;
      }
      for (const Variable& input : node.inputs()) {
        if (is_stored_matrix(input)) {
          throw Error(fmt::format(R"({}: "{}" is a {}, not a plain matrix product or convolution)", failure,
                                  node.name(), node.op().name));
        }
        pending.push_back(input);
      }
    }
    if (layers.empty()) throw Error(failure + "; name the scores with --output");
  }

  // Whether the variable depends on an input.
  bool varies(const Variable& variable) const { return varying_.contains(variable.id()); }

  // By the ids of their results.
  std::map<std::uint32_t, Layer> layers;

 private:
  bool is_stored_matrix(const Variable& variable) const {
    const Shape shape = variable.shape();
    return !varies(variable) && is_floating(variable.dtype()) && shape.is_static() &&
           std::ranges::count_if(shape.sizes(), [](std::int64_t size) { return size > 1; }) > 1;
  }

  std::optional<Layer> as_layer(const Node& node) const {
    const std::string& op = node.op().name;
    const Variables inputs = node.inputs();
    const Attributes attributes = node.attributes();
    Layer layer{.node = node};
    if (op == "matmul" && varies(inputs[1])) {
      std::swap(layer.weights, layer.features);
      layer.class_axis = attributes.at("transpose_a").as<bool>() ? 1 : 0;
    } else if (op == "matmul") {
      layer.class_axis = attributes.at("transpose_b").as<bool>() ? 0 : 1;
    } else if (op == "linear" || op == "linear_relu") {
      layer.class_axis = 1;
    } else if (op != "conv" || attributes.at("groups").as<std::int64_t>() != 1) {
      return std::nullopt;
    }
    const Variable& weights = inputs[layer.weights];
    const bool fits = !varies(weights) && is_floating(weights.dtype()) && weights.shape().is_static() &&
                      (op == "conv" || weights.rank() == 2);
    return fits ? std::optional(layer) : std::nullopt;
  }

  std::set<std::uint32_t> varying_;
};

// Builds the last layers again, and every node behind them that the outputs need.
class HeadBuilder {
 public:
  HeadBuilder(const Variable& output, std::int64_t classes, std::uint64_t seed)
      : model_(output.graph()), last_(output), seed_(seed) {
    const Layer& layer = last_.layers.begin()->second;
    old_width_ = layer.node.inputs()[layer.weights].shape().sizes()[layer.class_axis];
    width_ = old_width_ == 1 && classes == 2 ? 1 : classes;
  }

  // Returns the new outputs.
  Variables rebuild(Variables outputs) {
    for (const Variable& variable : dependencies(outputs)) {
      if (is_result(variable) && !rebuilt_.contains(variable.id())) visit(variable.node());
    }
    for (Variable& output : outputs) output = present(output);
    return outputs;
  }

  // Once the old variables are removed, the new ones take their names. Weights that another layer shares keep theirs.
  void hand_over_names() {
    for (auto& [made_up, name] : names_) {
      if (!model_.contains(made_up)) continue;
      while (model_.contains(name)) name += "_new";
      rename(model_[made_up], name);
    }
  }

 private:
  Variable present(const Variable& variable) const {
    const auto found = rebuilt_.find(variable.id());
    return found == rebuilt_.end() ? variable : found->second;
  }

  void visit(const Node& node) {
    const Variables old_inputs = node.inputs();
    const Variables old_results = node.outputs();
    const auto layer = last_.layers.find(old_results[0].id());
    const auto scores =
        std::ranges::find_if(old_inputs, [&](const Variable& input) { return rebuilt_.contains(input.id()); });
    bool is_affected = layer != last_.layers.end() || scores != old_inputs.end();
    Attributes attributes = node.attributes();
    for (auto& [name, attribute] : attributes) {
      if (attribute.kind() != AttributeKind::variable || !rebuilt_.contains(attribute.as<Variable>().id())) continue;
      attribute = present(attribute.as<Variable>());
      is_affected = true;
    }
    if (!is_affected) return;

    Variables inputs = old_inputs;
    for (std::size_t place = 0; place < inputs.size(); ++place) {
      if (layer != last_.layers.end() && place == layer->second.weights) {
        inputs[place] = new_weights(layer->second);
      } else if (has_value_for_each_class(old_inputs[place])) {
        inputs[place] = new_class_values(node, place, scores == old_inputs.end() ? old_inputs[place] : *scores);
      } else {
        inputs[place] = present(old_inputs[place]);
      }
    }
    std::string op = node.op().name;
    if (drops_class_axis(node)) {
      op = "reshape";
      inputs.resize(1);
      attributes = {{"shape", Sizes{-1, width_}}};
    } else if (op == "reshape" && inputs[0].shape() != old_inputs[0].shape()) {
      adjust_shape(attributes.at("shape"), old_results[0].shape());
    } else if (op == "relu" && inputs[0].shape().has_rank() && inputs[0].rank() > 2) {
      // SqueezeNet rectifies its maps of scores. A new class whose map fell below 0 would never get a gradient again.
      op = "identity";
    }
    const Variables results = add_node(model_, op, inputs, attributes);
    for (std::size_t index = 0; index < results.size(); ++index) {
      rebuilt_.emplace(old_results[index].id(), results[index]);
      names_.emplace_back(results[index].name(), old_results[index].name());
    }
  }

  // Whether the node turns a column of single scores into a vector, which has no room for more classes.
  bool drops_class_axis(const Node& node) const {
    if (old_width_ != 1 || width_ == 1 || !node.op().view) return false;
    const Shape before = node.inputs()[0].shape();
    const Shape after = node.outputs()[0].shape();
    return before.has_rank() && before.rank() > 1 && after.has_rank() && after.rank() == 1;
  }

  // The stored variable from which `operand` is computed, as by a transpose or a cast.
  static Variable stored_behind(const Variable& operand) {
    Variables stored = dependencies({operand});
    std::erase_if(stored, is_result);
    const auto weight = [](const Variable& variable) {
      return std::pair(variable.kind() != VariableKind::constant, variable.shape().element_count().size());
    };
    return stored.empty() ? operand : std::ranges::max(stored, {}, weight);
  }

  Variable add_in_place_of(const Variable& operand, VariableKind kind, const Tensor& value) {
    Variable added = kind == VariableKind::parameter ? model_.parameter("", value)
                     : kind == VariableKind::state   ? model_.state("", value)
                                                     : model_.constant(value);
    names_.emplace_back(added.name(), stored_behind(operand).name());
    return added;
  }

  Variable new_weights(const Layer& layer) {
    const Variable old = layer.node.inputs()[layer.weights];
    Sizes shape = old.shape().sizes();
    const std::int64_t features = old.shape().element_count().size() / std::max<std::int64_t>(old_width_, 1);
    shape[layer.class_axis] = width_;
    const double bound = kInitialScale / std::sqrt(std::max<std::int64_t>(features, 1));
    const auto seed = static_cast<std::int64_t>(seed_++ % (std::uint64_t{1} << 62U));
    return add_in_place_of(old, VariableKind::parameter, Tensor::uniform(old.dtype(), shape, seed, -bound, bound));
  }

  // A bias has one, and so do a batch norm's statistics.
  bool has_value_for_each_class(const Variable& operand) const {
    const Shape shape = operand.shape();
    return !last_.varies(operand) && !rebuilt_.contains(operand.id()) && is_floating(operand.dtype()) &&
           shape.is_static() && shape.rank() > 0 && shape.element_count() == old_width_;
  }

  // Returns a value for each new class that leaves its score unchanged.
  Variable new_class_values(const Node& node, std::size_t place, const Variable& scores) {
    const Variable old = node.inputs()[place];
    Sizes shape = old.shape().sizes();
    auto axis = std::ranges::max_element(shape);
    // With one old class, only the scores show on which axis the classes are.
    for (int back = 1; old_width_ == 1 && back <= std::min(old.rank(), scores.rank()); ++back) {
      if (scores.shape()[-back] != present(scores).shape()[-back]) axis = shape.end() - back;
    }
    *axis = width_;
    const std::string& op = node.op().name;
    const bool is_norm = op.find("_norm") != std::string::npos;
    // A norm's inputs are the scores, a scale, a bias, a mean and a variance.
    const bool is_factor = op == "prelu" || (is_norm && (place == 1 || place == 4));
    const double neutral = node.op().neutral_operand.value_or(is_factor ? 1 : 0);
    const VariableKind kind = is_norm && place >= 3 ? stored_behind(old).kind() : VariableKind::parameter;
    return add_in_place_of(old, kind, Tensor::full(old.dtype(), shape, neutral));
  }

  // Puts the new number of classes into a reshape's target. A computed target is replaced by the shape that it gave.
  void adjust_shape(Attribute& target, const Shape& old_result) const {
    Sizes sizes;
    if (target.kind() == AttributeKind::integers) {
      sizes = target.as<Sizes>();
    } else if (old_result.has_rank()) {
      for (const Dim size : old_result.dims()) sizes.push_back(size.is_static() ? size.size() : -1);
    }
    const auto classes = std::ranges::find(std::views::reverse(sizes), old_width_);
    if (std::ranges::count(sizes, -1) > 1 || classes == sizes.rend()) return;
    *classes = width_;
    target = sizes;
  }

  Graph model_;
  LastLayers last_;
  std::uint64_t seed_;
  std::int64_t old_width_ = 0;
  std::int64_t width_ = 0;
  // The new variables, by the ids of the old.
  std::map<std::uint32_t, Variable> rebuilt_;
  // The name of each new variable, and that of the one that it replaces.
  std::vector<std::pair<std::string, std::string>> names_;
};

}  // namespace

Variable replace_head(const Variable& output, std::int64_t classes, std::uint64_t seed) try {
  const Graph model = output.graph();
  HeadBuilder builder(output, classes, seed);
  Variables kept = model.outputs();
  kept.push_back(output);
  try {
    kept = builder.rebuild(kept);
  } catch (const Error& error) {
    if (kept.size() <= 2) throw;
    throw Error("", error, "; name the scores with --output, or drop the other outputs with convert --output");
  }
  Variable result = kept.back();
  model.set_outputs({kept.begin(), kept.end() - 1});
  for (const Variable& input : model.placeholders()) kept.push_back(input);
  prune(model, kept);
  builder.hand_over_names();

  // Other tools keep the names of the old classes under these keys.
  Metadata metadata = model.metadata();
  for (const char* key : {"names", "labels", "class_names", "id2label", "label2id"}) metadata.erase(key);
  model.set_metadata(std::move(metadata));
  return result;
} catch (const Error& error) {
  throw Error("--replace-head: ", error);
}

Variables backbone_parameters(const Variable& output) try {
  Variables features;
  const LastLayers last(output);
  for (const auto& [id, layer] : last.layers) features.push_back(layer.node.inputs()[layer.features]);
  Variables parameters = dependencies(features);
  std::erase_if(parameters, [](const Variable& variable) { return variable.kind() != VariableKind::parameter; });
  return parameters;
} catch (const Error& error) {
  throw Error("--freeze: ", error);
}

}  // namespace dodiff::tools
