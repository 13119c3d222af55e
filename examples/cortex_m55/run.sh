#!/bin/sh
# Builds the filter into a bare-metal program in the current folder, and runs it on an emulated Cortex-M55.
# It needs: apt-get install clang-22 lld-19 qemu-system-arm
set -eu
here=$(dirname "$0")

lanecast compile "$here/low_pass.cl" --target cortex-m55 -o low_pass.o
lanecast compile "$here/low_pass.cl" --target cortex-m55 -o low_pass.h
clang-22 --target=arm-none-eabihf -mcpu=cortex-m55 -O2 -ffreestanding -I. -c "$here/main.c" "$here/board.c"
ld.lld-19 -T "$here/board.ld" --gc-sections main.o board.o low_pass.o -o firmware.elf
qemu-system-arm -M mps3-an547 -nodefaults -display none -semihosting -kernel firmware.elf
