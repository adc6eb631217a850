#include "c_api/call.hpp"

#include <array>
#include <new>

#include "dodiff/io.hpp"

namespace dodiff::c_api {
namespace {

// It needs no allocation and no destructor, so it works when memory has run out and while the thread exits.
class LastError {
 public:
  const char* text() const { return text_.data(); }
  std::uint64_t count() const { return count_; }

  void store(std::string_view function, std::string_view message) noexcept {
    ++count_;
    length_ = 0;
    append(function);
    append(": ");
    try {
      // A message may quote a path or a file, which need not be UTF-8.
      for (std::size_t end = 0; end != std::string_view::npos; message.remove_prefix(end + 1)) {
        end = message.find('\n');
        append(printable(message.substr(0, end)));
        if (end != std::string_view::npos) append("\n");
      }
    } catch (const std::bad_alloc&) {
      append("there is not enough memory for the message");
    }
  }

 private:
  // What does not fit is cut off between two characters, and nothing follows it.
  void append(std::string_view part) noexcept {
    std::size_t kept = std::min(part.size(), text_.size() - 1 - length_);
    if (kept == 0) return;
    while (kept > 0 && kept < part.size() && (static_cast<unsigned char>(part[kept]) & 0xC0U) == 0x80U) --kept;
    text_[length_ + part.copy(&text_[length_], kept)] = '\0';
    length_ = kept < part.size() ? text_.size() - 1 : length_ + kept;
  }

  std::array<char, 4096> text_{};
  std::size_t length_ = 0;
  std::uint64_t count_ = 0;
};

thread_local LastError last_error;

dodiff_status status_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::invalid_argument: return DODIFF_INVALID_ARGUMENT;
    case ErrorKind::out_of_range: return DODIFF_OUT_OF_RANGE;
    case ErrorKind::unsupported: return DODIFF_UNSUPPORTED;
    case ErrorKind::not_yet_known: return DODIFF_NOT_YET_KNOWN;
    case ErrorKind::numerical: return DODIFF_NUMERICAL;
    case ErrorKind::file: return DODIFF_FILE;
    case ErrorKind::out_of_memory: return DODIFF_OUT_OF_MEMORY;
  }
  return DODIFF_OTHER_ERROR;
}

}  // namespace

dodiff_status report_exception(const char* function) noexcept {
  const auto report = [&](dodiff_status status, const char* message) {
    last_error.store(function, message);
    return status;
  };
  try {
    throw;
  } catch (const Error& error) {
    return report(status_of(error.kind()), error.what());
  } catch (const CallbackFailure& failure) {
    return report(DODIFF_CALLBACK_FAILED, failure.what());
  } catch (const std::bad_alloc&) {
    return report(DODIFF_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return report(DODIFF_OTHER_ERROR, error.what());
  } catch (...) {
    return report(DODIFF_OTHER_ERROR, "an exception of an unknown type was thrown");
  }
}

std::uint64_t error_count() noexcept { return last_error.count(); }

}  // namespace dodiff::c_api

const char* dodiff_error_message() { return dodiff::c_api::last_error.text(); }
