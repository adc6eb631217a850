#include "c_api/call.hpp"
#include "dodiff/edit.hpp"
#include "dodiff/op.hpp"

using namespace dodiff;
using namespace dodiff::c_api;

dodiff_status dodiff_variable_name(dodiff_variable* variable, dodiff_text** name) {
  return give(__func__, name, [&] { return get(variable, "variable").name(); });
}

dodiff_status dodiff_variable_rename(dodiff_variable* variable, const char* name) {
  return guarded(__func__, [&] { dodiff::rename(get(variable, "variable"), text_of(name, "name")); });
}

dodiff_status dodiff_variable_kind(dodiff_variable* variable, int32_t* kind) {
  return give(__func__, kind, [&] { return kVariableKinds.code(get(variable, "variable").kind()); });
}

dodiff_status dodiff_variable_dtype(dodiff_variable* variable, dodiff_dtype* dtype) {
  return give(__func__, dtype, [&] { return kDTypes.code(get(variable, "variable").dtype()); });
}

dodiff_status dodiff_variable_rank(dodiff_variable* variable, int64_t* rank) {
  return give(__func__, rank, [&] {
    const Shape shape = get(variable, "variable").shape();
    return shape.has_rank() ? shape.rank() : int{DODIFF_UNKNOWN};
  });
}

dodiff_status dodiff_variable_size(dodiff_variable* variable, int64_t axis, int64_t* size, dodiff_text** text) {
  Out size_out(size);
  Out text_out(text, Need::optional);
  const auto work = [&] {
    const Dim dim = get(variable, "variable").shape()[axis];
    size_out.put(dim.is_static() ? dim.size() : std::int64_t{DODIFF_UNKNOWN});
    text_out.put(to_string(dim));
  };
  return guarded(__func__, work, size_out, text_out);
}

dodiff_status dodiff_variable_node(dodiff_variable* variable, dodiff_text** op, dodiff_list** inputs) {
  Out op_out(op);
  Out inputs_out(inputs);
  const auto work = [&] {
    const Node node = get(variable, "variable").node();
    op_out.put(node.op().name);
    inputs_out.put(node.inputs());
  };
  return guarded(__func__, work, op_out, inputs_out);
}

dodiff_status dodiff_variable_value(dodiff_variable* variable, dodiff_tensor** value) {
  return give(__func__, value, [&] { return get(variable, "variable").value(); });
}

dodiff_status dodiff_variable_set_value(dodiff_variable* variable, dodiff_tensor* value) {
  return guarded(__func__, [&] { get(variable, "variable").set_value(readable(value, "value")); });
}

dodiff_status dodiff_variable_set_number(dodiff_variable* variable, double number) {
  return guarded(__func__, [&] { get(variable, "variable").set_value(number); });
}

dodiff_status dodiff_variable_freeze(dodiff_variable* variable) {
  return guarded(__func__, [&] { freeze(get(variable, "variable")); });
}

dodiff_status dodiff_variable_thaw(dodiff_variable* variable) {
  return guarded(__func__, [&] { thaw(get(variable, "variable")); });
}

dodiff_status dodiff_variable_replace_uses(dodiff_variable* variable, dodiff_variable* replacement) {
  return guarded(__func__, [&] { replace_all_uses(get(variable, "variable"), get(replacement, "replacement")); });
}
