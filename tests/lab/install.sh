#!/usr/bin/env bash
# Installs what is missing of the lab's programs and images, in the versions that common.sh has chosen. Needs root.
#
#   install.sh smoke      all that the smoke test needs: the next two
#   install.sh node       Kubernetes, etcd, containerd, runc and the small images
#   install.sh worker     systemd, Helm, and what builds cripace's image
#   install.sh tools      what the one-node tests use to disturb and to monitor cripace
#   install.sh registry   a registry, with what else a release needs
#   install.sh guest      qemu, and the guest's disk
#   install.sh puppet     the Puppet Server image
#   install.sh activemq   the ActiveMQ image
#   install.sh protoc     what the feature k8s-cri builds with
#   install.sh fuzzer     cargo-fuzz, and the C++ compiler that builds libFuzzer
#
# Several can be named at once.
# shellcheck source-path=SCRIPTDIR
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
. "$here/common.sh"
. "$here/packages.sh"

# Debian 12: the lab's machine has the libraries that its programs need, and its containerd is 1.6.
stable=bookworm

# A runtime's folder is laid out as /usr is, so that a worker can mount it over its own.
containerd_1() {
  from_debian "$1" "$stable" containerd runc
  mv "$1/usr/sbin/runc" "$1/usr/bin"
  mkdir -p "$1/usr/lib"
  mv "$1/lib/systemd" "$1/usr/lib"
}

# The unstable suite's runc needs a newer C library than Debian 12 has.
containerd_2() {
  from_debian "$1" unstable containerd
  [[ $("$1/usr/bin/containerd" --version) =~ \ v?2\.[0-9] ]] || fail "Debian's unstable suite no longer has containerd 2"
  from_conda "$1/runc" runc=1.4
  cp "$1/runc/bin/runc" "$1/usr/bin"
  # runc looks for its newer libseccomp in the folder that it was installed in, which a worker cannot see.
  install -D "$1/runc/lib/libseccomp.so.2" "$1/usr/lib/x86_64-linux-gnu/libseccomp.so.2"
}

# build_image NAME [ARGUMENT]. The copy says which script built the image, and that it finished.
build_image() {
  ! cmp -s "$here/images.py" "$LAB/images/$1.built-by" || return 0
  "$here/images.py" "$LAB/images" "$@"
  cp "$here/images.py" "$LAB/images/$1.built-by"
}

install_node() {
  install_packages iproute2 containernetworking-plugins etcd-server busybox-static openssl procps python3 libseccomp2 \
    tomcat10 tomcat10-examples default-jre-headless
  once "$runtime_folder" "containerd_${LAB_CONTAINERD%.*}"
  once "$kubernetes_folder" from_conda kubernetes-{node,server,client}="$LAB_KUBELET"
  for image in pause busybox tomcat; do build_image "$image"; done
}

install_worker() {
  install_packages systemd systemd-sysv dbus buildah python3-yaml
  once "$helm_folder" from_conda kubernetes-helm="$LAB_HELM"
}

install_smoke() {
  install_node
  install_worker
}

install_tools() {
  install_packages libfaketime dbus-daemon python3-jeepney
  once "$LAB/prometheus" from_debian "$stable" prometheus prometheus-alertmanager
}

install_registry() {
  install_packages jq qemu-user
  once "$LAB/registry" from_debian "$stable" docker-registry
  once "$LAB/syft" from_conda syft
}

# guest_disk FOLDER. Debian 13's containerd is there for its unit: machines/guest.sh replaces its programs.
guest_disk() {
  find_mirror
  unshare --mount debootstrap --variant=minbase \
    --include=systemd-sysv,udev,dbus,iproute2,procps,dropbear,containerd,runc,crun,containernetworking-plugins,linux-image-cloud-amd64 \
    trixie "$1" "$mirror" >/dev/null
}

install_guest() {
  install_packages debootstrap qemu-system-x86 e2fsprogs openssh-client
  once "$LAB/guest" guest_disk
}

install_puppet() {
  once "$LAB/puppet" from_debian_with_dependencies "$stable" puppetserver
  build_image puppet "$LAB/puppet"
}

install_activemq() {
  once "$LAB/activemq" from_debian_with_dependencies "$stable" activemq
  build_image activemq "$LAB/activemq"
}

install_protoc() { install_packages protobuf-compiler; }

install_fuzzer() {
  install_packages g++
  command -v cargo-fuzz >/dev/null || cargo install --quiet --locked --debug --root "$LAB/fuzzer" cargo-fuzz
}

usage() { sed -n '2,/^# Several/s/^# \?//p' "$0"; exit 2; }

[ $# -gt 0 ] || usage
for part in "$@"; do
  case $part in
    smoke | node | worker | tools | registry | guest | puppet | activemq | protoc | fuzzer) need_root; "install_$part" ;;
    *) usage ;;
  esac
done
