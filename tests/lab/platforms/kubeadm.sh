# shellcheck shell=bash disable=SC2154 # worker.sh sets the variables.
# The units of kubeadm's packages. kubeadm itself writes the kubelet's files.

kubelet_settings=

# install_kubeadm UNIT_FOLDER
install_kubeadm() {
  mkdir -p "$root"/etc/kubernetes/{manifests,pki}
  ln -f "$kubernetes_folder"/bin/{kubelet,kubeadm} "$root/usr/bin"
  cp -R "$here/units/." "$root$1"
  cp "$dir/clients.crt" "$root/etc/kubernetes/pki/ca.crt"
  cp "$dir/clients.key" "$root/etc/kubernetes/pki/ca.key" # Without it, `kubeadm init` asks for a control plane's keys.
}

dress() { install_kubeadm /usr/lib/systemd/system; }

# The credentials that a kubelet has once it has bootstrapped: one file with certificate and key, behind a link.
enrol() {
  node_certificate | on_worker sh -c "umask 077 && cat >${current/current/1} && ln -sf ${current/current/1} $current"
  node_kubeconfig "$(certificate_user "$current")" | on_worker sh -c 'umask 077 && cat >/etc/kubernetes/kubelet.conf'
}

register() {
  gates="NodeLocalCRISocket: true"
  [ "${1:-}" != flags-file ] || gates="NodeLocalCRISocket: false"
  # The instance config came with kubeadm 1.32. Before that, the endpoint is always in the flags file.
  [ "$LAB_KUBELET" != 1.31 ] || gates=
  enrol
  { cat && kubelet_config /etc/kubernetes/manifests systemd && echo "$kubelet_settings"; } <<END | on_worker sh -c 'cat >/etc/kubeadm.yaml'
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
featureGates: {$gates}
---
END
  on_worker systemctl enable --quiet kubelet
  on_worker kubeadm init phase kubelet-start --config /etc/kubeadm.yaml >/dev/null
}
