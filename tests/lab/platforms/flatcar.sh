# shellcheck shell=bash disable=SC2034,SC2154 source-path=SCRIPTDIR/.. # It shares its variables with worker.sh.
# As Flatcar with its Kubernetes extension (flatcar/sysext-bakery): kubeadm, with the units in a read-only /usr.
. "$here/platforms/kubeadm.sh"

kubelet_settings="volumePluginDir: /var/lib/kubelet/volumeplugins"

dress() {
  name_os flatcar "A lab worker dressed as Flatcar"
  install_kubeadm /usr/lib/systemd/system
  sed -i 's|/etc/default/kubelet|/etc/sysconfig/kubelet|' "$root/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf"
  echo "KUBELET_EXTRA_ARGS=$users_flag" | put /etc/sysconfig/kubelet
  # A kubelet that is stopped is started again at once.
  printf '[Unit]\nUpholds=kubelet.service\n' | put /usr/lib/systemd/system/multi-user.target.d/kubelet.conf
}

mounts() { remount ro /usr; }
