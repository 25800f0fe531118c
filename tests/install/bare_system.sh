#!/bin/sh
# Holds that the static programs in the folder $1 need nothing of a distribution. They deploy, with the plugin $2, under
# a root that has BusyBox and no C library.
set -eu
root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
mkdir "$root/bin" "$root/dev" "$root/etc" "$root/proc" "$root/tmp" "$root/project"
cp "$1/wasmcmd" "$1/pulumi-resource-wasmcmd" /bin/busybox "$root/bin"
cp "$2" "$root/project/plugin.wasm"
cp "$(dirname "$0")/deploy_anywhere.sh" "$root"
for applet in $(busybox --list); do [ -e "$root/bin/$applet" ] || ln -s busybox "$root/bin/$applet"; done
touch "$root/etc/hosts"

as_root=$([ "$(id -u)" = 0 ] || echo --map-root-user)
# shellcheck disable=SC2016,SC2086
unshare $as_root --mount sh -ec '
  mount --rbind /dev "$1/dev"
  mount --rbind /proc "$1/proc"
  exec chroot "$1" /bin/env -i PATH=/bin HOME=/tmp sh -c "cd /project && /deploy_anywhere.sh"' - "$root"
echo "ok: deployed with no C library"
