# Cross-compiles for 32-bit Arm (ARMv7 with hardware floating point) with Debian's compiler.
set(CMAKE_SYSTEM_PROCESSOR arm)
set(triplet arm-linux-gnueabihf)
# The processor of a Raspberry Pi 2.
set(emulator qemu-arm -cpu cortex-a7)
include(${CMAKE_CURRENT_LIST_DIR}/DebianCross.cmake)
