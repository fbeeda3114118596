# shellcheck shell=bash disable=SC2154 # worker.sh sets the variables.
# A worker in namespaces. Its disk is a folder, with an overlay of the runtime's folder and this machine's /usr for its programs.
# It sees no other file of the machine's and none of its disks, and /sys and the machine-wide tunables are read-only.

make_disk() {
  mkdir -p "$root"/{dev,proc,sys,run,root,opt,tmp,var/tmp,var/lib/dpkg/{info,updates},usr/lib/systemd/system} "$home/work" \
    "$root"/etc/{default,systemd/system/sockets.target.wants}
  chmod 1777 "$root"/{tmp,var/tmp}
  for link in bin sbin lib lib64; do ln -s "usr/$link" "$root/$link"; done
  ln -s ../run "$root/var/run"
  cp -a /etc/{passwd,group,os-release,alternatives} "$root/etc"
  touch "$root/var/lib/dpkg/status" "$root/etc/resolv.conf"
  ln -s /usr/lib/systemd/system/{dbus,systemd-journald,systemd-journald-dev-log}.socket "$root/etc/systemd/system/sockets.target.wants"
  furnish
  # The journal stays in memory until this has run.
  ln -s /usr/lib/systemd/system/{dbus,systemd-journal-flush}.service "$root/etc/systemd/system/multi-user.target.wants"
}

# Each boot has new namespaces and cgroups, so that only the disk outlives a reboot.
power_on() {
  if [ -e "$home/cgroups" ]; then
    ip link delete "$worker"
    ip netns delete "$worker"
    remove_cgroups "$home/cgroups"
  fi
  ip netns add "$worker"
  ip link add "$worker" master eth0 up type veth peer name eth0 address "02:00:00:00:00:0$number" netns "$worker"
  ip -n "$worker" -batch - <<END
link set lo up
link set eth0 up
address add $address/24 dev eth0
route add default via 192.0.2.1
END
  hierarchies | while read -r point _; do echo "$point/$worker-$$"; done >"$home/cgroups"
  (
    enter_cgroups "$home/cgroups" 256 # A worker yields to the control plane.
    [ -z "${LAB_CPUS:-}" ] || echo "$LAB_CPUS" >"$(grep /cpuset "$home/cgroups")/cpuset.cpus"
    echo $BASHPID >"$home/pid"
    exec setsid nsenter --net="/run/netns/$worker" unshare --mount --uts --ipc --cgroup --pid --fork --kill-child \
      --mount-proc "$0" init "$worker"
  ) </dev/null >>"$dir/log/$worker.boot" 2>&1 &
}

mount_dev() {
  mount -t tmpfs -o mode=755 tmpfs "$root/dev"
  cp -a /dev/{null,zero,full,random,urandom,tty} "$root/dev"
  mkdir "$root"/dev/{pts,shm}
  mount -t devpts -o newinstance,ptmxmode=666 devpts "$root/dev/pts"
  ln -s pts/ptmx "$root/dev/ptmx"
  ln -s null "$root/dev/kmsg" # The kubelet will not start without one.
}

mount_kernel_files() {
  mount -t proc proc "$root/proc"
  mount --bind -o ro "$root/proc/sys" "$root/proc/sys"
  mount --bind /proc/sys/net "$root/proc/sys/net" # These belong to the worker's network namespace.
  shield_tunables "$root"
  cat /proc/sys/kernel/random/uuid >"$root/run/boot_id"
  mount --bind "$root/run/boot_id" "$root/proc/sys/kernel/random/boot_id"
  mount -t sysfs sysfs "$root/sys"
  mount -o remount,bind,ro "$root/sys"
  # The kubelet gives its pods every CPU that is online, and fails if one is outside its own cpuset.
  if [ -n "${LAB_CPUS:-}" ]; then
    echo "$LAB_CPUS" >"$root/run/online"
    mount --bind "$root/run/online" "$root/sys/devices/system/cpu/online"
  fi
  mount_cgroups "$root"
  mount -o remount,bind,ro "$root/sys/fs/cgroup"
}

# Becomes the worker's PID 1.
init() {
  mount -t overlay -o "lowerdir=$runtime_folder/usr:/usr,upperdir=$root/usr,workdir=$home/work" overlay "$root/usr"
  mount --rbind "$root" "$root"
  # Nothing starts but what make_disk enabled: much of a distribution's boot would act on the whole machine.
  rm -rf "${root:?}"/usr/lib/systemd/{system/*.wants,system-generators}
  mount -t tmpfs -o mode=755 tmpfs "$root/run"
  mount_dev
  mount_kernel_files
  mounts
  cd "$root" || exit
  pivot_root . .
  umount --lazy .
  cd /
  mount --make-rshared /
  exec setpriv --bounding-set -sys_boot,-sys_module,-sys_time,-sys_rawio,-syslog,-audit_read,-audit_control \
    env -i container=lab /usr/lib/systemd/systemd --unit multi-user.target
}

on_worker() {
  pid=$(pgrep -P "$(cat "$home/pid")" -x systemd) || fail "worker $worker is not running"
  nsenter --target "$pid" --all --root --wd \
    env -i HOME=/root PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin CONTAINERD_ADDRESS="$runtime" "$@"
}
