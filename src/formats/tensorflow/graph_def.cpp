#include "formats/tensorflow/graph_def.hpp"

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/message.hpp"
#include "formats/import/model_kind.hpp"
#include "formats/import/protobuf.hpp"
#include "formats/tensorflow/tensors.hpp"

namespace dodiff::tensorflow {
namespace {

// The fields of AttrValue, and of its list.
enum Member : std::uint8_t { kList = 1, kText, kInteger, kReal, kFlag, kType, kShape, kTensor };

std::optional<Field> find_member(const NodeDef& node, std::string_view attribute, Member member) {
  const auto found = node.attributes.find(attribute);
  if (found == node.attributes.end() || found->second.empty()) return std::nullopt;
  for (const Field& field : fields_of(found->second)) {
    if (field.number() == member) return field;
  }
  fail("the attribute \"{}\" holds the wrong kind of value", attribute);
}

Field required_member(const NodeDef& node, std::string_view attribute, Member member) {
  const std::optional<Field> field = find_member(node, attribute, member);
  if (!field) fail("the attribute \"{}\" is missing", attribute);
  return *field;
}

// Where an attribute of one kind keeps its elements.
struct Encoding {
  Member member;
  bool is_list = false;
};

Encoding encoding_of(AttributeKind kind) {
  switch (kind) {
    case AttributeKind::integer: return {.member = kInteger};
    case AttributeKind::real: return {.member = kReal};
    case AttributeKind::flag: return {.member = kFlag};
    case AttributeKind::type: return {.member = kType};
    case AttributeKind::text: return {.member = kText};
    case AttributeKind::integers: return {.member = kInteger, .is_list = true};
    case AttributeKind::reals: return {.member = kReal, .is_list = true};
    case AttributeKind::flags: return {.member = kFlag, .is_list = true};
    case AttributeKind::types: return {.member = kType, .is_list = true};
    case AttributeKind::subgraph:
    case AttributeKind::variable:
    case AttributeKind::dims: break;
  }
  fail(ErrorKind::unsupported, "an attribute that is declared as {} cannot be imported", kind);
}

void add_attribute(NodeDef& node, std::string_view entry) {
  std::string name;
  std::string_view value;
  for (const Field& field : fields_of(entry)) {
    if (field.number() == 1) name = field.text();
    if (field.number() == 2) value = field.bytes();
  }
  node.attributes[name] = value;
}

void add_node(GraphDef& graph, std::string_view encoded) {
  NodeDef& node = graph.nodes.emplace_back();
  for (const Field& field : fields_of(encoded)) {
    if (field.number() == 1) node.name = field.text();
    if (field.number() == 2) node.op = field.text();
    if (field.number() == 5) add_attribute(node, field.bytes());
    if (field.number() != 3) continue;
    if (field.bytes().starts_with('^')) {
      graph.awaited.emplace_back(field.bytes().substr(1));
    } else {
      node.inputs.emplace_back(field.bytes());
    }
  }
  if (node.name.empty() || node.op.empty()) {
    fail("it is damaged, or is not a frozen TensorFlow graph: node {} has no name or no op", graph.nodes.size());
  }
}

}  // namespace

Endpoint::Endpoint(std::string_view name) : node(name) {
  const std::size_t colon = name.rfind(':');
  if (colon == std::string_view::npos) return;
  std::size_t number = 0;
  const auto [end, error] = std::from_chars(name.data() + colon + 1, name.data() + name.size(), number);
  if (error != std::errc() || end != name.data() + name.size()) return;
  node.resize(colon);
  index = number;
}

std::string Endpoint::name() const { return index == 0 ? node : message("{}:{}", node, index); }

std::int64_t NodeDef::integer(std::string_view attribute) const {
  return required_member(*this, attribute, kInteger).integer();
}

std::int64_t NodeDef::integer(std::string_view attribute, std::int64_t usual) const {
  const std::optional<Field> field = find_member(*this, attribute, kInteger);
  return field ? field->integer() : usual;
}

double NodeDef::real(std::string_view attribute, float usual) const {
  const std::optional<Field> field = find_member(*this, attribute, kReal);
  return field ? field->real() : usual;
}

bool NodeDef::flag(std::string_view attribute, bool usual) const {
  const std::optional<Field> field = find_member(*this, attribute, kFlag);
  return field ? field->integer() != 0 : usual;
}

std::string NodeDef::text(std::string_view attribute) const { return required_member(*this, attribute, kText).text(); }

std::string NodeDef::text(std::string_view attribute, std::string_view usual) const {
  const std::optional<Field> field = find_member(*this, attribute, kText);
  return std::string(field ? field->bytes() : usual);
}

DType NodeDef::dtype(std::string_view attribute) const {
  return dtype_of_code(required_member(*this, attribute, kType).integer());
}

DType NodeDef::dtype(std::string_view attribute, DType usual) const {
  return find_member(*this, attribute, kType) ? dtype(attribute) : usual;
}

Sizes NodeDef::integers(std::string_view attribute) const {
  Sizes values;
  const std::optional<Field> list = find_member(*this, attribute, kList);
  for (const Field& field : fields_of(list ? list->bytes() : std::string_view())) {
    if (field.number() == kInteger) field.append_to(values);
  }
  return values;
}

bool NodeDef::holds(std::string_view attribute, AttributeKind kind) const {
  const auto found = attributes.find(attribute);
  const Encoding encoding = encoding_of(kind);
  const Member member = encoding.is_list ? kList : encoding.member;
  return found != attributes.end() && std::ranges::count(fields_of(found->second), member, &Field::number) > 0;
}

Attribute NodeDef::value(std::string_view attribute, AttributeKind kind) const {
  const auto [member, is_list] = encoding_of(kind);
  const Field given = required_member(*this, attribute, is_list ? kList : member);
  if (kind == AttributeKind::text) return given.text();
  Sizes whole;
  std::vector<float> reals;
  for (const Field& field : is_list ? fields_of(given.bytes()) : std::vector{given}) {
    if (field.number() != member) fail("the attribute \"{}\" must be {}", attribute, kind);
    if (member == kReal) {
      field.append_to(reals);
    } else {
      field.append_to(whole);
    }
  }
  if (!is_list && whole.size() + reals.size() != 1) fail("the attribute \"{}\" must be {}", attribute, kind);
  const auto one_or_all = [list = is_list]<class T>(const std::vector<T>& all) {
    return list ? Attribute(all) : Attribute(T{all.front()});
  };
  if (member == kReal) return one_or_all(std::vector<double>(reals.begin(), reals.end()));
  if (member == kFlag) return one_or_all(std::vector<bool>(whole.begin(), whole.end()));
  if (member == kInteger) return one_or_all(whole);
  std::vector<DType> types(whole.size());
  std::ranges::transform(whole, types.begin(), dtype_of_code);
  return one_or_all(types);
}

Shape NodeDef::shape(std::string_view attribute) const {
  const std::optional<Field> field = find_member(*this, attribute, kShape);
  return field ? read_shape(field->bytes()) : Shape::unknown_rank();
}

Tensor NodeDef::tensor(std::string_view attribute, ExpansionBudget& budget) const {
  return read_tensor(required_member(*this, attribute, kTensor).bytes(), budget);
}

GraphDef read_graph_def(std::string_view contents) {
  require_model_kind(ModelKind::tensorflow, contents);
  GraphDef graph;
  for (const Field& field : fields_of(contents)) {
    if (field.number() == 1) add_node(graph, field.bytes());
    if (field.number() != 4) continue;
    for (const Field& version : fields_of(field.bytes())) {
      if (version.number() == 1) graph.producer = version.integer();
    }
  }
  if (graph.nodes.empty()) fail("it is not a frozen TensorFlow graph: it has no nodes");
  return graph;
}

}  // namespace dodiff::tensorflow
