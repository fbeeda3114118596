# shellcheck shell=bash disable=SC2034,SC2154 # It shares its variables with worker.sh.
# What k3s and RKE2 share. Neither has a unit for the kubelet or for containerd: rancher.py starts both.

runtime=/run/k3s/containerd/containerd.sock

# dress_rancher PROGRAM UNIT_FOLDER ARGUMENTS
dress_rancher() {
  data=/var/lib/rancher/$1
  put "/usr/local/bin/$1" 755 <"$here/platforms/shared/rancher.py"
  put_kubelet "$data/bin/kubelet"
  mkdir -p "$root$data/agent/pod-manifests"
  put "$data/agent/etc/containerd/config.toml" <"$root/etc/containerd/config.toml"
  rm -r "$root/etc/containerd"
  settings "containerRuntimeEndpoint: unix://$runtime" | sed "s,/etc/kubernetes/manifests,$data/agent/pod-manifests," |
    put "$data/agent/etc/kubelet.conf.d/00-$1-defaults.conf"
  node_certificate >/dev/null
  put "$data/agent/client-kubelet.crt" 600 <"$home/certificate"
  put "$data/agent/client-kubelet.key" 600 <"$home/key"
  node_kubeconfig "$(certificate_user "$data"/agent/client-kubelet.{crt,key})" https://localhost:6444 |
    put "$data/agent/kubelet.kubeconfig" 600
  put "$2/$1-agent.service" <<END
[Service]
Type=notify
EnvironmentFile=-/etc/default/%N
ExecStart=/usr/local/bin/$1 $3
Delegate=yes
KillMode=process
TasksMax=infinity
TimeoutStartSec=0
Restart=always
RestartSec=5s
END
  enable_unit "$2/$1-agent.service"
}

mounts() { remove_containerd_unit; }
