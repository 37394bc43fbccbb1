"""The limits on the memory that this process can still allocate."""

import os
import re
import resource
from dataclasses import dataclass
from pathlib import Path

from pds_fast.utils.cgroups import read_cgroup_settings, read_optional_file


@dataclass(frozen=True)
class MemoryLimit:
    """One limit on this process's memory. `name` identifies it in error messages."""

    name: str
    available_bytes: int
    """The limit minus this process's current usage."""
    is_virtual: bool = False
    """Whether pages count against it before they are first written."""


def get_memory_limits(root: Path = Path("/")) -> list[MemoryLimit]:
    """Return each limit that applies. Swap counts as memory; other processes' usage is ignored."""
    text = read_optional_file(root / "proc/self/status") + read_optional_file(root / "proc/meminfo")
    sizes = {key: 1024 * int(size) for key, size in re.findall(r"(\w+):\s+(\d+) kB", text)}
    adjustment = sizes.get("SwapFree", 0) - sizes.get("RssAnon", 0)
    physical_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = [MemoryLimit("physical memory", physical_bytes + adjustment)]
    for fields in read_cgroup_settings(root, "memory", ["memory.limit_in_bytes"], ["memory.max"]):
        if fields and fields[0].isdecimal():  # Unlimited is "max".
            limits.append(MemoryLimit("the cgroup memory limit", int(fields[0]) + adjustment))
    for name, usage_key in (("RLIMIT_AS", "VmSize"), ("RLIMIT_DATA", "VmData")):
        if (limit := resource.getrlimit(getattr(resource, name))[0]) != resource.RLIM_INFINITY:
            limits.append(MemoryLimit(name, limit - sizes.get(usage_key, 0), True))
    return limits
