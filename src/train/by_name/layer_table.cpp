#include <array>

#include "dodiff/by_name.hpp"
#include "dodiff/layers.hpp"
#include "train/by_name/table.hpp"

namespace dodiff {
namespace {

struct LayerCall {
  // Reads the layer's own settings, of which the first `required` must be given.
  void read_own(std::size_t required, const std::vector<Setting>& settings) const {
    const std::string subject = message("{} \"{}\"", kind, name);
    read_settings(subject, given, settings);
    for (const Setting& setting : std::span(settings).first(required)) {
      if (!given.contains(setting.name)) fail("{}: the setting \"{}\" is required", subject, setting.name);
    }
  }
  // Also reads those of every layer with parameters.
  layers::Options read(std::size_t required, std::vector<Setting> settings) const {
    layers::Options options;
    settings.insert(settings.end(), {{"bias", options.bias}, {"frozen", options.frozen}, {"share", options.share}});
    read_own(required, settings);
    return options;
  }

  std::string_view kind;
  std::string_view name;
  const Variables& inputs;
  const Attributes& given;
};

Variables add_dense(const LayerCall& call) {
  std::int64_t units = 0;
  const layers::Options options = call.read(1, {{"units", units}});
  return {layers::dense(call.inputs[0], call.name, units, options)};
}

Variables add_conv(const LayerCall& call) {
  std::int64_t channels = 0;
  Sizes kernel;
  ConvOptions window;
  const layers::Options options = call.read(2, {{"channels", channels},
                                                {"kernel", kernel},
                                                {"strides", window.strides},
                                                {"dilations", window.dilations},
                                                {"pads", window.pads},
                                                {"same", window.same},
                                                {"groups", window.groups},
                                                {"channels_last", window.channels_last}});
  return {layers::conv(call.inputs[0], call.name, channels, kernel, window, options)};
}

Variables add_batch_norm(const LayerCall& call) {
  BatchNormOptions norm;
  const layers::Options options = call.read(
      0, {{"axis", norm.axis}, {"epsilon", norm.epsilon}, {"momentum", norm.momentum}, {"unbiased", norm.unbiased}});
  return {layers::batch_norm(call.inputs[0], call.name, norm, options)};
}

Variables add_layer_norm(const LayerCall& call) {
  LayerNormOptions norm;
  const layers::Options options = call.read(0, {{"axis", norm.axis}, {"epsilon", norm.epsilon}});
  return {layers::layer_norm(call.inputs[0], call.name, norm, options)};
}

Variables add_group_norm(const LayerCall& call) {
  std::int64_t groups = 0;
  GroupNormOptions norm;
  const layers::Options options =
      call.read(1, {{"groups", groups}, {"epsilon", norm.epsilon}, {"channels_last", norm.channels_last}});
  return {layers::group_norm(call.inputs[0], call.name, groups, norm, options)};
}

Variables add_embedding(const LayerCall& call) {
  std::int64_t rows = 0;
  std::int64_t features = 0;
  DType dtype = float32;
  const layers::Options options = call.read(2, {{"rows", rows}, {"features", features}, {"dtype", dtype}});
  return {layers::embedding(call.inputs[0], call.name, rows, features, dtype, options)};
}

Variables add_dropout(const LayerCall& call) {
  double rate = 0;
  call.read_own(1, {{"rate", rate}});
  return {layers::dropout(call.inputs[0], rate)};
}

std::vector<Setting> recurrent_settings(std::int64_t& units, RecurrentOptions& sequence) {
  return {{"units", units},
          {"hidden", sequence.hidden},
          {"lengths", sequence.lengths},
          {"reverse", sequence.reverse},
          {"batch_first", sequence.batch_first},
          {"clip", sequence.clip}};
}

Variables add_lstm(const LayerCall& call) {
  std::int64_t units = 0;
  RecurrentOptions sequence;
  std::vector<Setting> settings = recurrent_settings(units, sequence);
  settings.insert(
      settings.end(),
      {{"cell", sequence.cell}, {"cell_clip", sequence.cell_clip}, {"couple_gates", sequence.couple_gates}});
  const layers::Options options = call.read(1, settings);
  const RecurrentResult result = layers::lstm(call.inputs[0], call.name, units, sequence, options);
  return {result.outputs, result.hidden, result.cell};
}

Variables add_gru(const LayerCall& call) {
  std::int64_t units = 0;
  RecurrentOptions sequence;
  std::vector<Setting> settings = recurrent_settings(units, sequence);
  settings.emplace_back("linear_before_reset", sequence.linear_before_reset);
  const layers::Options options = call.read(1, settings);
  const RecurrentResult result = layers::gru(call.inputs[0], call.name, units, sequence, options);
  return {result.outputs, result.hidden};
}

Variables add_multi_head_attention(const LayerCall& call) {
  MultiHeadOptions heads;
  std::string alignment = "last_key";
  const layers::Options options = call.read(1, {{"heads", heads.heads},
                                                {"key_heads", heads.key_heads},
                                                {"causal", heads.causal},
                                                {"scale", heads.scale},
                                                {"mask", heads.mask},
                                                {"key_mask", heads.key_mask},
                                                {"alignment", alignment}});
  if (alignment == "first_key") {
    heads.alignment = CausalAlignment::first_key;
  } else if (alignment != "last_key") {
    fail(R"({} "{}": the alignment must be "first_key" or "last_key", not "{}")", call.kind, call.name, alignment);
  }
  return {layers::multi_head_attention(call.inputs.front(), call.inputs.back(), call.name, heads, options)};
}

struct LayerRow {
  std::string_view name;
  Variables (*add)(const LayerCall&);
  bool takes_context = false;
};

constexpr auto kLayers = std::to_array<LayerRow>({
    {"batch_norm", add_batch_norm},
    {"conv", add_conv},
    {"dense", add_dense},
    {"dropout", add_dropout},
    {"embedding", add_embedding},
    {"group_norm", add_group_norm},
    {"gru", add_gru},
    {"layer_norm", add_layer_norm},
    {"lstm", add_lstm},
    {"multi_head_attention", add_multi_head_attention, true},
});

}  // namespace

std::vector<std::string> layer_kinds() { return train::names_in(kLayers); }

Variables add_layer(std::string_view kind, std::string_view name, const Variables& inputs, const Attributes& settings) {
  const LayerRow& row = train::row_named(kLayers, "layer", kind);
  if (inputs.empty() || inputs.size() > (row.takes_context ? 2U : 1U)) {
    fail("{} \"{}\": it takes {}, but is given {}", kind, name, row.takes_context ? "1 or 2 inputs" : "1 input",
         inputs.size());
  }
  return row.add({.kind = kind, .name = name, .inputs = inputs, .given = settings});
}

}  // namespace dodiff
