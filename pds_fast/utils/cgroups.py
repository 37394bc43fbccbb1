"""Reads the limits of this process's control groups, in cgroup v1 and v2."""

from collections.abc import Iterator
from pathlib import Path


def read_cgroup_settings(
    root: Path, controller: str, v1_files: list[str], v2_files: list[str]
) -> Iterator[list[str]]:
    """Yield the whitespace-separated fields of the files, for the group and each ancestor."""
    mount_root = root / "sys/fs/cgroup"
    for line in read_optional_file(root / "proc/self/cgroup").splitlines():
        _, controllers, group_name = line.split(":", 2)
        if not controllers:
            mounts, files = [mount_root], v2_files
        elif controller in controllers.split(","):
            # The mount point may list the controllers in another order, as in "cpu,cpuacct".
            mounts = [path for path in mount_root.glob("*") if controller in path.name.split(",")]
            files = v1_files
        else:
            continue
        group = Path(group_name.lstrip("/"))
        for mount in mounts:
            for level in (group, *group.parents):
                yield " ".join(read_optional_file(mount / level / file) for file in files).split()


def read_optional_file(path: Path) -> str:
    """Return the file's text, or an empty string if it cannot be read."""
    try:
        return path.read_text()
    except OSError:
        return ""
