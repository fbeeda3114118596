# shellcheck shell=bash disable=SC2034,SC2154 # It shares its variables with worker.sh.
# As kubespray (kubernetes-sigs/kubespray, roles/kubernetes/node/templates). Nothing is written at boot.
# Of the command's many variables some are unset, one spans lines, and the last is empty.

dress() {
  mkdir -p "$root/etc/kubernetes/manifests"
  put_kubelet /usr/local/bin/kubelet
  put_credentials /etc/kubernetes/kubelet.conf
  # kubespray has that space before the colon, and names the socket through /var/run.
  settings "containerRuntimeEndpoint : unix:///var$runtime" | put /etc/kubernetes/kubelet-config.yaml 600
  put /etc/kubernetes/kubelet.env 600 <<END
KUBE_LOG_LEVEL="--v=2"
KUBELET_ADDRESS="--node-ip=$address"
KUBELET_ARGS="--config=/etc/kubernetes/kubelet-config.yaml \\
--kubeconfig=/etc/kubernetes/kubelet.conf \\
 $users_flag"
KUBELET_CLOUDPROVIDER=""
PATH=/usr/local/bin:/usr/sbin:/usr/bin
END
  put /etc/systemd/system/kubelet.service <<'END'
[Unit]
Wants=containerd.service
After=containerd.service
[Service]
EnvironmentFile=-/etc/kubernetes/kubelet.env
ExecStart=/usr/local/bin/kubelet $KUBE_LOG_LEVEL $KUBELET_ADDRESS $KUBELET_PORT \
  $KUBELET_ARGS $KUBELET_VOLUME_PLUGIN \
  $KUBELET_CLOUDPROVIDER
Restart=always
RestartSec=10s
END
  enable_unit /etc/systemd/system/kubelet.service
}
