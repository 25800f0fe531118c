#!/bin/sh
# Zig's `cc` or `ar` for macOS on Arm, without the flags that are meant for Apple's clang.
tool=$1
shift
for word; do
  shift
  case "$word" in --target=* | -arch | arm64 | -mmacosx-version-min=*) ;; *) set -- "$@" "$word" ;; esac
done
[ "$tool" = ar ] || set -- -target aarch64-macos "$@"
exec "$(dirname "$0")/../../.tools/zig/bin/python" -m ziglang "$tool" "$@"
