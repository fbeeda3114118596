# shellcheck shell=bash disable=SC2034,SC2154 # It shares its variables with worker.sh.
# A unit as an administrator might write it: no variable, no environment file, and the endpoint in the configuration.

dress() {
  mkdir -p "$root/etc/kubernetes/manifests"
  put_kubelet /usr/local/bin/kubelet
  put_credentials /etc/kubelet/credentials
  settings "containerRuntimeEndpoint: unix://$runtime" | put /etc/kubelet/config.yaml
  put /etc/systemd/system/kubelet.service <<END
[Unit]
Requires=containerd.service
After=containerd.service
[Service]
ExecStart=/usr/local/bin/kubelet --config /etc/kubelet/config.yaml --kubeconfig /etc/kubelet/credentials \\
  "--provider-id=lab://with spaces, 100%% and \$\$1" $node_flags $users_flag
Restart=on-failure
RestartSec=5
END
  enable_unit /etc/systemd/system/kubelet.service
}
