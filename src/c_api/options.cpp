#include "c_api/call.hpp"

using namespace dodiff;
using namespace dodiff::c_api;

namespace {

void store_option(dodiff_options* options, const char* name, Attribute value) {
  get(options, "options")->insert_or_assign(std::string(text_of(name, "name")), std::move(value));
}

template <class Value>
dodiff_status set_option(const char* function, dodiff_options* options, const char* name, const Value& value) noexcept {
  return guarded(function, [&] { store_option(options, name, value()); });
}

template <class Item, class T>
std::vector<Item> vector_of(const T* values, std::int64_t count) {
  const std::span<const T> items = array_of(values, count, "values");
  return {items.begin(), items.end()};
}

}  // namespace

dodiff_status dodiff_options_create(dodiff_options** options) {
  return give(__func__, options, [] { return Attributes(); });
}

dodiff_status dodiff_options_set_integer(dodiff_options* options, const char* name, int64_t value) {
  return set_option(__func__, options, name, [&] { return value; });
}

dodiff_status dodiff_options_set_real(dodiff_options* options, const char* name, double value) {
  return set_option(__func__, options, name, [&] { return value; });
}

dodiff_status dodiff_options_set_flag(dodiff_options* options, const char* name, int32_t value) {
  return set_option(__func__, options, name, [&] { return value != 0; });
}

dodiff_status dodiff_options_set_dtype(dodiff_options* options, const char* name, dodiff_dtype value) {
  return set_option(__func__, options, name, [&] { return kDTypes.member(value); });
}

dodiff_status dodiff_options_set_text(dodiff_options* options, const char* name, const char* value) {
  return set_option(__func__, options, name, [&] { return std::string(text_of(value, "value")); });
}

dodiff_status dodiff_options_set_integers(dodiff_options* options, const char* name, const int64_t* values,
                                          int64_t count) {
  return set_option(__func__, options, name, [&] { return vector_of<std::int64_t>(values, count); });
}

dodiff_status dodiff_options_set_reals(dodiff_options* options, const char* name, const double* values, int64_t count) {
  return set_option(__func__, options, name, [&] { return vector_of<double>(values, count); });
}

dodiff_status dodiff_options_set_flags(dodiff_options* options, const char* name, const int32_t* values,
                                       int64_t count) {
  return set_option(__func__, options, name, [&] { return vector_of<bool>(values, count); });
}

dodiff_status dodiff_options_set_dtypes(dodiff_options* options, const char* name, const dodiff_dtype* values,
                                        int64_t count) {
  return set_option(__func__, options, name, [&] {
    std::vector<DType> dtypes(array_of(values, count, "values").size());
    std::transform(values, values + count, dtypes.begin(), [](dodiff_dtype code) { return kDTypes.member(code); });
    return dtypes;
  });
}

dodiff_status dodiff_options_set_subgraph(dodiff_options* options, const char* name, dodiff_subgraph* value) {
  return set_option(__func__, options, name, [&] { return get(value, "value"); });
}

dodiff_status dodiff_options_set_variable(dodiff_options* options, const char* name, dodiff_variable* value) {
  return set_option(__func__, options, name, [&] { return get(value, "value"); });
}

dodiff_status dodiff_options_set_sizes(dodiff_options* options, const char* name, const int64_t* sizes,
                                       const char* const* size_names, int64_t count) {
  return set_option(__func__, options, name, [&] { return Integers(dims_of(sizes, size_names, count)); });
}
