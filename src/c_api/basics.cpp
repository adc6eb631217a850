// Versions, releasing, text and lists.
#include "c_api/call.hpp"

using namespace dodiff;
using namespace dodiff::c_api;

namespace {

template <class Items>
Items& items_in(List& list) {
  if (Items* items = std::get_if<Items>(&list)) return *items;
  throw Error(std::holds_alternative<Texts>(list) ? "the list holds strings, not variables"
                                                  : "the list holds variables, not strings");
}

template <class Items>
auto item_at(dodiff_list* handle, std::int64_t index) {
  const std::shared_ptr<List> list = get(handle, "list");
  const Items& items = items_in<Items>(*list);
  if (index < 0 || index >= std::ssize(items)) {
    throw Error("the list has " + std::to_string(items.size()) + " items, so no item " + std::to_string(index),
                ErrorKind::out_of_range);
  }
  return items[static_cast<std::size_t>(index)];
}

}  // namespace

const char* dodiff_version() { return DODIFF_VERSION; }

int32_t dodiff_api_version() { return DODIFF_API_VERSION; }

dodiff_status dodiff_release(void* handle) {
  return guarded(__func__, [&] {
    if (handle != nullptr && !erase_object(handle)) throw Error("it is not a handle, or has been released");
  });
}

int64_t dodiff_handle_count() { return object_count(); }

dodiff_status dodiff_text_data(dodiff_text* text, const char** data, int64_t* length) {
  Out data_out(data);
  Out length_out(length, Need::optional);
  const auto work = [&] {
    const std::shared_ptr<std::string> string = get(text, "text");
    data_out.put(string->c_str());
    length_out.put(string->size());
  };
  return guarded(__func__, work, data_out, length_out);
}

dodiff_status dodiff_list_size(dodiff_list* list, int64_t* size) {
  return give(__func__, size,
              [&] { return std::visit([](const auto& items) { return items.size(); }, *get(list, "list")); });
}

dodiff_status dodiff_list_variable(dodiff_list* list, int64_t index, dodiff_variable** variable) {
  return give(__func__, variable, [&] { return item_at<Variables>(list, index); });
}

dodiff_status dodiff_list_text(dodiff_list* list, int64_t index, dodiff_text** text) {
  return give(__func__, text, [&] { return item_at<Texts>(list, index); });
}

dodiff_status dodiff_list_append(dodiff_list* list, dodiff_variable* variable) {
  return guarded(__func__, [&] { items_in<Variables>(*get(list, "list")).push_back(get(variable, "variable")); });
}
