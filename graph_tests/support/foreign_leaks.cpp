// The leak sanitizer asks for this by name. glibc loses a copy of LOCPATH whenever it loads a locale, and Clang's
// OpenMP runtime does not free all that it takes for its threads.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char* __lsan_default_suppressions() { return "leak:argz_add_sep\nleak:libomp.so"; }
