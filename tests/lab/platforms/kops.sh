# shellcheck shell=bash disable=SC2034,SC2154 # It shares its variables with worker.sh.
# As kOps (kubernetes/kops, nodeup/pkg/model/kubelet.go). The command's one variable is in quotes, and a boot step
# writes the files again beside a kubelet that is already starting.

last_unit=kops-configuration

dress() {
  name_os ubuntu "A lab worker dressed as kOps"
  mkdir -p "$root"/{opt/kops,etc/kubernetes/manifests}
  put_kubelet /usr/local/bin/kubelet
  put_at_boot /usr/lib/systemd/system/kubelet.service <<'END'
[Unit]
After=containerd.service
[Service]
User=root
ExecStart=/usr/local/bin/kubelet "$DAEMON_ARGS"
EnvironmentFile=/etc/sysconfig/kubelet
Restart=always
RestartSec=2s
KillMode=process
[Install]
WantedBy=multi-user.target
END
  put_at_boot /etc/sysconfig/kubelet <<END
DAEMON_ARGS="$node_flags --kubeconfig=/var/lib/kubelet/kubeconfig $users_flag --config=/var/lib/kubelet/kubelet.conf"
HOME="/root"
END
  settings "containerRuntimeEndpoint: unix://$runtime" | put_at_boot /var/lib/kubelet/kubelet.conf
  node_certificate >/dev/null
  node_kubeconfig "{\"client-certificate-data\": \"$(base64 -w0 "$home/certificate")\", \"client-key-data\": \"$(base64 -w0 "$home/key")\"}" |
    put_at_boot /var/lib/kubelet/kubeconfig 400
  boot_step kops-configuration containerd.service rewrite "systemctl enable --now kubelet"
}
