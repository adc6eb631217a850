#include "interpreter/finite_check.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "base/sizes.hpp"
#include "ops/support/half_precision.hpp"

namespace dodiff {

struct FiniteCheck::Event {
  std::shared_ptr<const GraphData> graph;
  Id node;
  Tensors inputs;
  Tensor output;
  // Whether the node only passed on a fed or stored value, or filled a tensor. Such an infinity is usually a mask.
  bool is_given;
};

namespace {

using Tensors = FiniteCheck::Tensors;
using Flaw = FiniteCheck::Flaw;
using Flaws = FiniteCheck::Flaws;

std::uintptr_t address_of(const Tensor& tensor, std::int64_t element = 0) {
  return reinterpret_cast<std::uintptr_t>(tensor.bytes()) +
         (static_cast<std::uintptr_t>(element) * size_of(tensor.dtype()));
}

// Returns the elements that are not finite, in ascending order and without their origins.
Flaws find_flaws(const Tensor& tensor) {
  Flaws flaws;
  if (!is_floating(tensor.dtype())) return flaws;
  const Tensor wide = ops::widened(tensor);
  with_real(wide.dtype(), [&]<class T>(T) {
    const T* values = wide.data<T>();
    for (std::int64_t i = 0, count = wide.element_count(); i < count; ++i) {
      if (!std::isfinite(values[i])) flaws.push_back({.element = i, .is_nan = std::isnan(values[i])});
    }
  });
  return flaws;
}

const Flaw* flaw_at(const Flaws& flaws, std::int64_t element) {
  const auto found = std::ranges::lower_bound(flaws, element, {}, &Flaw::element);
  return found != flaws.end() && found->element == element ? &*found : nullptr;
}

Sizes position_of(std::int64_t element, const Sizes& sizes) {
  Sizes position(sizes.size());
  for (std::size_t axis = sizes.size(); axis-- > 0; element /= sizes[axis]) position[axis] = element % sizes[axis];
  return position;
}

// The element of `tensor` that is broadcast to an element of the shape `sizes`.
std::int64_t source_element(const Tensor& tensor, const Sizes& sizes, std::int64_t element) {
  std::int64_t source = 0;
  std::int64_t stride = 1;
  auto size = sizes.rbegin();
  for (const std::int64_t own : std::views::reverse(tensor.shape())) {
    if (own != 1) source += element % *size * stride;
    stride *= own;
    element /= *size++;
  }
  return source;
}

double element_at(const Tensor& tensor, std::int64_t element) {
  return tensor.reshaped({tensor.element_count()}).rows(element, element + 1).item<double>();
}

std::string describe_element(const Tensor& tensor, std::int64_t element) {
  const double value = element_at(tensor, element);
  const std::string text = std::isnan(value) ? "nan" : message("{}", value);
  return tensor.rank() == 0 ? text : message("{} at {}", text, position_of(element, tensor.shape()));
}

std::string describe(const FiniteCheck::Event& event, std::int64_t element) {
  const GraphData& graph = *event.graph;
  const NodeData& node = graph.nodes[event.node];
  std::string text = message("{} gave {}", describe_node(graph, node), describe_element(event.output, element));
  if (node.origin != kNoId && graph.nodes[node.origin].op != nullptr) {
    text += message(", in the derivative of {}", describe_node(graph, graph.nodes[node.origin]));
  }
  if (node.location.file != nullptr) text += message(" ({}:{})", node.location.file, node.location.line);
  for (std::size_t i = 0; i < event.inputs.size(); ++i) {
    const Tensor& input = event.inputs[i];
    text += message("\n  input \"{}\"", graph.variables[node.inputs[i]].name);
    if (node.op->has(Trait::elementwise) && event.output.rank() > 0) {
      text += message(", {} there", element_at(input, source_element(input, event.output.shape(), element)));
    }
    text += message(": {}", input);
  }
  return text;
}

// A NaN that is made from a given infinity, as in inf - inf, arises where it is made.
void inherit(Flaw& flaw, const Flaw& source) {
  const bool is_given = source.origin.event == nullptr || source.origin.event->is_given;
  flaw.is_inherited = !is_given || flaw.is_nan == source.is_nan;
  flaw.origin = flaw.is_inherited ? source.origin : FiniteCheck::Origin();
}

void trace_elementwise(const NodeData& node, const Tensors& inputs, const std::vector<Flaws>& sources,
                       const Sizes& sizes, Flaws& flaws) {
  const bool chooses = node.is(builtin::where);
  for (Flaw& flaw : flaws) {
    const auto element_of = [&](std::size_t input) { return source_element(inputs[input], sizes, flaw.element); };
    const Flaw* best = nullptr;
    for (std::size_t input = 0; input < inputs.size(); ++input) {
      if (chooses && input != (inputs[0].data<bool>()[element_of(0)] ? 1U : 2U)) continue;
      const Flaw* source = flaw_at(sources[input], element_of(input));
      if (source != nullptr && (best == nullptr || (source->is_nan && !best->is_nan))) best = source;
    }
    if (best != nullptr) inherit(flaw, *best);
  }
}

// Some elements of the operands, which are tried together as the cause of an op's flaws.
struct Suspect {
  const Flaw* first;
  bool is_whole_event;

