#include "runtime/plan.hpp"

#include <array>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "dodiff/io.hpp"

namespace dodiff::runtime {
namespace {

template <class Text>
std::string list_of(const std::vector<Plan::Operand>& operands, const Text& text_of) {
  std::vector<std::string> texts;
  texts.reserve(operands.size());
  for (const Plan::Operand& operand : operands) texts.push_back(text_of(operand));
  return join(texts);
}

std::string quoted(const std::string& text) { return message("\"{}\"", printable(text)); }

std::string place_of(const Plan& plan, const Plan::Operand& operand) {
  constexpr std::array kRegions{"arena", "input", "output", "constant"};
  const Plan::Buffer& buffer = plan.buffers[operand.buffer];
  std::string text = message("{} {}", kRegions.at(static_cast<std::size_t>(buffer.region)), buffer.place);
  if (operand.offset != 0) text += message(" from element {}", operand.offset);
  if (!operand.strides.empty()) text += message(" by {}", operand.strides);
  return text;
}

}  // namespace

ProfileEvent event_of(const Plan::Step& step) {
  double bytes = 0;
  const auto type_of = [&](const Plan::Operand& operand) {
    bytes += static_cast<double>(nominal_bytes(operand.type));
    return to_string(operand.type);
  };
  std::string signature = message("({}) -> {}", list_of(step.inputs, type_of), list_of(step.outputs, type_of));
  return {.op = step.op, .name = step.name, .signature = std::move(signature), .flops = step.flops, .bytes = bytes};
}

std::string step_text(const ProfileEvent& event) {
  return message("{} {} {}", event.op, quoted(event.name), event.signature);
}

std::string describe(const Plan& plan, bool with_buffers, const std::string& indent) {
  const auto place = [&](const Plan::Operand& operand) { return place_of(plan, operand); };
  std::string text = message("{}{} steps, {} bytes of arena\n", indent, plan.steps.size(), plan.workspace_bytes);
  for (std::size_t index = 0; const Plan::Step& step : plan.steps) {
    text += message("{}{:>4}  {}{}\n", indent, index++, step_text(event_of(step)), step.parallel ? ", parallel" : "");
    if (with_buffers) {
      text += message("{}        ({}) -> {}{}\n", indent, list_of(step.inputs, place), list_of(step.outputs, place),
                      step.attributes.empty() ? "" : ", with " + quoted(step.attributes));
    }
    for (const Plan::Body& body : step.bodies) text += describe(*body.plan, with_buffers, indent + "      ");
  }
  return text;
}

}  // namespace dodiff::runtime
