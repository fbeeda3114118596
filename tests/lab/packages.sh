# shellcheck shell=bash
# Fetches Debian's and conda-forge's packages by name, through the machine's own apt and micromamba.

update_apt() {
  [ -n "${apt_is_updated:-}" ] || apt-get update -qq
  apt_is_updated=yes
}

# Installs on the machine itself.
install_packages() {
  [ "$(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>/dev/null | grep -cx installed)" != $# ] || return 0
  update_apt
  DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 install -y -qq --no-install-recommends "$@" >/dev/null
}

# Sets `mirror` to the address from which the machine takes Debian's packages.
find_mirror() {
  update_apt
  # shellcheck disable=SC2016 # The variable is apt's.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Identifier: Packages' | sed -n 1p)
  [ -n "$mirror" ] || fail "the lab needs Debian, and apt has no Debian mirror among its sources"
}

# unpack SUITE FOLDER APT_COMMAND...
# Unpacks what the command downloads from that suite of Debian. apt has sources and lists of its own for this, so the
# machine's stay as they are. No package's scripts run, so no service starts.
unpack() {
  local suite=$1 folder=$2 state=$LAB/apt/$1 archive
  find_mirror
  rm -rf "$state/archives"
  mkdir -p "$state"/{lists,archives}/partial "$folder"
  echo "deb [target=Packages signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >"$state/sources.list"
  local apt=(apt-get -qq -o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=- -o "Dir::Cache=$state"
    -o "Dir::State::Lists=$state/lists" -o Dir::State::status=/dev/null -o APT::Sandbox::User=root -o Debug::NoLocking=true)
  "${apt[@]}" update --error-on=any
  (cd "$state/archives" && "${apt[@]}" "${@:3}")
  for archive in "$state"/archives/*.deb; do dpkg-deb --extract "$archive" "$folder"; done
  rm -rf "$state/archives"
}

# from_debian FOLDER SUITE PACKAGE...
from_debian() { unpack "$2" "$1" download "${@:3}"; }

# The same with everything that the packages depend on, which makes a whole root file system.
from_debian_with_dependencies() { unpack "$2" "$1" install --download-only --no-install-recommends "${@:3}"; }

# from_conda FOLDER PACKAGE...
from_conda() { micromamba create -y -q -p "$1" -c conda-forge "${@:2}"; }

# once FOLDER COMMAND ARGUMENT...
# Runs `COMMAND FOLDER ARGUMENT...` unless that has filled the folder before. A folder left half full is made anew.
once() {
  [ "$(cat "$1/.filled-by" 2>/dev/null)" != "${*:2}" ] || return 0
  rm -rf "$1"
  "$2" "$1" "${@:3}"
  echo "${*:2}" >"$1/.filled-by"
}
