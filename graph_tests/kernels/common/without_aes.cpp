// Every 64-bit Arm that qemu emulates has the cryptography extension, and a Raspberry Pi 4 does not. So these tests
// replace the C library's function with one that hides the extension.
#if defined(__aarch64__) && defined(__linux__)
#include <asm/hwcap.h>
#include <dlfcn.h>
#include <sys/auxv.h>

extern "C" unsigned long getauxval(unsigned long type) noexcept {
  const auto original = reinterpret_cast<unsigned long (*)(unsigned long)>(dlsym(RTLD_NEXT, "getauxval"));
  constexpr unsigned long kCryptography = HWCAP_AES | HWCAP_PMULL | HWCAP_SHA1 | HWCAP_SHA2;
  return type == AT_HWCAP ? original(type) & ~kCryptography : original(type);
}
#endif
