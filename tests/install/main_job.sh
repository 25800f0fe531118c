# shellcheck shell=sh
# What every way to install must be able to do. The other scripts in this folder source it.
cd "$(dirname "$0")/../.." || exit
repo=$PWD
work=$(mktemp -d)
servers=
clean_up() {
  # shellcheck disable=SC2086
  kill $servers
  rm -rf "$work"
}
trap clean_up EXIT

# Starts the server `python3 "$@" PORT` in this folder, waits until it listens, and sets `port`.
serve() {
  port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
  HOME=$work python3 "$@" "$port" 2>>"$work/servers.log" &
  servers="$servers $!"
  until python3 -c "import socket; socket.create_connection(('127.0.0.1', $port))" 2>/dev/null; do
    kill -0 $!
    sleep 0.2
  done
}

mkdir -p "$work/host" "$work/tools"
ln -s "$(command -v pulumi)" "$(command -v pulumi-language-yaml)" "$work/tools"
cd "$work/host" || exit
for key in host client; do ssh-keygen -q -t ed25519 -N '' -f $key; done
cp client.pub authorized
serve "$repo/tests/programs/ssh_server.py"
ssh_port=$port
cd "$repo" || exit

# Becomes a new user, called $1, who has nothing but Pulumi and the system. Call it in a subshell.
become_new_user() {
  mkdir -p "$work/$1/project"
  cd "$work/$1/project" || exit
  export HOME="$work/$1" PATH="$work/tools:/usr/bin:/bin" PULUMI_CONFIG_PASSPHRASE=test PULUMI_SKIP_UPDATE_CHECK=true
  export PULUMI_BACKEND_URL="file://$HOME" PULUMI_HOME="$HOME/.pulumi" XDG_CACHE_HOME="$HOME/.cache"
  export PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION=true
}

# Deploys as a new user, called $1, with the command line $2. The rest are flags for `pulumi plugin install`.
main_job() {
  user=$1 wasmcmd=$2 example=$repo/guest-examples/rust/team
  shift 2
  "$wasmcmd" plugin build "$example" --output "$work/plugin.wasm"
  (deploy_as_new_user "$@")
  echo "ok: installed by $user"
}

deploy_as_new_user() {
  become_new_user "$user"
  [ "$(uname -s)" = Linux ] || export WASMCMD_ALLOW_UNCONFINED=true
  cp "$example/team.sh" "$example/Pulumi.yaml" "$example/wasmcmd.yaml" "$work/plugin.wasm" .
  pulumi plugin install resource wasmcmd "$VERSION" "$@"
  pulumi stack init dev
  for deploy in with_pulumi with_command_line; do
    update_then_replace $deploy
    # Only Linux confines a command, and the host is this machine.
    [ "$(uname -s)" != Linux ] || confine_remotely $deploy
  done
  "$wasmcmd" package new notes
  # Nothing listens there, so a download would fail.
  HTTPS_PROXY=http://127.0.0.1:1 pulumi package add wasmcmd ./notes
}

with_pulumi() { pulumi "$1" --yes --skip-preview; }
with_command_line() { if [ "$1" = up ]; then "$wasmcmd" apply; else "$wasmcmd" "$1"; fi; }

update_then_replace() {
  file=$(file_for "$1")
  $1 up
  echo member >>out/platform/members
  sed -i.old 's/the build farm/CI/' "$file"
  $1 up
  [ "$(cat out/platform/about out/platform/members | xargs)" = "Runs CI member" ]
  sed -i.old 's/SLUG: platform/SLUG: tools/' "$file"
  $1 up
  [ "$(ls out)" = tools ]
  $1 destroy
  [ -z "$(ls out)" ]
}

confine_remotely() {
  rm -rf "$work/host/granted" "$work/.cache"
  mkdir "$work/host/granted"
  inputs="connection: { host: 127.0.0.1, port: $ssh_port, user: anyone, hostKey: $(cut -d ' ' -f 1,2 "$work/host/host.pub"),
    privateKey: \"$(awk '{ printf "%s\\n", $0 }' "$work/host/client")\" },
    create: touch $work/host/refused $work/host/granted/file || true, sandbox: { write: [$work/host/granted] }"
  if [ "$1" = with_pulumi ]; then
    printf '%s\n' "{ name: team, runtime: yaml, resources: { it: { type: 'wasmcmd:remote:Command', properties: { $inputs } } } }"
  else
    printf '%s\n' "{ resources: { it: { type: 'remote:Command', $inputs } } }"
  fi >"$(file_for "$1")"
  $1 up
  [ -f "$work/host/granted/file" ]
  [ ! -e "$work/host/refused" ]
}

file_for() { if [ "$1" = with_pulumi ]; then echo Pulumi.yaml; else echo wasmcmd.yaml; fi; }
