// No target builds this file: it is compiled only for Windows.
#include "platform/windows/calls.hpp"

#include <algorithm>
#include <cstring>
#include <cwchar>

namespace dodiff::platform {

std::error_code error_if(bool has_failed) {
  if (!has_failed) return {};
  const DWORD code = GetLastError();
  // The standard libraries would call the first "permission denied", and differ on the others.
  switch (code) {
    case ERROR_SHARING_VIOLATION:
    case ERROR_USER_MAPPED_FILE: return std::make_error_code(std::errc::device_or_resource_busy);
    case ERROR_DELETE_PENDING:
    case ERROR_PATH_NOT_FOUND: return std::make_error_code(std::errc::no_such_file_or_directory);
    case ERROR_COMMITMENT_LIMIT: return std::make_error_code(std::errc::not_enough_memory);
    default: break;
  }
  const std::error_code error(static_cast<int>(code), std::system_category());
  const std::error_condition condition = error.default_error_condition();
  return condition.category() == std::generic_category() ? std::error_code(condition.value(), condition.category())
                                                         : error;
}

std::wstring widened(std::string_view text) {
  // No character takes more units in UTF-16 than in UTF-8.
  std::wstring wide(text.size(), L'\0');
  const auto size = static_cast<int>(text.size());
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size));
  return wide;
}

std::string narrowed(std::wstring_view text) {
  std::string narrow(3 * text.size(), '\0');
  narrow.resize(WideCharToMultiByte(CP_UTF8, 0, text.data(), static_cast<int>(text.size()), narrow.data(),
                                    static_cast<int>(narrow.size()), nullptr, nullptr));
  return narrow;
}

WidePath::WidePath(const std::string& path) {
  constexpr std::wstring_view kLong = LR"(\\?\)";
  constexpr std::wstring_view kLongShare = LR"(\\?\UNC)";
  const Memory<wchar_t> given = zeroed_memory<wchar_t>((path.size() + 1) * sizeof(wchar_t));
  if (!given || MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path.c_str(), -1, given.get(),
                                    static_cast<int>(path.size() + 1)) == 0) {
    return;
  }
  const DWORD size = GetFullPathNameW(given.get(), 0, nullptr, nullptr);
  const Memory<wchar_t> full = zeroed_memory<wchar_t>((size + 1) * sizeof(wchar_t));
  if (size == 0 || !full || GetFullPathNameW(given.get(), size, full.get(), nullptr) >= size) return;

  std::wstring_view rest = full.get();
  is_device_ = rest.starts_with(LR"(\\.\)");
  std::wstring_view prefix = is_device_ || rest.starts_with(kLong) ? L"" : kLong;
  if (!prefix.empty() && rest.starts_with(LR"(\\)")) {
    prefix = kLongShare;
    rest.remove_prefix(1);
  }
  text_ = zeroed_memory<wchar_t>((prefix.size() + rest.size() + kRoom) * sizeof(wchar_t));
  if (text_) std::ranges::copy(rest, std::ranges::copy(prefix, text_.get()).out);
}

void WidePath::replace_name(const char* name) {
  if (text_) std::copy_n(name, std::strlen(name) + 1, std::wcsrchr(text_.get(), L'\\') + 1);
}

}  // namespace dodiff::platform
