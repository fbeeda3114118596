#!/usr/bin/python3
# mypy: disable-error-code="import-untyped"
"""Stands in for `k3s agent` or `rke2 agent`, whichever it is named. Of their settings it knows only kubelet-arg."""

import argparse
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import yaml

PROGRAM = Path(sys.argv[0]).name
DATA = Path("/var/lib/rancher", PROGRAM)
RUNTIME = "/run/k3s/containerd/containerd.sock"


def kubelet_arguments_in(config: Path) -> list[str]:
    """The file comes first and may be missing, then its folder by name. A key that ends in + appends, and others replace."""
    later = sorted(
        path
        for path in Path(f"{config}.d").glob("*")
        if path.suffix.lower() in (".yaml", ".yml")
    )
    arguments: list[str] = []
    for path in filter(Path.is_file, [config, *later]):
        for key, value in (yaml.safe_load(path.read_text()) or {}).items():
            values = value if isinstance(value, list) else [value]
            if key == "kubelet-arg":
                arguments = values
            elif key == "kubelet-arg+":
                arguments += values
    return arguments


def answers(path: str) -> bool:
    with socket.socket(socket.AF_UNIX) as connection:
        return connection.connect_ex(path) == 0


def run(kubelet_arguments: list[str]) -> None:
    """Runs until a child ends or systemd says to stop, and takes the children with it. Containers stay."""
    systemd = os.environ.pop("NOTIFY_SOCKET")
    children: list[subprocess.Popen[bytes]] = []

    def start(*command: str) -> None:
        children.append(subprocess.Popen(command))

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        # An agent reaches the API server through a load balancer of its own, which is down whenever the agent is.
        start(
            "systemd-socket-activate",
            "--listen=127.0.0.1:6444",
            "/lib/systemd/systemd-socket-proxyd",
            "kubernetes:443",
        )
        start(
            "containerd",
            f"--config={DATA}/agent/etc/containerd/config.toml",
            f"--address={RUNTIME}",
            "--state=/run/k3s/containerd",
        )
        while not answers(RUNTIME):
            time.sleep(0.1)
        start(
            f"{DATA}/bin/kubelet",
            f"--config-dir={DATA}/agent/etc/kubelet.conf.d",
            f"--kubeconfig={DATA}/agent/kubelet.kubeconfig",
            f"--containerd={RUNTIME}",
            *("--" + argument.removeprefix("--") for argument in kubelet_arguments),
        )
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices:
            notices.sendto(b"READY=1", systemd)
        os.wait()
        sys.exit("a child has ended")
    finally:
        for child in reversed(children):
            child.terminate()
            child.wait()


def main() -> None:
    if sys.argv[1:] == ["--version"]:
        release = (
            subprocess.check_output([DATA / "bin/kubelet", "--version"], text=True)
            .split()[1]
            .split("-")[0]
        )
        print(
            f"{PROGRAM} version {release}+{'k3s1' if PROGRAM == 'k3s' else 'rke2r1'} (stand-in)\ngo version none"
        )
        return
    parser = argparse.ArgumentParser()
    parser.add_argument("role", choices=["agent"])
    parser.add_argument("--config", "-c", default=f"/etc/rancher/{PROGRAM}/config.yaml")
    parser.add_argument("--kubelet-arg", action="append", default=[])
    options = parser.parse_args()
    config = os.environ.get(f"{PROGRAM.upper()}_CONFIG_FILE") or options.config
    run(kubelet_arguments_in(Path(config)) + options.kubelet_arg)


if __name__ == "__main__":
    main()
