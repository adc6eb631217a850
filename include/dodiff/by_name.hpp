#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "dodiff/compiler.h"
#include "dodiff/lbfgs.hpp"
#include "dodiff/optimizers.hpp"

/// @file
/// @ingroup training
/// Optimisers and layers that a program chooses by name at run time, as the command and the C API do.
///
/// A setting has the name and the default of the member that it sets, such as "lr" for Adam::lr. An unknown setting is
/// an error.

namespace dodiff {

/// Returns the names that optimizer_named() accepts, sorted. Each is the name of a type in lower case, such as "adamw".
DODIFF_API std::vector<std::string> optimizer_names();
/// Returns the optimiser with this name and these settings. "lr" may be a number or a variable. Every optimiser but
/// "lbfgs" also takes the settings of a Recipe: "accumulate", "clip_value", "clip_norm", "l1" and "l2".
DODIFF_API std::variant<Optimizer, LBFGS> optimizer_named(std::string_view name, const Attributes& settings = {});

/// Returns the kinds that add_layer() accepts, sorted. They are the names of the functions in layers.hpp.
DODIFF_API std::vector<std::string> layer_kinds();
/// Adds a layer, and returns its results. "lstm" gives the outputs, the hidden state and the cell, and "gru" gives the
/// first two. "multi_head_attention" takes the context as an optional second input. Every other layer has one input.
///
/// The settings are the layer's other arguments, such as "units", and the members of its options. Initialisers and
/// gate activations keep their defaults.
DODIFF_API Variables add_layer(std::string_view kind, std::string_view name, const Variables& inputs,
                               const Attributes& settings = {});

/// Ties the name of a setting to the object that receives its value. See read_settings().
struct Setting {
  /// @{
  /// Ties `setting_name` to `target`, whose type decides the kind of value.
  DODIFF_API Setting(std::string_view setting_name, bool& target);
  DODIFF_API Setting(std::string_view setting_name, int& target);
  DODIFF_API Setting(std::string_view setting_name, std::int64_t& target);
  DODIFF_API Setting(std::string_view setting_name, Integer& target);
  DODIFF_API Setting(std::string_view setting_name, double& target);
  DODIFF_API Setting(std::string_view setting_name, std::optional<double>& target);
  DODIFF_API Setting(std::string_view setting_name, DType& target);
  DODIFF_API Setting(std::string_view setting_name, std::string& target);
  DODIFF_API Setting(std::string_view setting_name, Sizes& target);
  DODIFF_API Setting(std::string_view setting_name, Integers& target);
  DODIFF_API Setting(std::string_view setting_name, Variable& target);
  DODIFF_API Setting(std::string_view setting_name, Rate& target);
  /// @}

  /// The setting's name.
  std::string_view name;
  /// The kind that a value is converted to, as an op's attribute is.
  AttributeKind kind;
  /// Whether a variable is accepted too, as it is.
  bool takes_variable = false;
  /// Stores a value in the target.
  std::function<void(const Attribute&)> store;
};

/// Stores each given value in the setting of the same name. Throws for an unknown name or a value of the wrong kind,
/// with `subject` in the message.
DODIFF_API void read_settings(std::string_view subject, const Attributes& given, const std::vector<Setting>& settings);

}  // namespace dodiff
