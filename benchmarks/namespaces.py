"""Linux namespaces in which a script can make networks and disks of its own, without being root."""

import os
import subprocess
import sys

_INSIDE = "IN_PRIVATE_NAMESPACES"


def enter_private_namespaces(module):
    """Start the script again with no network but loopback, and with mounts that nothing else sees."""
    if _INSIDE not in os.environ:
        unshare = ["unshare", "--map-root-user", "--net", "--mount"]
        os.execvpe(
            unshare[0], [*unshare, sys.executable, "-m", module, *sys.argv[1:]], os.environ | {_INSIDE: "1"}
        )
    run("ip link set lo up")


def run(command, *arguments):
    subprocess.run([*command.split(), *map(str, arguments)], check=True)
