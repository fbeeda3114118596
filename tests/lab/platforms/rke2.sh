# shellcheck shell=bash disable=SC2034,SC2154 source-path=SCRIPTDIR/.. # It shares its variables with worker.sh.
# As an RKE2 agent (rancher/rke2, bundle/lib/systemd/system). The user's kubelet-arg is a list in config.yaml.d,
# and there is no config.yaml. The server's unit is installed too, and is not enabled.
. "$here/platforms/shared/rancher.sh"

last_unit=rke2-agent

dress() {
  units=/usr/local/lib/systemd/system
  dress_rancher rke2 $units agent
  sed 's/rke2 agent/rke2 server/' "$root$units/rke2-agent.service" | put $units/rke2-server.service
  echo "{\"kubelet-arg\": [\"node-ip=$address\", \"v=2\", \"${users_flag#--}\"]}" | put /etc/rancher/rke2/config.yaml.d/50-user.yaml
}
