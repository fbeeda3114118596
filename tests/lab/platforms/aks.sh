# shellcheck shell=bash disable=SC2034,SC2154 # It shares its variables with worker.sh.
# As AKS (Azure/AgentBaker, parts/linux/cloud-init/artifacts). Its files are written once, and not at each boot.
# The endpoint is a flag in a variable that is not the command's last.

# drop_in NAME SETTING
drop_in() { printf '[Service]\n%s\n' "$2" | put "/etc/systemd/system/kubelet.service.d/10-$1.conf" 600; }

dress() {
  name_os ubuntu "A lab worker dressed as AKS"
  mkdir -p "$root/etc/kubernetes/manifests"
  put /opt/azure/containers/provision.complete </dev/null
  put_kubelet /opt/bin/kubelet
  put_credentials /var/lib/kubelet/kubeconfig
  settings | as_json | put /etc/default/kubeletconfig.json 600
  put /etc/default/kubelet 600 <<END
KUBELET_FLAGS=$node_flags $users_flag --eviction-hard=memory.available<100Mi,nodefs.available<0%
KUBELET_NODE_LABELS=agentpool=lab,kubernetes.azure.com/agentpool=lab
END
  put /etc/systemd/system/kubelet.service <<'END'
[Unit]
Wants=containerd.service
After=containerd.service
[Service]
EnvironmentFile=/etc/default/kubelet
ExecStartPre=/bin/sh -c 'while [ ! -S /run/containerd/containerd.sock ]; do sleep 0.2; done'
ExecStart=/opt/bin/kubelet --enable-server --node-labels="${KUBELET_NODE_LABELS}" \
  $KUBELET_TLS_BOOTSTRAP_FLAGS $KUBELET_CONFIG_FILE_FLAGS $KUBELET_CONTAINERD_FLAGS $KUBELET_CGROUP_FLAGS \
  $KUBELET_FLAGS
Restart=always
RestartSec=2
END
  drop_in tlsbootstrap 'Environment="KUBELET_TLS_BOOTSTRAP_FLAGS=--kubeconfig /var/lib/kubelet/kubeconfig"'
  drop_in componentconfig 'Environment="KUBELET_CONFIG_FILE_FLAGS=--config /etc/default/kubeletconfig.json"'
  drop_in containerd-base-flag \
    "Environment=\"KUBELET_CONTAINERD_FLAGS=--container-runtime-endpoint=unix://$runtime --runtime-request-timeout=15m\""
  drop_in watchdog WatchdogSec=60s
  enable_unit /etc/systemd/system/kubelet.service
}
