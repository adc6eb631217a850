# Cross-compiles for 64-bit Arm with Debian's compiler.
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(triplet aarch64-linux-gnu)
# The processor of a Raspberry Pi 4.
set(emulator qemu-aarch64 -cpu cortex-a72)
include(${CMAKE_CURRENT_LIST_DIR}/DebianCross.cmake)
