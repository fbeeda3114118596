# shellcheck shell=bash disable=SC2154 # worker.sh sets the variables.
# A worker with a kernel of its own, and so with cgroup v2: Debian 13 under qemu's software emulation.
# It runs crun, and the lab's containerd in place of Debian 13's.

make_disk() {
  cp -a "$LAB/guest" "$root"
  cp "$runtime_folder"/usr/bin/{containerd,containerd-shim-runc-v2,ctr} "$root/usr/bin"
  furnish
  sed -i 's/SystemdCgroup = true/&, BinaryName = "crun"/' "$root/etc/containerd/config.toml"
  ssh-keygen -q -t ed25519 -N "" -f "$home/ssh"
  command install -D -m 600 "$home/ssh.pub" "$root/root/.ssh/authorized_keys"
  ln -sf /usr/lib/systemd/system/systemd-networkd.service "$root/etc/systemd/system/multi-user.target.wants"
  printf '[Match]\nName=eth0\n[Network]\nAddress=%s/24\nGateway=192.0.2.1\n' "$address" >"$root/etc/systemd/network/eth0.network"
  # Emulation makes every program slow to start, so those that a worker can do without are left out.
  for unit in {getty,timers}.target {ldconfig,modprobe@,systemd-{logind,sysusers,journal-catalog-update},e2scrub_reap}.service; do
    ln -sf /dev/null "$root/etc/systemd/system/$unit"
  done
  mke2fs -q -t ext4 -d "$root" "$home/disk" 4G >/dev/null
  rm -rf "$root"
  ip tuntap add "$worker" mode tap
  ip link set "$worker" master eth0 up
}

power_on() {
  setsid nice qemu-system-x86_64 -accel tcg -cpu qemu64,+aes,+pclmulqdq,+ssse3,+sse4.1,+sse4.2,+popcnt -smp 2 -m 3G -nodefaults -display none \
    -serial stdio -kernel "$LAB/guest/vmlinuz" -initrd "$LAB/guest/initrd.img" \
    -append "root=/dev/vda rw console=ttyS0 net.ifnames=0 mitigations=off apparmor=0 quiet" \
    -drive "file=$home/disk,format=raw,if=virtio,cache=unsafe" -device virtio-rng-pci \
    -nic "tap,ifname=$worker,script=no,downscript=no,model=virtio-net-pci" </dev/null >>"$dir/log/$worker.boot" 2>&1 &
  echo $! >"$home/pid"
}

on_worker() {
  ssh -F none -i "$home/ssh" -o BatchMode=yes -o LogLevel=error -o ConnectTimeout=20 -o StrictHostKeyChecking=accept-new \
    -o UserKnownHostsFile="$home/known_hosts" -o ControlMaster=auto -o ControlPath="/run/lab/$worker.ssh" -o ControlPersist=yes \
    "root@$address" "$(printf '%q ' "$@")"
}
