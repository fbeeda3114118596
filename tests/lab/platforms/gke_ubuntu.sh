# shellcheck shell=bash disable=SC2034,SC2154 # It shares its variables with worker.sh.
# As GKE on Ubuntu (kubernetes/kubernetes, cluster/gce/gci). Each boot makes /home/kubernetes/bin executable, writes
# the kubelet's unit and files, and starts it.

last_unit=kube-node-configuration

dress_gke() {
  bin=/home/kubernetes/bin
  mkdir -p "$root/etc/kubernetes/manifests"
  put_kubelet $bin/kubelet
  put_at_boot /etc/systemd/system/kubelet.service <<'END'
[Service]
ExecStart=/home/kubernetes/bin/kubelet $KUBELET_OPTS
EnvironmentFile=/etc/default/kubelet
Restart=always
RestartSec=10
WatchdogSec=30s
END
  # One of GKE's flags has spaces in its value. That flag is not upstream's, so the provider's id has them here.
  put_at_boot /etc/default/kubelet <<END
KUBELET_OPTS="$node_flags --kubeconfig=/var/lib/kubelet/kubeconfig --container-runtime-endpoint=unix://$runtime \
--config /home/kubernetes/kubelet-config.yaml --provider-id='lab://with two spaces' $users_flag"
END
  settings | put_at_boot /home/kubernetes/kubelet-config.yaml

  # It gives a certificate from its cache, and never has to renew it.
  node_plugin=$(plugin_user $bin/lab-auth-plugin '["--cache-dir", "/var/lib/kubelet/pki/"]')
  node_kubeconfig "$node_plugin" | put_at_boot /var/lib/kubelet/kubeconfig
  node_certificate >/dev/null
  for file in certificate key; do put /var/lib/kubelet/pki/cached-$file 600 <"$home/$file"; done
  put $bin/lab-auth-plugin 755 <<'END'
#!/bin/sh -e
certificate=$(sed -z 's/\n/\\n/g' "$2/cached-certificate") key=$(sed -z 's/\n/\\n/g' "$2/cached-key")
printf '{"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential",
  "status": {"clientCertificateData": "%s", "clientKeyData": "%s"}}\n' "$certificate" "$key"
END
  boot_step kube-node-installation basic.target "mount --bind $bin $bin" "mount -o remount,bind,exec $bin"
  boot_step kube-node-configuration "kube-node-installation.service containerd.service" \
    rewrite "systemctl daemon-reload" "systemctl start kubelet"
}

dress() {
  name_os ubuntu "A lab worker dressed as GKE on Ubuntu"
  dress_gke
}
