# shellcheck shell=bash disable=SC2034,SC2154 source-path=SCRIPTDIR/.. # It shares its variables with worker.sh.
# As GKE on Container-Optimized OS: the boot is that of GKE on Ubuntu, and the mounts are as Google documents them.
. "$here/platforms/gke_ubuntu.sh"

dress() {
  name_os cos "A lab worker dressed as GKE on Container-Optimized OS"
  mkdir -p "$root"/var/lib/{containerd,google,toolbox}
  dress_gke
}

mounts() {
  # What is written to /etc is gone after a reboot.
  mkdir "$root"/run/etc{,.work}
  mount -t overlay -o "lowerdir=$root/etc,upperdir=$root/run/etc,workdir=$root/run/etc.work" overlay "$root/etc"
  mount -t tmpfs tmpfs "$root/tmp"
  remount noexec /var /home /tmp /run
  remount exec /var/lib/{containerd,kubelet,google,toolbox}
  remount ro /usr /
}
