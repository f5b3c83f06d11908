# shellcheck shell=bash
# Makes a program's clocks and timers run fast.
find /usr/lib -name libfaketimeMT.so.1 | grep -q . || debian_packages libfaketime
ln -s "$(find /usr/lib -name libfaketimeMT.so.1 | head -1)" libfaketime.so
