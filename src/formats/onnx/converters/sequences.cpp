// Sequences and optionals exist only while a model is imported, so their lengths must follow from its constants.
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/tiling.hpp"
#include "formats/onnx/converters/converters.hpp"

namespace dodiff::onnx {
namespace {

// Each part becomes a node.
constexpr std::int64_t kMostParts = 1 << 16;

// A place from 0 to `last`. A negative one counts from the end, and by default it is the last.
std::ptrdiff_t place_in(const Call& call, const Variables& sequence, std::size_t input, std::int64_t last) {
  const std::int64_t given = call.has_input(input) ? call.known_integers(as_scalar(call.input(input))).front() : last;
  const std::int64_t place = given < 0 ? given + std::ssize(sequence) : given;
  if (place < 0 || place > last) fail("position {} is out of range for a sequence of {}", given, sequence.size());
  return place;
}

Variable convert_sequence_at(const Call& call) {
  const Variables sequence = call.sequence();
  if (!call.known(call.input(1)).defined()) return gather(stack(sequence), as_scalar(call.input(1)));
  return *(sequence.begin() + place_in(call, sequence, 1, std::ssize(sequence) - 1));
}

Values convert_sequence_insert(const Call& call) {
  Variables sequence = call.sequence();
  sequence.insert(sequence.begin() + place_in(call, sequence, 2, std::ssize(sequence)), call.input(1));
  return {Value::sequence_of(sequence)};
}

Values convert_sequence_erase(const Call& call) {
  Variables sequence = call.sequence();
  sequence.erase(sequence.begin() + place_in(call, sequence, 1, std::ssize(sequence) - 1));
  return {Value::sequence_of(sequence)};
}

Values convert_split_to_sequence(const Call& call) {
  const Variable x = call.input();
  const std::int64_t axis = call.integer("axis", 0);
  if (call.has_input(1) && call.input(1).rank() == 1) return {Value::sequence_of(split_sizes(x, call.input(1), axis))};
  const std::int64_t size = x.shape()[axis].size();
  const std::int64_t each = call.has_input(1) ? call.known_integers(as_scalar(call.input(1))).front() : 1;
  if (each < 1 || size / each > kMostParts) fail("cannot cut axis {} of {} into parts of {}", axis, x, each);
  const bool keeps_axis = call.has_input(1) || call.flag("keepdims", true);
  Variables parts;
  for (std::int64_t start = 0; start < size; start += each) {
    parts.push_back(keeps_axis ? slice(x, start, start + each, axis) : select(x, axis, start));
  }
  return {Value::sequence_of(parts)};
}

Values convert_sequence_map(const Call& call) {
  const GraphProto& body = call.body("body");
  const std::size_t length = call.sequence().size();
  std::vector<Variables> sequences;
  for (std::size_t input = 0; input < call.input_count(); ++input) {
    sequences.push_back(call.has_input(input) ? Variables(length, call.input(input)) : call.sequence(input));
    if (sequences.back().size() != length) {
      fail("its sequences have {} and {} elements", length, sequences.back().size());
    }
  }
  std::vector<Variables> columns(body.outputs.size());
  for (std::size_t place = 0; place < length; ++place) {
    Values arguments;
    for (const Variables& sequence : sequences) arguments.emplace_back(sequence[place]);
    const Variables row = tensors_of(call.run(body, arguments));
    for (std::size_t i = 0; i < row.size(); ++i) columns[i].push_back(row[i]);
  }
  Values outputs;
  for (const Variables& column : columns) outputs.push_back(Value::sequence_of(column));
  return outputs;
}

bool has_element(const Call& call) { return call.has_input(0) || call.value(0).sequence; }

}  // namespace

Converters sequence_converters() {
  return {
      {"ConcatFromSequence",
       [](const Call& call) {
         const std::int64_t axis = call.integer("axis");
         return call.flag("new_axis") ? stack(call.sequence(), axis) : concatenate(call.sequence(), axis);
       }},
      {"Optional", [](const Call& call) { return Values{call.value(0)}; }},
      {"OptionalGetElement",
       [](const Call& call) {
         if (!has_element(call)) fail("the optional is empty");
         return Values{call.value(0)};
       }},
      {"OptionalHasElement", [](const Call& call) { return call.scalar(boolean, has_element(call) ? 1 : 0); }},
      {"SequenceAt", convert_sequence_at},
      {"SequenceConstruct", [](const Call& call) { return Values{Value::sequence_of(call.inputs())}; }},
      {"SequenceEmpty", [](const Call& /*call*/) { return Values{Value::sequence_of({})}; }},
      {"SequenceErase", convert_sequence_erase},
      {"SequenceInsert", convert_sequence_insert},
      {"SequenceLength",
       [](const Call& call) { return call.scalar(int64, static_cast<double>(call.sequence().size())); }},
      {"SequenceMap", convert_sequence_map},
      {"SplitToSequence", convert_split_to_sequence},
  };
}

}  // namespace dodiff::onnx
