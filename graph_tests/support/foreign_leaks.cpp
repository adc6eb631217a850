// The leak sanitizer asks for this by name. glibc loses a copy of LOCPATH whenever it loads a locale.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char* __lsan_default_suppressions() { return "leak:argz_add_sep"; }
