#include "formats/file/json.hpp"

#include <algorithm>
#include <iterator>
#include <memory>
#include <nlohmann/json.hpp>
#include <utility>

namespace dodiff {
namespace {

// The parser's input. It keeps count of the line of the last character that was not white space.
struct LineCounter {
  std::uint32_t newlines = 0;
  std::uint32_t line = 1;
};

class CountingIterator {
 public:
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  CountingIterator(const char* position, LineCounter* counter) : position_(position), counter_(counter) {}
  reference operator*() const { return *position_; }
  bool operator==(const CountingIterator&) const = default;

  CountingIterator& operator++() {
    if (*position_ == '\n') ++counter_->newlines;
    if (static_cast<unsigned char>(*position_) > ' ') counter_->line = counter_->newlines + 1;
    ++position_;
    return *this;
  }

 private:
  const char* position_;
  LineCounter* counter_;
};

void reject_repeated_keys(const Json& object) {
  std::vector<const Json*> members;
  members.reserve(object.items.size());
  for (const Json& member : object.items) members.push_back(&member);
  std::ranges::sort(members, {},
                    [](const Json* member) { return std::pair<std::string_view, const Json*>(member->key, member); });
  const auto repeated = std::ranges::adjacent_find(members, {}, &Json::key);
  if (repeated == members.end()) return;
  const Json* const first = repeated[0];
  repeated[1]->reject(message("the key \"{}\" is repeated; it is also on line {}", first->key, first->line));
}

// The parser's message without its code and its own idea of the place. It is only shown.
std::string_view without_heading(std::string_view text) {
  for (const std::string_view end : {"] ", " - "}) {
    if (const std::size_t at = text.find(end); at != std::string_view::npos) text.remove_prefix(at + end.size());
  }
  return text;
}

// The likely reason that the parser stopped after `read` characters. The end of the source counts as one.
std::string_view advice_at(std::string_view source, std::size_t read) {
  if (read == 0 || read > source.size()) return "; is the file truncated?";
  const char last = source[read - 1];
  if (last == 'N' || last == 'I') return R"(; write non-finite numbers as "nan", "inf" and "-inf")";
  if (last == '/' || last == '#') return "; JSON has no comments";
  const std::size_t previous = source.substr(0, read - 1).find_last_not_of(" \t\r\n");
  const bool follows_comma = previous != std::string_view::npos && source[previous] == ',';
  return (last == '}' || last == ']') && follows_comma ? "; is there a comma before it?" : "";
}

// Receives the parser's events.
class TreeBuilder {
 public:
  TreeBuilder(std::string_view source, const LineCounter& counter) : source_(source), counter_(&counter), open_(1) {}
  Json result() { return std::move(open_.front().items.front()); }

  bool null() { return add(Json::Kind::null, "null"); }
  bool boolean(bool value) { return add(Json::Kind::flag, value ? "true" : "false"); }
  // Only a number with a minus sign comes here.
  bool number_integer(std::int64_t value) { return add(Json::Kind::number, value == 0 ? "-0" : std::to_string(value)); }
  bool number_unsigned(std::uint64_t value) { return add(Json::Kind::number, std::to_string(value)); }
  bool number_float(double /*value*/, std::string digits) {
    // The parser has put the locale's decimal mark in the place of the point.
    const std::size_t mark = digits.find_first_not_of("0123456789+-eE");
    if (mark != std::string::npos) digits[mark] = '.';
    return add(Json::Kind::number, std::move(digits));
  }
  bool string(std::string& text) { return add(Json::Kind::text, std::move(text)); }
  static bool binary(const nlohmann::json::binary_t& /*bytes*/) { return false; }

  bool key(std::string& text) {
    key_ = std::move(text);
    return true;
  }
  bool start_object(std::size_t /*size*/) { return open(Json::Kind::object); }
  bool start_array(std::size_t /*size*/) { return open(Json::Kind::list); }
  bool end_object() {
    reject_repeated_keys(open_.back());
    return end_array();
  }
  bool end_array() {
    Json closed = std::move(open_.back());
    open_.pop_back();
    open_.back().items.push_back(std::move(closed));
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/, const std::exception& error) {
    make(Json::Kind::null)
        .reject(message("this is not JSON: {}{}", without_heading(error.what()).substr(0, 160),
                        advice_at(source_, position)));
  }

 private:
  Json make(Json::Kind kind) { return {.kind = kind, .line = counter_->line, .key = std::exchange(key_, {})}; }

  bool add(Json::Kind kind, std::string token) {
    open_.back().items.emplace_back(make(kind)).token = std::move(token);
    return true;
  }

  bool open(Json::Kind kind) {
    open_.push_back(make(kind));
    if (open_.size() > Json::kMaxDepth) open_.back().reject(message("nesting is deeper than {}", Json::kMaxDepth));
    return true;
  }

  std::string_view source_;
  const LineCounter* counter_;
  std::vector<Json> open_;
  std::string key_;
};

}  // namespace

Json Json::parse(std::string_view source) {
  LineCounter counter;
  TreeBuilder builder(source, counter);
  nlohmann::json::sax_parse(CountingIterator(std::to_address(source.begin()), &counter),
                            CountingIterator(std::to_address(source.end()), &counter), &builder);
  return builder.result();
}

const std::string& Json::text() const {
  if (kind != Kind::text) reject_kind("a string");
  return token;
}

bool Json::flag() const {
  if (kind != Kind::flag) reject_kind("true or false");
  return token == "true";
}

const std::vector<Json>& Json::list() const {
  if (kind != Kind::list) reject_kind("a list");
  return items;
}

const std::vector<Json>& Json::members() const {
  if (kind != Kind::object) reject_kind("an object");
  return items;
}

const Json* Json::find(std::string_view name) const {
  const auto found = std::ranges::find(members(), name, &Json::key);
  return found == items.end() ? nullptr : &*found;
}

const Json& Json::at(std::string_view name) const {
  const Json* const member = find(name);
  if (member == nullptr) reject(message("the key \"{}\" is missing", name));
  return *member;
}

void Json::allow_keys(const std::vector<std::string>& names) const {
  for (const Json& member : members()) {
    if (std::ranges::find(names, member.key) != names.end()) continue;
    const std::string nearest = suggestion(member.key, names);
    member.reject(
        message("unknown key \"{}\"{}", member.key, nearest.empty() ? "; the keys are " + join(names) : nearest));
  }
}

std::string Json::shown() const {
  if (kind == Kind::list) return "a list";
  if (kind == Kind::object) return "an object";
  return kind == Kind::text ? json_string(token) : token;
}

void Json::reject(std::string_view cause, ErrorKind error_kind) const {
  throw JsonError(line, Error(std::string(cause), error_kind));
}

void Json::reject_within(std::string_view subject, const Error& error) const {
  const auto* const placed = dynamic_cast<const JsonError*>(&error);
  const Error within(subject.empty() ? "" : message("{}: ", subject), placed != nullptr ? placed->unplaced() : error);
  throw JsonError(placed != nullptr ? placed->line() : line, within);
}

void Json::reject_kind(std::string_view wanted) const {
  if (key.empty()) reject(message("expected {}, not {}", wanted, shown()));
  reject(message("\"{}\" must be {}, not {}", key, wanted, shown()));
}

std::string json_string(std::string_view text) {
  const auto is_plain = [](char letter) { return letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\'; };
  if (std::ranges::all_of(text, is_plain)) return std::string(1, '"').append(text).append(1, '"');
  try {
    return nlohmann::json(text).dump();
  } catch (const nlohmann::json::type_error&) {
    fail("{} is not UTF-8", nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  }
}

}  // namespace dodiff
