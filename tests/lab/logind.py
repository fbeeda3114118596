#!/usr/bin/python3
# mypy: disable-error-code="import-not-found"
"""As much of logind as the kubelet's graceful shutdown needs, on the bus at the given address. It shuts nothing down.

Prints a line when it serves. A line on standard input announces a shutdown.
"""

import os
import sys
import threading

from jeepney import (
    DBusAddress,
    HeaderFields,
    MessageType,
    new_method_return,
    new_signal,
)
from jeepney.bus_messages import message_bus
from jeepney.io.blocking import open_dbus_connection

NAME = "org.freedesktop.login1"
MANAGER = DBusAddress("/org/freedesktop/login1", interface=f"{NAME}.Manager")
# The kubelet rewrites logind's configuration if this is less than its grace period.
INHIBIT_DELAY_MICROSECONDS = 3600 * 10**6


def announce(bus):
    for _ in sys.stdin:
        bus.send(new_signal(MANAGER, "PrepareForShutdown", "b", (True,)))


def main():
    bus = open_dbus_connection(sys.argv[1], enable_fds=True)
    bus.send_and_get_reply(message_bus.RequestName(NAME))
    threading.Thread(target=announce, args=(bus,), daemon=True).start()
    print("serving", flush=True)
    lock = os.open(os.devnull, os.O_RDONLY)
    replies = {"Get": ("v", (("t", INHIBIT_DELAY_MICROSECONDS),)), "Inhibit": ("h", (lock,))}
    while True:
        call = bus.receive()
        if call.header.message_type == MessageType.method_call:
            bus.send(new_method_return(call, *replies[call.header.fields[HeaderFields.member]]))


main()
