"""What made each output, so that a job can resume.

A receipt is an empty hidden file beside the output, with the facts in its name. Polars cannot read
a folder that holds other files with content.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple


class Receipt(NamedTuple):
    """Digests of who made an output, from what, and of the output as it was left."""

    origin: str
    """The transform and the input's path."""
    input_state: str
    output_state: str


def digest(*facts: object) -> str:
    """A short name for some values."""
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def input_state(path: Path, options: object) -> str:
    """Changes with the file, even if its modification time is set back, and with its options."""
    status = path.stat()
    return digest(status.st_size, status.st_mtime_ns, status.st_ctime_ns, options)


def output_state(path: Path) -> str:
    """Changes with the file, but not when it is renamed."""
    status = path.stat()
    return digest(status.st_size, status.st_mtime_ns)


def receipt_file(output: Path, receipt: Receipt) -> Path:
    """Where an output's receipt is kept."""
    return output.with_name(f".{digest(output.name)}.{'.'.join(receipt)}.receipt")


def receipts_of(outputs: Collection[Path]) -> dict[Path, list[Receipt]]:
    """The receipts of each output. A kill can leave an older one beside the newest."""
    found = defaultdict(list)
    for folder in {output.parent for output in outputs}:
        for path in folder.glob(".*.*.*.*.receipt"):
            _, name, origin, before, after, *_ = path.name.split(".")
            found[folder, name].append(Receipt(origin, before, after))
    return {output: found[output.parent, digest(output.name)] for output in outputs}
