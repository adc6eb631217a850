#include "c_api/call.hpp"
#include "dodiff/op.hpp"

using namespace dodiff;
using namespace dodiff::c_api;

namespace {

constexpr Codes<AttributeKind, DODIFF_ATTRIBUTE_SIZES> kAttributeKinds{
    "a kind of attribute",
    {AttributeKind::integer, AttributeKind::real, AttributeKind::flag, AttributeKind::type, AttributeKind::text,
     AttributeKind::integers, AttributeKind::reals, AttributeKind::flags, AttributeKind::types, AttributeKind::subgraph,
     AttributeKind::variable, AttributeKind::dims}};

std::int64_t limit_of(const Arity& arity) {
  return arity.most == Arity::kAny ? std::int64_t{DODIFF_UNKNOWN} : static_cast<std::int64_t>(arity.most);
}

}  // namespace

dodiff_status dodiff_op_names(dodiff_list** names) {
  return give(__func__, names, [] {
    const std::vector<const OpDef*> ops = registered_ops();
    Texts all(ops.size());
    std::ranges::transform(ops, all.begin(), &OpDef::name);
    return all;
  });
}

dodiff_status dodiff_op_summary(const char* op, dodiff_text** summary) {
  return give(__func__, summary, [&] { return op_named(text_of(op, "op")).summary; });
}

dodiff_status dodiff_op_arity(const char* op, int64_t* least_inputs, int64_t* most_inputs, int64_t* least_outputs,
                              int64_t* most_outputs) {
  std::array counts{Out(least_inputs), Out(most_inputs), Out(least_outputs), Out(most_outputs)};
  const auto work = [&] {
    const OpDef& record = op_named(text_of(op, "op"));
    counts[0].put(record.inputs.least);
    counts[1].put(limit_of(record.inputs));
    counts[2].put(record.outputs.least);
    counts[3].put(limit_of(record.outputs));
  };
  return guarded(__func__, work, counts[0], counts[1], counts[2], counts[3]);
}

dodiff_status dodiff_op_attribute_names(const char* op, dodiff_list** names) {
  return give(__func__, names, [&] {
    const OpDef& record = op_named(text_of(op, "op"));
    Texts all(record.attributes.size());
    std::ranges::transform(record.attributes, all.begin(), &AttributeDef::name);
    return all;
  });
}

dodiff_status dodiff_op_attribute(const char* op, const char* name, int32_t* kind, dodiff_text** default_value) {
  Out kind_out(kind);
  Out default_out(default_value);
  const auto work = [&] {
    const OpDef& record = op_named(text_of(op, "op"));
    const auto found = std::ranges::find(record.attributes, text_of(name, "name"), &AttributeDef::name);
    if (found == record.attributes.end()) throw Error(record.name + " has no attribute \"" + name + '"');
    kind_out.put(kAttributeKinds.code(found->kind));
    if (found->default_value) {
      default_out.put(to_string(*found->default_value));
    } else {
      default_out.put_null();
    }
  };
  return guarded(__func__, work, kind_out, default_out);
}

dodiff_status dodiff_layer_kinds(dodiff_list** kinds) { return give(__func__, kinds, layer_kinds); }

dodiff_status dodiff_optimizer_names(dodiff_list** names) { return give(__func__, names, optimizer_names); }
