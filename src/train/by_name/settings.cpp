#include <utility>

#include "base/message.hpp"
#include "dodiff/by_name.hpp"
#include "graph/inference.hpp"

namespace dodiff {
namespace {

template <class Value, class Target>
std::function<void(const Attribute&)> store_as(Target& target) {
  return [&target](const Attribute& value) { target = value.as<Value>(); };
}

}  // namespace

Setting::Setting(std::string_view setting_name, bool& target)
    : name(setting_name), kind(AttributeKind::flag), store(store_as<bool>(target)) {}

Setting::Setting(std::string_view setting_name, int& target)
    : name(setting_name), kind(AttributeKind::integer), store([setting_name, &target](const Attribute& value) {
        const std::int64_t number = value.as<std::int64_t>();
        if (!std::in_range<int>(number)) fail("{} is out of range for \"{}\"", number, setting_name);
        target = static_cast<int>(number);
      }) {}

Setting::Setting(std::string_view setting_name, std::int64_t& target)
    : name(setting_name), kind(AttributeKind::integer), store(store_as<std::int64_t>(target)) {}

Setting::Setting(std::string_view setting_name, Integer& target)
    : name(setting_name), kind(AttributeKind::integer), store(store_as<std::int64_t>(target)) {}

Setting::Setting(std::string_view setting_name, double& target)
    : name(setting_name), kind(AttributeKind::real), store(store_as<double>(target)) {}

Setting::Setting(std::string_view setting_name, std::optional<double>& target)
    : name(setting_name), kind(AttributeKind::real), store(store_as<double>(target)) {}

Setting::Setting(std::string_view setting_name, DType& target)
    : name(setting_name), kind(AttributeKind::type), store(store_as<DType>(target)) {}

Setting::Setting(std::string_view setting_name, std::string& target)
    : name(setting_name), kind(AttributeKind::text), store(store_as<std::string>(target)) {}

Setting::Setting(std::string_view setting_name, Sizes& target)
    : name(setting_name), kind(AttributeKind::integers), store(store_as<Sizes>(target)) {}

Setting::Setting(std::string_view setting_name, Integers& target)
    : name(setting_name), kind(AttributeKind::integers), store([&target](const Attribute& value) { target = value; }) {}

Setting::Setting(std::string_view setting_name, Variable& target)
    : name(setting_name), kind(AttributeKind::variable), store(store_as<Variable>(target)) {}

Setting::Setting(std::string_view setting_name, Rate& target)
    : name(setting_name), kind(AttributeKind::real), takes_variable(true), store([&target](const Attribute& value) {
        target = value.kind() == AttributeKind::variable ? Rate(value.as<Variable>()) : Rate(value.as<double>());
      }) {}

void read_settings(std::string_view subject, const Attributes& given, const std::vector<Setting>& settings) try {
  // Settings are checked and converted as the attributes of an op are.
  OpDef record{.name = "it"};
  for (const Setting& setting : settings) {
    const auto found = given.find(setting.name);
    if (found == given.end()) {
      record.attributes.emplace_back(std::string(setting.name), Attribute(false));
    } else {
      const bool stays_variable = setting.takes_variable && found->second.kind() == AttributeKind::variable;
      record.attributes.emplace_back(std::string(setting.name),
                                     stays_variable ? AttributeKind::variable : setting.kind);
    }
  }
  const std::vector<Attribute> values = complete_attributes(record, given);
  for (std::size_t i = 0; i < settings.size(); ++i) {
    if (given.contains(settings[i].name)) settings[i].store(values[i]);
  }
} catch (const Error&) {
  rethrow_within(subject);
}

}  // namespace dodiff
