#!/usr/bin/env bash
# A worker for `node.sh up control-plane`: systemd runs containerd and the kubelet, and kubeadm writes the kubelet's files.
# NAME is one or two, which live in namespaces of their own, or guest, which is a virtual machine.
# Run all commands but the first through `node.sh exec`; `node.sh down` removes the workers too.
#
#   worker.sh install [guest]         install what is missing of the programs, and of the guest's disk
#   worker.sh boot NAME               start systemd and containerd
#   worker.sh join NAME [flags-file]  start the kubelet, with its endpoint in the instance config or the flags file
#   worker.sh load NAME ARCHIVE       import an image
#   worker.sh exec NAME CMD...        run CMD on the worker
#   worker.sh reboot NAME             shut it down, and boot it with its disk as it was left
# shellcheck source-path=SCRIPTDIR
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
. "$here/common.sh"
dir=$LAB/node

install() {
  install_packages systemd systemd-sysv dbus buildah
  [ -x "$LAB/helm/bin/helm" ] || micromamba create -y -q -p "$LAB/helm" -c conda-forge kubernetes-helm
  if [ "${1:-}" = guest ]; then
    . "$here/machines/guest.sh"
    install_guest
  fi
}

# Sets what the other functions know of a worker, and reads how its kind of machine is run.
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
}

# What kubeadm's packages and an administrator put on a node.
furnish() {
  mkdir -p "$root"/{usr/bin,var/lib/kubelet/pki,var/log/journal} \
    "$root"/etc/{containerd,cni/net.d,kubernetes/{manifests,pki},systemd/system/multi-user.target.wants}
  ln -f "$LAB"/k8s/bin/{kubelet,kubeadm} "$root/usr/bin"
  cp -r "$here/units/." "$root/usr/lib/systemd/system"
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
  cp "$dir/clients.crt" "$root/etc/kubernetes/pki/ca.crt"
  cp "$dir/clients.key" "$root/etc/kubernetes/pki/ca.key" # Without it, `kubeadm init` asks for a control plane's keys.
}

# The credentials that a kubelet has once it has bootstrapped: one file with certificate and key, behind a link.
enrol() {
  current=/var/lib/kubelet/pki/kubelet-client-current.pem
  openssl req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "/O=system:nodes/CN=system:node:$worker" \
    -addext extendedKeyUsage=clientAuth -addext basicConstraints=CA:false -x509 -CA "$dir/clients.crt" -CAkey "$dir/clients.key" \
    -keyout "$home/key" -out "$home/certificate" 2>/dev/null
  cat "$home/certificate" "$home/key" |
    on_worker sh -c "umask 077 && cat >${current/current/1} && ln -sf ${current/current/1} $current"
  kubeconfig https://kubernetes "{\"client-certificate\": \"$current\", \"client-key\": \"$current\"}" \
    "\"certificate-authority-data\": \"$(base64 -w0 "$dir/pki/apiserver.crt")\"" |
    on_worker sh -c 'umask 077 && cat >/etc/kubernetes/kubelet.conf'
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
  await 300 containerd on_worker systemctl is-active containerd
}

boot() {
  [ ! -e "$home" ] || fail "worker $worker exists"
  mkdir -p "$home"
  make_disk
  start
  for image in pause busybox; do load "$LAB/images/$image.tar"; done
}

load() { on_worker ctr -n k8s.io images import - <"$1" >/dev/null; }

join() {
  instance_config=true
  [ "${1:-}" != flags-file ] || instance_config=false
  enrol
  { cat && kubelet_config /etc/kubernetes/manifests systemd; } <<END | on_worker sh -c 'cat >/etc/kubeadm.yaml'
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: $address}
nodeRegistration:
  name: $worker
  criSocket: unix:///run/containerd/containerd.sock
  kubeletExtraArgs: [{name: node-ip, value: $address}, {name: v, value: "2"}]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $(kubeadm version -o short | grep -o '^v[0-9.]*')
featureGates: {NodeLocalCRISocket: $instance_config}
---
END
  on_worker systemctl enable --quiet kubelet
  on_worker kubeadm init phase kubelet-start --config /etc/kubeadm.yaml >/dev/null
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
  install | save_journals) need_root; "$@" ;;
  boot | join | load | reboot | init) select_worker "${2:-}"; "$1" "${@:3}" ;;
  exec) select_worker "${2:-}"; on_worker "${@:3}" ;;
  *) sed -n '2,11s/^# \?//p' "$0"; exit 2 ;;
esac
