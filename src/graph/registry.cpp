#include "graph/registry.hpp"

#include <algorithm>
#include <deque>
#include <mutex>
#include <unordered_map>

#include "base/message.hpp"

namespace dodiff {
namespace {

void validate(const OpDef& op) {
  if (op.name.empty()) fail("an op needs a name");
  if (!op.infer) fail("op \"{}\" has no shape rule (infer)", op.name);
  if (!op.kernel && !op.loop && !op.view && !op.decompose) {
    fail("op \"{}\" has no kernel, loop, view or decomposition", op.name);
  }
  if (op.accepts && !op.decompose) fail("op \"{}\" has `accepts` but no decomposition to fall back on", op.name);
  if (op.outputs.most == 0) fail("op \"{}\" has no outputs", op.name);
  if ((op.loop || op.view) && op.outputs.most != 1) fail("op \"{}\" has a loop or view, so one output", op.name);
  if ((op.loop || op.view) && op.inputs.least == 0) fail("op \"{}\" has a loop or view, so it needs an input", op.name);
  if (op.loop && !op.has(Trait::elementwise)) fail("op \"{}\" has a loop but not Trait::elementwise", op.name);
  const auto takes = [&](std::size_t count) { return op.inputs.least == count && op.inputs.most == count; };
  if ((op.has(Trait::commutative) || op.neutral_operand) && !takes(2)) {
    fail("op \"{}\" is commutative or has a neutral operand, so it needs two inputs", op.name);
  }
  if (op.has(Trait::linear) && (!takes(1) || op.outputs.most != 1)) {
    fail("op \"{}\" is linear, so it needs one input and one output", op.name);
  }
  for (const AttributeDef& attribute : op.attributes) {
    if (attribute.kind >= AttributeKind::variable) {
      fail(R"(op "{}": attribute "{}" cannot be declared as {})", op.name, attribute.name, attribute.kind);
    }
    if (std::ranges::count(op.attributes, attribute.name, &AttributeDef::name) > 1) {
      fail(R"(op "{}" declares attribute "{}" twice)", op.name, attribute.name);
    }
  }
}

class OpTable {
 public:
  const OpDef& add(OpDef op) {
    validate(op);
    if (find(op.name) != nullptr) fail("op \"{}\" is already registered", op.name);
    const OpDef& stored = ops_.emplace_back(std::move(op));
    try {
      by_name_.emplace(stored.name, &stored);
    } catch (...) {
      ops_.pop_back();
      throw;
    }
    return stored;
  }
  const OpDef* find(std::string_view name) const {
    const auto found = by_name_.find(name);
    return found == by_name_.end() ? nullptr : found->second;
  }
  const std::deque<OpDef>& ops() const { return ops_; }

 private:
  std::deque<OpDef> ops_;
  std::unordered_map<std::string_view, const OpDef*> by_name_;
};

// The built-in table never changes, so most look-ups take no lock.
struct Registry {
  Registry() {
    for (OpDef& op : builtin_ops()) builtin.add(std::move(op));
  }
  OpTable builtin;
  OpTable users;
  std::mutex users_lock;
};

Registry& registry() {
  // Never destroyed: a graph in a static variable may outlive any other static.
  static auto* const instance = new Registry;
  return *instance;
}

const OpDef* find_op(std::string_view name) {
  if (const OpDef* op = registry().builtin.find(name)) return op;
  const std::scoped_lock lock(registry().users_lock);
  return registry().users.find(name);
}

const OpDef& op_with(std::string OpDef::* field, std::vector<std::string> OpDef::* others, std::string_view name,
                     std::string_view complaint) {
  std::vector<std::string> names;
  // A user's op never takes a name from a built-in one.
  std::vector<const OpDef*> ops = registered_ops();
  std::erase_if(ops, [](const OpDef* op) { return !is_builtin(*op); });
  for (const OpDef* op : user_ops()) ops.push_back(op);
  for (const OpDef* op : ops) {
    const auto first = static_cast<std::ptrdiff_t>(names.size());
    if (!(op->*field).empty()) names.push_back(op->*field);
    if (others != nullptr) names.insert(names.end(), (op->*others).begin(), (op->*others).end());
    if (std::find(names.begin() + first, names.end(), name) != names.end()) return *op;
  }
  fail("{} \"{}\"{}", complaint, name, suggestion(name, names));
}

}  // namespace

const OpDef& register_op(OpDef op) {
  if (registry().builtin.find(op.name) != nullptr) fail("op \"{}\" is already registered", op.name);
  const std::scoped_lock lock(registry().users_lock);
  return registry().users.add(std::move(op));
}

const OpDef& op_named(std::string_view name) {
  const OpDef* op = find_op(name);
  return op != nullptr ? *op : op_with(&OpDef::name, nullptr, name, "unknown op");
}

const OpDef& op_for_onnx(std::string_view onnx_name) {
  return op_with(&OpDef::onnx_name, &OpDef::other_onnx_names, onnx_name, "no op has the ONNX name");
}

const OpDef& op_for_tensorflow(std::string_view tensorflow_name) {
  return op_with(&OpDef::tensorflow_name, &OpDef::other_tensorflow_names, tensorflow_name,
                 "no op has the TensorFlow name");
}

bool has_op(std::string_view name) { return find_op(name) != nullptr; }

bool is_builtin(const OpDef& op) { return registry().builtin.find(op.name) == &op; }

bool is_user_op(const OpDef& op) { return !is_builtin(op) && find_op(op.name) == &op; }

std::vector<const OpDef*> user_ops() {
  std::vector<const OpDef*> all;
  const std::scoped_lock lock(registry().users_lock);
  for (const OpDef& op : registry().users.ops()) all.push_back(&op);
  return all;
}

std::vector<const OpDef*> registered_ops() {
  std::vector<const OpDef*> all = user_ops();
  for (const OpDef& op : registry().builtin.ops()) all.push_back(&op);
  std::ranges::sort(all, {}, &OpDef::name);
  return all;
}

}  // namespace dodiff
