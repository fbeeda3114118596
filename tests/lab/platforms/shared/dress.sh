# shellcheck shell=bash disable=SC2034,SC2154 # It shares its variables with worker.sh.
# What a file in platforms/ may replace, and what it dresses a worker with.
# A dress has a platform's layout around the lab's own kubelet and containerd, and none of the platform's programs.

runtime=/run/containerd/containerd.sock
# The boot is over when this unit is active.
last_unit=containerd
# Writes the platform's files on the disk, before the first boot.
dress() { :; }
# Mounts under $root at each boot, before systemd starts.
mounts() { :; }
# Starts the kubelet for the first time, if the boot does not.
register() { :; }

# Every dress but kubeadm's gives the kubelet this flag where a user would, so that a test can see it survive.
users_flag=--max-pods=123
node_flags="--node-ip=$address --v=2"
current=/var/lib/kubelet/pki/kubelet-client-current.pem

# put PATH [MODE], with the contents on standard input.
put() { command install -D -m "${2:-644}" /dev/stdin "$root$1"; }

# The same, for a file that the boot step writes anew each time.
put_at_boot() { put "/usr/share/boot-step$1" "${2:-644}"; }

put_kubelet() { mkdir -p "$root${1%/*}" && ln "$kubernetes_folder/bin/kubelet" "$root$1"; }

# name_os ID PRETTY_NAME
name_os() { printf 'ID=%s\nPRETTY_NAME="%s"\n' "$1" "$2" | put /etc/os-release; }

enable_unit() { ln -s "$1" "$root/etc/systemd/system/multi-user.target.wants"; }

# boot_step NAME AFTER COMMAND...: a unit that runs the commands at each boot. One of them may be `rewrite`.
boot_step() {
  put /usr/bin/rewrite 755 <<'END'
#!/bin/sh -e
cd /usr/share/boot-step
find . -type f | while read -r file; do
  mkdir -p "/${file%/*}" && cp -p "$file" "/$file.new" && mv "/$file.new" "/$file"
done
END
  {
    printf '[Unit]\nAfter=%s\n[Service]\nType=oneshot\nRemainAfterExit=yes\n' "$2"
    printf 'ExecStart=%s\n' "${@:3}"
  } | put "/etc/systemd/system/$1.service"
  enable_unit "/etc/systemd/system/$1.service"
}

# remount OPTIONS PATH...
remount() {
  for path in "${@:2}"; do
    mountpoint -q "$root$path" || mount --bind "$root$path" "$root$path"
    mount -o "remount,bind,$1" "$root$path"
  done
}

# For a platform whose runtime is not containerd.service. Call it from `mounts`: the unit comes with the overlay on /usr.
remove_containerd_unit() {
  rm -f "$root"/{usr/lib/systemd/system,etc/systemd/system/multi-user.target.wants}/containerd.service
}

# The kubelet's configuration, with each argument as one more line.
settings() {
  kubelet_config /etc/kubernetes/manifests systemd
  printf '%s\n' "volumePluginDir: /var/lib/kubelet/volumeplugins" "$@"
}

as_json() { /usr/bin/python3 -c 'import json, sys, yaml; json.dump(yaml.safe_load(sys.stdin), sys.stdout, indent=4)'; }

# Prints a new certificate for the node and its key, and leaves them in $home too.
node_certificate() {
  openssl req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "/O=system:nodes/CN=system:node:$worker" \
    -addext extendedKeyUsage=clientAuth -addext basicConstraints=CA:false -x509 -CA "$dir/clients.crt" -CAkey "$dir/clients.key" \
    -keyout "$home/key" -out "$home/certificate" 2>/dev/null
  cat "$home/certificate" "$home/key"
}

# certificate_user CERTIFICATE [KEY]
certificate_user() { echo "{\"client-certificate\": \"$1\", \"client-key\": \"${2:-$1}\"}"; }

# plugin_user COMMAND ARGUMENTS_AS_JSON
plugin_user() { echo "{\"exec\": {\"apiVersion\": \"client.authentication.k8s.io/v1beta1\", \"command\": \"$1\", \"args\": $2}}"; }

# node_kubeconfig USER [SERVER]
node_kubeconfig() {
  kubeconfig "${2:-https://kubernetes}" "$1" "\"certificate-authority-data\": \"$(base64 -w0 "$dir/pki/apiserver.crt")\""
}

# put_credentials KUBECONFIG: what a kubelet has once it has bootstrapped.
put_credentials() {
  node_certificate | put "${current/current/1}" 600
  ln -s "${current/current/1}" "$root$current"
  node_kubeconfig "$(certificate_user "$current")" | put "$1" 600
}
