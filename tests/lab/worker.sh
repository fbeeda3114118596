#!/usr/bin/env bash
# A worker for `node.sh up control-plane`: systemd runs containerd and the kubelet.
# NAME is one or two, which live in namespaces of their own, or guest, which is a virtual machine.
# PLATFORM names a file in platforms/, which dresses the worker in that platform's units, files and mounts.
# Run its commands through `node.sh exec`; `node.sh down` removes the workers too.
#
#   worker.sh boot NAME [PLATFORM]    start systemd and whatever the dress starts: for kubeadm, the default, only containerd;
#                                     LAB_CPUS keeps the worker to those CPUs
#   worker.sh join NAME [flags-file]  wait until the node is Ready, after running kubeadm if the dress uses it;
#                                     that puts the endpoint in the instance config or the flags file
#   worker.sh load NAME ARCHIVE       import an image
#   worker.sh exec NAME CMD...        run CMD on the worker
#   worker.sh reboot NAME             shut it down, and boot it with its disk as it was left
# shellcheck source-path=SCRIPTDIR
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
. "$here/common.sh"
dir=$LAB/node

# select_worker NAME [PLATFORM]
# Sets what the other functions know of a worker, and reads how its kind of machine is run and how it is dressed.
select_worker() {
  worker=$1
  case $worker in
    one) number=1 ;;
    two) number=2 ;;
    guest) number=3 ;;
    *) fail "a worker is named one, two or guest, not '$worker'" ;;
  esac
  [ -d /run/lab ] || fail "run this through 'node.sh exec'"
  home=$dir/workers/$worker root=$dir/workers/$worker/root address=192.0.2.1$number pods=198.18.$((4 * number)).0/22
  if [ "$worker" = guest ]; then . "$here/machines/guest.sh"; else . "$here/machines/namespaces.sh"; fi
  platform=${2:-$(cat "$home/platform" 2>/dev/null || echo kubeadm)}
  [ -f "$here/platforms/$platform.sh" ] || fail "no platform is named '$platform': see $here/platforms"
  [ "$worker" != guest ] || [ "$platform" = kubeadm ] || fail "the guest can only be dressed as kubeadm"
  . "$here/platforms/shared/dress.sh"
  # shellcheck source=platforms/kubeadm.sh
  . "$here/platforms/$platform.sh"
}

# What every node has, and then its dress.
furnish() {
  mkdir -p "$root"/{usr/bin,var/lib/kubelet/pki,var/log/journal} \
    "$root"/etc/{containerd,cni/net.d,systemd/system/multi-user.target.wants}
  ln -sf /usr/lib/systemd/system/containerd.service "$root/etc/systemd/system/multi-user.target.wants"
  echo "$worker" >"$root/etc/hostname"
  # The API server has a name, as most have, and a module comes first in looking it up, which a static binary cannot load.
  printf '127.0.0.1 localhost %s\n192.0.2.1 kubernetes\n' "$worker" >"$root/etc/hosts"
  echo "hosts: systemd files dns" >"$root/etc/nsswitch.conf"
  openssl rand -hex 16 >"$root/etc/machine-id"
  cni_config "$pods" >"$root/etc/cni/net.d/lab.conflist"
  { containerd_config /var/lib/containerd /etc/cni/net.d && cat; } >"$root/etc/containerd/config.toml" <<END
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
  options = { SystemdCgroup = true }
END
  dress
}

# await SECONDS WHAT CMD...
await() {
  until=$((SECONDS + $1))
  until ("${@:3}") >/dev/null 2>&1; do
    [ $SECONDS -lt $until ] || fail "worker $worker: waited $1 s for $2"
    sleep 0.5
  done
}

start() {
  power_on
  ip route replace "$pods" via "$address"
  await 300 "$last_unit" on_worker systemctl is-active "$last_unit"
}

boot() {
  [ ! -e "$home" ] || fail "worker $worker exists"
  mkdir -p "$home"
  echo "$platform" >"$home/platform"
  make_disk
  start
  for image in pause busybox; do load "$LAB/images/$image.tar"; done
}

load() { on_worker ctr -n k8s.io images import - <"$1" >/dev/null; }

join() {
  register "$@"
  await 300 "the node to be Ready" is_ready "$worker"
}

is_off() { ! kill -0 "$(cat "$home/pid")"; }

reboot() {
  on_worker systemctl poweroff || true # The command may end with its machine.
  await 200 "its shutdown" is_off
  start
}

# Of the workers in namespaces, whose disks are folders.
save_journals() {
  for journal in "$dir"/workers/*/root/var/log/journal/*/; do
    name=${journal#"$dir/workers/"}
    [ ! -d "$journal" ] || journalctl --directory "$journal" --output short-precise >"$dir/log/${name%%/*}.journal"
  done
}

case ${1:-} in
  save_journals) need_root; "$@" ;;
  boot) select_worker "${2:-}" "${3:-}"; boot ;;
  join | load | reboot | init) select_worker "${2:-}"; "$1" "${@:3}" ;;
  exec) select_worker "${2:-}"; on_worker "${@:3}" ;;
  *) sed -n '2,13s/^# \?//p' "$0"; exit 2 ;;
esac
