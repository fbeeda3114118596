# shellcheck shell=bash
# What the lab's scripts share.

fail() { echo "$*" >&2; exit 1; }

# choose VARIABLE DEFAULT OTHER...: exports the variable, which must have one of these values.
choose() {
  export "$1=${!1:-$2}"
  [[ " ${*:2} " == *" ${!1} "* ]] || fail "$1 is '${!1}', and must be one of: ${*:2}"
}

choose LAB_KUBELET 1.34 1.33 1.32 1.31
choose LAB_CONTAINERD 2 1.6
choose LAB_HELM 4 3

export LAB=${LAB:-${TMPDIR:-/tmp}/lab}
kubernetes_folder=$LAB/kubernetes-$LAB_KUBELET runtime_folder=$LAB/containerd-$LAB_CONTAINERD helm_folder=$LAB/helm-$LAB_HELM
export PATH=$kubernetes_folder/bin:$runtime_folder/usr/bin:$helm_folder/bin:$PATH
PATH=$LAB/syft/bin:$LAB/registry/usr/bin:$LAB/fuzzer/bin:$PATH
export KUBECONFIG=$LAB/node/kubeconfig

need_root() {
  [ "$(id -u)" = 0 ] || fail "the lab needs root"
  mkdir -p "$LAB"
  [ -O "$LAB" ] || fail "$LAB belongs to another user, and root runs what is in it: set LAB"
}

# Each cgroup hierarchy as "mount point, options, the caller's cgroup in it".
hierarchies() {
  while IFS=: read -r _ controllers path; do
    name=${controllers#name=}
    echo "/sys/fs/cgroup/${name:-unified} ${controllers:-v2} ${path%/}"
  done </proc/self/cgroup
}

# enter_cgroups FILE CPU_SHARES. Makes the cgroups that the file lists, and moves the calling shell into them.
enter_cgroups() {
  while read -r group; do
    mkdir "$group"
    for file in cpuset.cpus cpuset.mems; do
      [ ! -e "$group/../$file" ] || cat "$group/../$file" >"$group/$file"
    done
    # A storm must not starve the host: its memory and tasks are capped.
    for cap in "cpu.shares=$2" memory.limit_in_bytes=12G pids.max=12000; do
      [ ! -e "$group/${cap%=*}" ] || echo "${cap#*=}" >"$group/${cap%=*}"
    done
    echo $BASHPID >"$group/cgroup.procs"
  done <"$1"
}

remove_cgroups() {
  while read -r group; do find "$group" -depth -type d -exec rmdir {} + 2>/dev/null || true; done <"$1"
}

# mount_cgroups ROOT
mount_cgroups() {
  mount -t tmpfs -o mode=755 tmpfs "$1/sys/fs/cgroup"
  hierarchies | while read -r point options _; do
    mkdir "$1$point"
    case $options in
      v2) mount -t cgroup2 cgroup2 "$1$point" ;;
      name=*) mount -t cgroup -o "none,$options" cgroup "$1$point" ;;
      *) mount -t cgroup -o "$options" cgroup "$1$point" ;;
    esac
  done
}

# shield_tunables ROOT. The kubelet sets machine-wide tunables at start; give it copies to write to.
shield_tunables() {
  for key in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
    [ -e "/proc/sys/$key" ] || continue
    cat "/proc/sys/$key" >"$1/run/${key//\//.}"
    mount --bind "$1/run/${key//\//.}" "$1/proc/sys/$key"
  done
}

# kubeconfig SERVER USER AUTHORITY. USER is a JSON object, and AUTHORITY the member that says whom to trust.
kubeconfig() {
  cat <<END
{"apiVersion": "v1", "kind": "Config", "current-context": "lab",
 "clusters": [{"name": "lab", "cluster": {"server": "$1", $3}}],
 "users": [{"name": "user", "user": $2}],
 "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "user"}}]}
END
}

# cni_config SUBNET
cni_config() {
  cat <<END
{"cniVersion": "1.0.0", "name": "lab", "plugins": [{"type": "bridge", "bridge": "cni0", "isGateway": true,
 "ipam": {"type": "host-local", "dataDir": "/run/cni-ipam", "ranges": [[{"subnet": "$1"}]], "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
}

# containerd_config DATA_FOLDER CNI_FOLDER
# restrict_oom_score_adj here and oomScoreAdj below: root may lack CAP_SYS_RESOURCE, and then cannot lower an OOM score.
containerd_config() {
  cat <<END
version = 2
root = "$1"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "lab.local/pause:1"
  restrict_oom_score_adj = true
  disable_apparmor = true
  disable_hugetlb_controller = true
  cni = { bin_dir = "/usr/lib/cni", conf_dir = "$2" }
END
}

# kubelet_config STATIC_POD_FOLDER CGROUP_DRIVER
kubelet_config() {
  cat <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
staticPodPath: $1
cgroupDriver: $2
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: 0
maxPods: 250
makeIPTablesUtilChains: false
resolvConf: ""
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi, nodefs.available: 0%, imagefs.available: 0%}
featureGates: {KubeletInUserNamespace: true}
END
}

# Whether a node is Ready, and the controllers have lifted its taints.
is_ready() {
  [ "$(kubectl get node "$1" -o jsonpath='{.spec.taints}{.status.conditions[?(@.type=="Ready")].status}')" = True ]
}
