#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/message.hpp"

namespace dodiff {

// An error that already names its place in a JSON text.
class JsonError : public Error {
 public:
  JsonError(std::uint32_t line, const Error& unplaced)
      : Error(message("line {}: ", line), unplaced), line_(line), unplaced_(unplaced) {}

  std::uint32_t line() const { return line_; }
  // The error without its line.
  const Error& unplaced() const { return unplaced_; }

 private:
  std::uint32_t line_;
  Error unplaced_;
};

// A parsed JSON value that knows its line. A number stays text, so that it is rounded once, to the type that is
// wanted. Each accessor throws JsonError if the value is of another kind.
struct Json {
  enum class Kind : std::uint8_t { null, flag, number, text, list, object };
  static constexpr std::size_t kMaxDepth = 400;

  // Rejects a key that is repeated in an object.
  static Json parse(std::string_view source);

  const std::string& text() const;
  bool flag() const;
  const std::vector<Json>& list() const;
  const std::vector<Json>& members() const;

  // The member of an object, or null.
  const Json* find(std::string_view name) const;
  const Json& at(std::string_view name) const;
  // Throws for any other key, and suggests the nearest.
  void allow_keys(const std::vector<std::string>& names) const;

  // The value as a message shows it.
  std::string shown() const;
  [[noreturn]] void reject(std::string_view cause, ErrorKind error_kind = ErrorKind::invalid_argument) const;
  [[noreturn]] void reject_kind(std::string_view wanted) const;

  // Runs `action`, and puts `subject` before the cause of any Error. One that has no line yet gets this value's.
  template <class Action>
  auto placing(std::string_view subject, const Action& action) const {
    try {
      return action();
    } catch (const Error& error) {
      reject_within(subject, error);
    }
  }
  [[noreturn]] void reject_within(std::string_view subject, const Error& error) const;

  Kind kind = Kind::null;
  std::uint32_t line = 0;
  // Its key, if it is a member of an object.
  std::string key{};
  // A string's characters, a number's digits, "true", "false" or "null".
  std::string token{};
  std::vector<Json> items{};
};

// A JSON string. Throws unless the text is UTF-8.
std::string json_string(std::string_view text);

// A JSON list on one line, of what `write` makes of each item.
template <class Range, class Write>
std::string json_list(const Range& items, const Write& write) {
  std::string text = "[";
  for (const auto& item : items) text.append(text.size() > 1 ? ", " : "").append(write(item));
  return text + ']';
}

}  // namespace dodiff
