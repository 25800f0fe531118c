#!/bin/sh
# Runs a command as root, in a view of the system that has one more account, with a home and `sudo`.
#
# Usage: with-account.sh NAME UID COMMAND [ARGUMENT...]
# The account's password is $ACCOUNT_PASSWORD. Without one, no password logs in.
#
# The view is a private mount namespace, in which /run and a copy of /etc live in memory. The kernel drops it with
# its last process, so there is nothing to clean up, however the command ends.
set -eu

if [ "$1" != --inside ]; then
  exec unshare --mount --propagation private "$0" --inside "$@"
fi
name=$2
uid=$3
shift 3

mount --no-mtab -t tmpfs -o mode=755 tmpfs /run
mkdir -m 755 /run/sshd /run/home
cp -a /etc /run/etc
mount --no-mtab --bind /run/etc /etc

# The real system may have an account of this name, which the copy does without.
sed -i "/^$name:/d" /etc/passwd /etc/shadow /etc/group /etc/gshadow
useradd --no-log-init --key UID_MAX="$uid" --uid "$uid" --user-group --create-home --base-dir /run/home --shell /bin/sh "$name"
if [ -n "${ACCOUNT_PASSWORD:-}" ]; then
  echo "$name:$ACCOUNT_PASSWORD" | chpasswd
  unset ACCOUNT_PASSWORD
fi
echo "$name ALL=(ALL) ALL" >"/etc/sudoers.d/$name"

exec "$@"