  bool covers(const Flaw& flaw) const {
    return is_whole_event ? flaw.origin.event == first->origin.event && flaw.is_nan == first->is_nan : &flaw == first;
  }
};

// Each flaw if there are few, and otherwise each event. NaNs come before infinities.
std::vector<Suspect> suspects_among(const std::vector<Flaws>& sources) {
  constexpr std::size_t kMostSuspects = 16;
  std::size_t count = 0;
  for (const Flaws& flaws : sources) count += flaws.size();
  std::vector<Suspect> suspects;
  for (const bool is_nan : {true, false}) {
    for (const Flaws& flaws : sources) {
      for (const Flaw& flaw : flaws) {
        if (flaw.is_nan != is_nan || suspects.size() == kMostSuspects) continue;
        if (std::ranges::any_of(suspects, [&](const Suspect& suspect) { return suspect.covers(flaw); })) continue;
        suspects.push_back({.first = &flaw, .is_whole_event = count > kMostSuspects});
      }
    }
  }
  return suspects;
}

// The flaws of the op's outputs when 1 stands in for every flaw of its operands that is not the suspect's.
std::vector<Flaws> flaws_left(Tensors inputs, const std::vector<Flaws>& sources, const Suspect* suspect,
                              const FiniteCheck::Rerun& rerun) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (sources[i].empty()) continue;
    const Tensor wide = inputs[i].cast(float64).clone();
    for (const Flaw& flaw : sources[i]) {
      if (suspect == nullptr || !suspect->covers(flaw)) wide.data<double>()[flaw.element] = 1;
    }
    inputs[i] = wide.cast(inputs[i].dtype());
  }
  std::vector<Flaws> flaws;
  try {
    for (const Tensor& output : rerun(inputs)) flaws.push_back(find_flaws(output));
  } catch (const Error&) {
    return {};  // the stand-ins made a matrix singular, for example
  }
  return flaws;
}

// Any op can mix its elements, so only running it again tells which flaw causes which.
void trace_by_reruns(const Tensors& inputs, const std::vector<Flaws>& sources, const FiniteCheck::Rerun& rerun,
                     std::vector<Flaws>& flaws) {
  const std::vector<Suspect> suspects = suspects_among(sources);
  if (suspects.empty()) return;
  std::vector<std::pair<std::size_t, Flaw*>> open;
  for (std::size_t output = 0; output < flaws.size(); ++output) {
    for (Flaw& flaw : flaws[output]) open.emplace_back(output, &flaw);
  }
  const auto try_out = [&](const Suspect* suspect) {
    const std::vector<Flaws> left = flaws_left(inputs, sources, suspect, rerun);
    std::erase_if(open, [&](const auto& entry) {
      const bool remains = !left.empty() && flaw_at(left[entry.first], entry.second->element) != nullptr;
      if (remains && suspect != nullptr) inherit(*entry.second, *suspect->first);
      return remains;
    });
  };
  try_out(nullptr);
  for (std::size_t i = 0; i < suspects.size() && suspects.size() > 1 && !open.empty(); ++i) try_out(&suspects[i]);
  for (const auto& entry : open) inherit(*entry.second, *suspects.front().first);
}

}  // namespace

FiniteCheck::Flaws FiniteCheck::flaws_of(const Tensor& tensor) const {
  Flaws flaws = find_flaws(tensor);
  for (Flaw& flaw : flaws) {
    const std::uintptr_t address = address_of(tensor, flaw.element);
    const auto next = stretches_.upper_bound(address);
    if (next == stretches_.begin()) continue;
    const auto& [begin, stretch] = *std::prev(next);
    if (address >= stretch.end) continue;
    flaw.origin = stretch.first;
    flaw.origin.element += static_cast<std::int64_t>((address - begin) / stretch.element_bytes);
  }
  return flaws;
}

void FiniteCheck::forget(const Tensor& tensor) {
  forget(address_of(tensor), address_of(tensor, tensor.element_count()));
}

void FiniteCheck::forget(std::uintptr_t begin, std::uintptr_t end) {
  for (const std::uintptr_t cut : {begin, end}) {
    const auto next = stretches_.lower_bound(cut);
    if (next == stretches_.begin()) continue;
    auto& [first, stretch] = *std::prev(next);
    if (stretch.end <= cut) continue;
    Stretch tail = stretch;
    tail.first.element += static_cast<std::int64_t>((cut - first) / tail.element_bytes);
    stretch.end = cut;
    stretches_.emplace(cut, std::move(tail));
  }
  stretches_.erase(stretches_.lower_bound(begin), stretches_.lower_bound(end));
}

