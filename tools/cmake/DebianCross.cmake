# What the toolchain files for Debian's Arm compilers share. They set `triplet` and `emulator` first.
#
# The target's libraries are installed packages of its architecture, or are unpacked in DODIFF_TARGET_ROOT.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_C_COMPILER ${triplet}-gcc)
set(CMAKE_CXX_COMPILER ${triplet}-g++)

list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES DODIFF_TARGET_ROOT)
set(ENV{PKG_CONFIG_LIBDIR} ${DODIFF_TARGET_ROOT}/usr/lib/${triplet}/pkgconfig:/usr/share/pkgconfig)
if(DODIFF_TARGET_ROOT)
  set(ENV{PKG_CONFIG_SYSROOT_DIR} ${DODIFF_TARGET_ROOT})
  list(APPEND CMAKE_PREFIX_PATH ${DODIFF_TARGET_ROOT}/usr)
endif()

# The C library must be the one that belongs to the compiler's loader.
set(CMAKE_CROSSCOMPILING_EMULATOR ${emulator} -L /usr/${triplet}
  -E LD_LIBRARY_PATH=/usr/${triplet}/lib:${DODIFF_TARGET_ROOT}/lib/${triplet})
