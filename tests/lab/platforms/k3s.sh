# shellcheck shell=bash disable=SC2034,SC2154 source-path=SCRIPTDIR/.. # It shares its variables with worker.sh.
# As a k3s agent (k3s-io/k3s, install.sh). The user has one kubelet-arg in config.yaml, as a string and not a list,
# and more on the command line. There is no config.yaml.d.
. "$here/platforms/shared/rancher.sh"

last_unit=k3s-agent

dress() {
  dress_rancher k3s /etc/systemd/system "agent '--kubelet-arg' 'node-ip=$address' '--kubelet-arg=v=2'"
  echo "kubelet-arg: ${users_flag#--}" | put /etc/rancher/k3s/config.yaml
}
