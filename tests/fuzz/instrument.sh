#!/bin/sh
# Cargo runs rustc through this for our own crates, so that only they are rebuilt with coverage. Build scripts and
# macros are left out: they run during the build, without libFuzzer to take their counts.
case "$*" in *"--crate-name build_script"* | *"--crate-type proc-macro"* | *" -vV"* | *--print*) exec "$@" ;; esac
exec "$@" -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
  -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
  -Cllvm-args=-sanitizer-coverage-trace-compares
