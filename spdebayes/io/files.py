"""Output files appear whole or not at all, and never over an existing file without `force`."""

import glob
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from spdebayes.core.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]
_LONGEST_NAME = 230
"""With room for a temporary name's additions, within the usual 255."""


def check_output(path: PathLike, force: bool, size: float = 0) -> Path:
    """Refuse, before any work is done, an output of `size` bytes that could not be written."""
    path = Path(path)
    if len(os.fsencode(path.name)) > _LONGEST_NAME:
        raise InputError(f"the name {path.name[:40]}... is too long; keep it to {_LONGEST_NAME} bytes")
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file to write")
    if path.exists() and not force:
        raise InputError(f"{path} exists; choose another name, or overwrite it with --force")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: the folder {path.parent} does not exist")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: the folder {path.parent} is read-only")
    free = shutil.disk_usage(path.parent).free
    if size > free:
        raise InputError(
            f"{path} needs {size / 1e9:.3g} GB and its disk has {free / 1e9:.3g} GB free; "
            "store fewer draws or modes, or write elsewhere"
        )
    return path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary name, with the same suffix, that becomes `path` if the block ends without an error."""
    temporary = path.with_name(f".{path.stem}.{os.getpid()}.part{path.suffix}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Keep a second writer out, with a lock that dies with its process. Without locks, go on unlocked."""
    from filelock import FileLock, Timeout

    marker = path.with_name(f".{path.name}.lock")
    lock = FileLock(marker, blocking=False, fallback_to_soft=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"another process is writing {path}; wait for it, or stop it") from None
    except PermissionError:
        raise InputError(f"cannot write {path}: its folder is read-only") from None
    except (NotImplementedError, OSError):
        pass
    else:
        for stale in path.parent.glob(f".{glob.escape(path.stem)}.[0-9]*.part{glob.escape(path.suffix)}"):
            if stale.name.removeprefix(f".{path.stem}.").removesuffix(f".part{path.suffix}").isdigit():
                stale.unlink()  # left by a writer that was killed
    try:
        yield
    finally:
        with suppress(OSError):
            marker.unlink()
        lock.release()
