"""A network namespace with loopback alone, for programs that call out unless they are stopped."""

import os
import socket
import subprocess


def namespace():
    """The start of a command that can reach nothing but itself; empty where the system gives no namespace."""
    as_user = ["--map-current-user", "--keep-caps"] if os.geteuid() else []  # Postgres refuses to run as root.
    prefix = ["unshare", "--net", *as_user, "sh", "-c", 'PATH="$PATH:/usr/sbin" ip link set lo up && exec "$@"', "sh"]
    try:
        subprocess.run([*prefix, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        return []
    return prefix


def is_alone():
    """Whether this process has no interface but loopback."""
    return [name for _, name in socket.if_nameindex()] == ["lo"]