void FiniteCheck::record(const Tensor& tensor, const Flaws& flaws) {
  forget(tensor);
  const std::uintptr_t bytes = size_of(tensor.dtype());
  Stretch* stretch = nullptr;
  const Flaw* previous = nullptr;
  for (const Flaw& flaw : flaws) {
    if (flaw.origin.event == nullptr) continue;
    const std::uintptr_t address = address_of(tensor, flaw.element);
    if (previous == nullptr || stretch->end != address || previous->origin.event != flaw.origin.event ||
        previous->origin.element + 1 != flaw.origin.element) {
      stretch = &(stretches_[address] = {.end = address, .element_bytes = bytes, .first = flaw.origin});
    }
    stretch->end += bytes;
    previous = &flaw;
  }
}

// The subgraph's nodes have recorded what they wrote. Anything else is the kernel's copy of a result or an operand.
void FiniteCheck::trace_subgraph_node(const std::vector<Flaws>& inputs, const Tensors& outputs,
                                      std::vector<Flaws>& flaws) {
  const std::vector<Suspect> suspects = suspects_among(inputs);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const auto latest = latest_results_.find(i);
    const bool is_latest = latest != latest_results_.end() && latest->second.first.type() == outputs[i].type() &&
                           std::memcmp(latest->second.first.bytes(), outputs[i].bytes(), outputs[i].byte_count()) == 0;
    flaws[i] = is_latest ? latest->second.second : flaws_of(outputs[i]);
    for (Flaw& flaw : flaws[i]) {
      if (flaw.origin.event == nullptr && !suspects.empty()) inherit(flaw, *suspects.front().first);
    }
  }
}

void FiniteCheck::follow(GraphData& graph, Id node, const Tensors& inputs, const Tensors& outputs, const Rerun& rerun) {
  const NodeData& data = graph.nodes[node];
  std::vector<Flaws> flaws(outputs.size());
  std::ranges::transform(outputs, flaws.begin(), find_flaws);
  if (!std::ranges::all_of(flaws, &Flaws::empty)) {
    std::vector<Flaws> sources(inputs.size());
    std::ranges::transform(inputs, sources.begin(), [this](const Tensor& input) { return flaws_of(input); });
    if (data.has_subgraph()) {
      trace_subgraph_node(sources, outputs, flaws);
    } else if (data.op->has(Trait::elementwise)) {
      for (std::size_t i = 0; i < flaws.size(); ++i)
        trace_elementwise(data, inputs, sources, outputs[i].shape(), flaws[i]);
    } else {
      trace_by_reruns(inputs, sources, rerun, flaws);
    }
  }
  if (data.has_subgraph()) latest_results_.clear();

  Tensors kept;  // copies, as a loop writes over its operands
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    std::shared_ptr<const Event> arisen;
    std::shared_ptr<const Event> passed_on;
    for (Flaw& flaw : flaws[i]) {
      if (flaw.origin.event != nullptr) continue;
      const bool is_given = flaw.is_inherited || inputs.empty();
      std::shared_ptr<const Event>& event = is_given ? passed_on : arisen;
      while (kept.size() < inputs.size()) kept.push_back(inputs[kept.size()].clone());
      if (event == nullptr) {
        event =
            std::make_shared<const Event>(Event{graph.shared_from_this(), node, kept, outputs[i].clone(), is_given});
      }
      flaw.origin = {.event = event, .element = flaw.element};
    }
    if (!flaws[i].empty()) record(outputs[i], flaws[i]);
  }
}

void FiniteCheck::follow_copy(std::size_t index, const Tensor& result, void* target) {
  if (!is_floating(result.dtype())) return;
  Flaws flaws = flaws_of(result);
  record(Tensor::borrow(result.dtype(), result.shape(), target), flaws);
  latest_results_.erase(index);
  if (!flaws.empty()) latest_results_.try_emplace(index, result.clone(), std::move(flaws));
}

void FiniteCheck::require_finite(const VariableData& variable, const Tensor& result) const {
  const Flaws flaws = flaws_of(result);
  if (flaws.empty()) return;
  // A NaN is never intended, so it is reported before an infinity.
  const auto nan = std::ranges::find_if(flaws, &Flaw::is_nan);
  const Flaw& flaw = nan == flaws.end() ? flaws.front() : *nan;
  const std::string symptom = message("\"{}\" holds {}", variable.name, describe_element(result, flaw.element));
  if (flaw.origin.event == nullptr) fail(ErrorKind::numerical, "{}", symptom);
  fail(ErrorKind::numerical, "{}\n  As a result, {}", describe(*flaw.origin.event, flaw.origin.element), symptom);
}

}  // namespace dodiff
