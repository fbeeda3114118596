# shellcheck shell=bash disable=SC2034,SC2154 # It shares its variables with worker.sh.
# As an OpenShift worker (openshift/machine-config-operator, templates). The flags are in the unit, behind a wrapper.
# containerd stands in for CRI-O at its socket, so the kubelet finds no image statistics and its eviction manager fails.
# There is no SELinux, and no daemon that checks the files.

runtime=/run/crio/crio.sock
last_unit=crio

dress() {
  name_os rhcos "A lab worker dressed as OpenShift"
  echo {} | put /etc/machine-config-daemon/currentconfig
  mkdir -p "$root"/{var/opt,var/usrlocal,etc/kubernetes/manifests,etc/openshift/kubelet.conf.d}
  rmdir "$root/opt"
  ln -s var/opt "$root/opt"
  ln -s ../var/usrlocal "$root/usr/local"
  put_kubelet /usr/bin/kubelet
  put_credentials /var/lib/kubelet/kubeconfig
  settings | put /etc/kubernetes/kubelet.conf
  printf '#!/bin/sh\nexec "$@"\n' | put /var/usrlocal/bin/kubenswrapper 755
  put /etc/systemd/system/crio.service <<END
[Service]
Type=notify
ExecStart=/usr/bin/containerd --address $runtime
Delegate=yes
KillMode=process
TasksMax=infinity
END
  # The endpoint has no scheme, a variable that is unset leaves a flag empty, and the last word only contains one.
  put /etc/systemd/system/kubelet.service <<END
[Unit]
Requires=crio.service
After=crio.service
[Service]
Type=notify
EnvironmentFile=/etc/os-release
EnvironmentFile=-/etc/kubernetes/kubelet-env
ExecStart=/usr/local/bin/kubenswrapper /usr/bin/kubelet \\
  --config=/etc/kubernetes/kubelet.conf --config-dir=/etc/openshift/kubelet.conf.d \\
  --kubeconfig=/var/lib/kubelet/kubeconfig --container-runtime-endpoint=/var$runtime \\
  --node-labels=node.openshift.io/os_id=\${ID} --node-ip=\${KUBELET_NODE_IP} --hostname-override=\${KUBELET_NODE_NAME} \\
  $users_flag --v=\${KUBELET_LOG_LEVEL}
Restart=always
RestartSec=10
END
  printf '[Service]\nEnvironment="KUBELET_LOG_LEVEL=2" "KUBELET_NODE_IP=%s"\n' "$address" |
    put /etc/systemd/system/kubelet.service.d/20-node.conf
  enable_unit /etc/systemd/system/kubelet.service
}

mounts() {
  remove_containerd_unit
  remount ro /usr
}
