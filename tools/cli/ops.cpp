#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <dodiff/op.hpp>
#include <nlohmann/json.hpp>

#include "commands.hpp"
#include "terminal.hpp"

namespace dodiff::tools {
namespace {

std::string counted(const Arity& arity) {
  if (arity.most == Arity::kAny) return fmt::format("{} or more", arity.least);
  return arity.least == arity.most ? fmt::to_string(arity.least) : fmt::format("{} to {}", arity.least, arity.most);
}

void print_json(const std::vector<const OpDef*>& ops) {
  std::vector<std::string> lines;
  lines.reserve(ops.size());
  for (const OpDef* op : ops) {
    auto attributes = nlohmann::ordered_json::array();
    for (const AttributeDef& attribute : op->attributes) {
      attributes.push_back({{"name", attribute.name}, {"kind", to_string(attribute.kind)}});
      if (attribute.default_value) attributes.back()["default"] = to_string(*attribute.default_value);
    }
    const nlohmann::ordered_json record{
        {"name", op->name},
        {"onnx", op->onnx_name},
        {"tensorflow", op->tensorflow_name},
        {"differentiable", op->is_differentiable()},
        {"samediff", op->samediff_names},
        {"other_onnx", op->other_onnx_names},
        {"other_tensorflow", op->other_tensorflow_names},
        {"summary", op->summary},
        {"inputs", counted(op->inputs)},
        {"outputs", counted(op->outputs)},
        {"attributes", attributes},
    };
    lines.push_back(record.dump());
  }
  print_result("[\n{}\n]\n", fmt::join(lines, ",\n"));
}

void print_foreign_names(std::string_view format, const std::string& first, const std::vector<std::string>& others) {
  if (!first.empty())
    print_result("  {}: {}{}{}\n", format, first, others.empty() ? "" : ", ", fmt::join(others, ", "));
}

void print_record(const OpDef& op) {
  print_result("{}: {}\n  inputs: {}\n  outputs: {}\n  differentiable: {}\n", op.name, op.summary, counted(op.inputs),
               counted(op.outputs), op.is_differentiable() ? "yes" : "no");
  for (const AttributeDef& attribute : op.attributes) {
    print_result("  attribute {}: {}, {}\n", attribute.name, to_string(attribute.kind),
                 attribute.default_value ? "by default " + to_string(*attribute.default_value) : "required");
  }
  print_foreign_names("ONNX", op.onnx_name, op.other_onnx_names);
  print_foreign_names("TensorFlow", op.tensorflow_name, op.other_tensorflow_names);
  if (!op.samediff_names.empty()) print_result("  SameDiff: {}\n", fmt::join(op.samediff_names, ", "));
}

}  // namespace

void OpsCommand::operator()() const {
  std::vector<const OpDef*> ops = names.empty() ? registered_ops() : std::vector<const OpDef*>{};
  for (const std::string& name : names) ops.push_back(&op_named(name));
  if (json) {
    print_json(ops);
  } else if (!names.empty()) {
    for (const OpDef* op : ops) print_record(*op);
  } else {
    std::size_t width = 0;
    for (const OpDef* op : ops) width = std::max(width, op->name.size());
    for (const OpDef* op : ops) print_result("{:<{}}  {}\n", op->name, width, op->summary);
  }
}

}  // namespace dodiff::tools
