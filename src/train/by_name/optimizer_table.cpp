#include <array>

#include "dodiff/by_name.hpp"
#include "train/by_name/table.hpp"

namespace dodiff {
namespace {

using AnyOptimizer = std::variant<Optimizer, LBFGS>;

// The members other than `lr` and `weight_decay`, which every rule has. Without an overload, a rule is a kind of Adam.
template <class Rule>
std::vector<Setting> own_settings(Rule& rule) {
  return {{"beta1", rule.beta1}, {"beta2", rule.beta2}, {"epsilon", rule.epsilon}};
}
std::vector<Setting> own_settings(Nadam& rule) {
  std::vector<Setting> settings = own_settings<Nadam>(rule);
  settings.emplace_back("momentum_decay", rule.momentum_decay);
  return settings;
}
std::vector<Setting> own_settings(SGD& rule) { return {{"momentum", rule.momentum}, {"nesterov", rule.nesterov}}; }
std::vector<Setting> own_settings(AdaGrad& rule) {
  return {{"initial_sum", rule.initial_sum}, {"epsilon", rule.epsilon}};
}
std::vector<Setting> own_settings(AdaDelta& rule) { return {{"rho", rule.rho}, {"epsilon", rule.epsilon}}; }
std::vector<Setting> own_settings(RMSProp& rule) {
  return {{"alpha", rule.alpha}, {"epsilon", rule.epsilon}, {"momentum", rule.momentum}, {"centered", rule.centered}};
}

Recipe read_recipe(std::string_view name, const Attributes& given, std::vector<Setting> settings, Rate& lr,
                   double& weight_decay) {
  Recipe recipe;
  settings.insert(settings.end(), {{"lr", lr},
                                   {"weight_decay", weight_decay},
                                   {"accumulate", recipe.accumulate},
                                   {"clip_value", recipe.clip_value},
                                   {"clip_norm", recipe.clip_norm},
                                   {"l1", recipe.l1},
                                   {"l2", recipe.l2}});
  read_settings(name, given, settings);
  return recipe;
}

template <class Rule>
AnyOptimizer make_rule(std::string_view name, const Attributes& given) {
  Rule rule;
  Recipe recipe = read_recipe(name, given, own_settings(rule), rule.lr, rule.weight_decay);
  recipe.optimizer = rule;
  return Optimizer(recipe);
}

AnyOptimizer make_lbfgs(std::string_view name, const Attributes& given) {
  LBFGS search;
  read_settings(name, given,
                {{"iterations", search.iterations}, {"history", search.history}, {"tolerance", search.tolerance}});
  return search;
}

struct OptimizerRow {
  std::string_view name;
  AnyOptimizer (*make)(std::string_view name, const Attributes& given);
};

constexpr auto kOptimizers = std::to_array<OptimizerRow>({
    {"adabelief", make_rule<AdaBelief>},
    {"adadelta", make_rule<AdaDelta>},
    {"adagrad", make_rule<AdaGrad>},
    {"adam", make_rule<Adam>},
    {"adamax", make_rule<AdaMax>},
    {"adamw", make_rule<AdamW>},
    {"amsgrad", make_rule<AMSGrad>},
    {"lbfgs", make_lbfgs},
    {"nadam", make_rule<Nadam>},
    {"rmsprop", make_rule<RMSProp>},
    {"sgd", make_rule<SGD>},
});

}  // namespace

std::vector<std::string> optimizer_names() { return train::names_in(kOptimizers); }

std::variant<Optimizer, LBFGS> optimizer_named(std::string_view name, const Attributes& settings) {
  return train::row_named(kOptimizers, "optimiser", name).make(name, settings);
}

}  // namespace dodiff
