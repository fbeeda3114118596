# shellcheck shell=bash disable=SC2034,SC2154 source-path=SCRIPTDIR/.. # It shares its variables with worker.sh.
# As kind's node image (kubernetes-sigs/kind, images/base): kubeadm, with the kubelet and its pods in kubelet.slice.
. "$here/platforms/kubeadm.sh"

kubelet_settings="cgroupRoot: /kubelet"

dress() {
  install_kubeadm /etc/systemd/system
  kubeadm version -o short | put /kind/version
  echo "KUBELET_EXTRA_ARGS=--runtime-cgroups=/system.slice/containerd.service $users_flag" | put /etc/default/kubelet
  # The weight keeps systemd from removing the slice's empty cgroup on cgroup v1.
  printf '[Slice]\nCPUWeight=100\n' | put /etc/systemd/system/kubelet.slice
  put /kind/bin/make-cgroup-root 755 <<'END'
#!/bin/sh
for tasks in /sys/fs/cgroup/*/tasks; do [ ! -e "$tasks" ] || mkdir -p "${tasks%/*}/kubelet.slice"; done
END
  put /etc/systemd/system/kubelet.service.d/11-kind.conf <<'END'
[Unit]
ConditionPathExists=/var/lib/kubelet/config.yaml
[Service]
Slice=kubelet.slice
KillMode=process
RestartSec=1s
ExecStartPre=/kind/bin/make-cgroup-root
END
}

mounts() {
  mount -t tmpfs tmpfs "$root/tmp"
  remount noexec /run /tmp
}
