# shellcheck shell=bash disable=SC2034,SC2154 # It shares its variables with worker.sh.
# As EKS on Amazon Linux 2023 (awslabs/amazon-eks-ami). The kubelet's unit is not enabled: at each boot one unit writes
# its files, and a second restarts containerd and then the kubelet.

last_unit=nodeadm-run

# The lab's API server takes no token for a worker's own name, so this one is an account's, with the role of nodes.
node_token() {
  kubectl --namespace kube-system create serviceaccount "node-$worker" >/dev/null
  kubectl create clusterrolebinding "node-$worker" --clusterrole system:node --serviceaccount "kube-system:node-$worker" >/dev/null
  kubectl --namespace kube-system create token "node-$worker" --duration 24h
}

dress() {
  name_os amzn "A lab worker dressed as EKS"
  mkdir -p "$root"/etc/{eks/nodeadm.d,kubernetes/manifests}
  put_kubelet /usr/bin/kubelet
  put /etc/systemd/system/kubelet.service <<'END'
[Unit]
Wants=containerd.service
After=containerd.service
[Service]
ExecStart=/usr/bin/kubelet $NODEADM_KUBELET_ARGS
EnvironmentFile=/etc/eks/kubelet/environment
Restart=on-failure
RestartSec=5
KillMode=process
Slice=runtime.slice
END
  config=/etc/kubernetes/kubelet/config.json
  # The value has no quotes, and the file no final newline.
  printf %s "NODEADM_KUBELET_ARGS=--config=$config --config-dir=$config.d --kubeconfig=/var/lib/kubelet/kubeconfig $node_flags $users_flag" |
    put_at_boot /etc/eks/kubelet/environment
  settings "containerRuntimeEndpoint: unix://$runtime" | as_json | put_at_boot "$config"
  # With the SOCI snapshotter, images have an endpoint of their own. Here it is another name for containerd's.
  echo "{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, imageServiceEndpoint: 'unix:///var$runtime'}" |
    as_json | put_at_boot "$config.d/40-nodeadm.conf"

  # Like the AWS tool, it is found through PATH and gives a token.
  node_plugin=$(plugin_user lab-get-token '["eks", "get-token"]')
  node_kubeconfig "$node_plugin" | put_at_boot /var/lib/kubelet/kubeconfig
  node_token | put /var/lib/lab-token 600
  put /usr/bin/lab-get-token 755 <<'END'
#!/bin/sh -e
[ "$*" = "eks get-token" ]
token=$(cat /var/lib/lab-token)
printf '{"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential", "status": {"token": "%s"}}\n' "$token"
END
  boot_step nodeadm-config basic.target rewrite
  boot_step nodeadm-run "nodeadm-config.service containerd.service" "systemctl restart containerd" "systemctl restart kubelet"
}
