"""Telling whether a folder is on another machine's disk, as a home folder on a cluster usually is."""

from pathlib import Path

import psutil

_NETWORK_FILE_SYSTEMS = (
    "nfs",
    "cifs",
    "smb",
    "afp",
    "lustre",
    "gpfs",
    "ceph",
    "beegfs",
    "fuse.sshfs",
    "fuse.glusterfs",
)


def is_on_network(folder: Path) -> bool:
    folder = folder.resolve()
    if folder.drive.startswith("\\\\"):  # a UNC path, to which Windows also resolves a mapped drive
        return True
    mounts = [mount for mount in psutil.disk_partitions(all=True) if folder.is_relative_to(mount.mountpoint)]
    # The longest path is the folder's own mount. Among equals, the latest hides the others.
    own = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return own is not None and own.fstype.startswith(_NETWORK_FILE_SYSTEMS)
