"""The one way to write an output: whole or not at all, to where a link points, and never over an input.

A command calls `check_output` before it does any work, and `writing` when the content is ready.
"""

import errno
import glob
import os
import re
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from spdebayes.core.errors import InputError, is_from_users_code
from spdebayes.core.machine import largest_file
from spdebayes.io.inputs import PathLike, current_ledger, is_same_file, named_twice

_LONGEST_NAME = 230
"""With room for a draft's additions, within the usual 255."""
_WAIT_SECONDS = 2.0
"""For another process that is writing the same small file, as the shards of a study may."""


def real_path(path: PathLike) -> Path:
    return Path(os.path.realpath(path))


def require_no_input(path: Path) -> None:
    for other, role in current_ledger().inputs.items():
        if is_same_file(path, other):
            raise named_twice(path, role)


def _is_anothers(path: Path) -> bool:
    """In a folder such as /tmp, only a file's owner may replace it."""
    folder = real_path(path).parent.stat()
    return bool(folder.st_mode & stat.S_ISVTX) and os.geteuid() not in (0, folder.st_uid, path.stat().st_uid)


def require_writable(path: Path, force: bool) -> None:
    if max(len(os.fsencode(name)) for name in (path.name, real_path(path).name)) > _LONGEST_NAME:
        raise InputError(f"the name {path.name[:40]}... is too long; keep it to {_LONGEST_NAME} bytes")
    require_no_input(path)
    folder = real_path(path).parent if path.is_symlink() else path.parent
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file to write")
    if real_path(path).is_symlink() or (path.exists() and not path.is_file()):
        raise InputError(f"{path} is a device, a pipe or a loop of links; name a file to write")
    if path.exists() and (not os.access(path, os.W_OK) or _is_anothers(path)):
        raise InputError(f"{path} is write-protected or another user's; choose another name")
    if path.exists() and not force:
        raise InputError(f"{path} exists; choose another name, or overwrite it with --force")
    if not folder.is_dir():
        raise InputError(f"cannot write {path}: the folder {folder} does not exist; make it, or name another")
    if not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {path}: the folder {folder} is read-only; write elsewhere")


def check_output(path: PathLike, force: bool) -> Path:
    """Refuse an output that could not be written. From now on the command cannot read it as an input."""
    path, ledger = Path(path), current_ledger()
    require_writable(path, force)
    if any(is_same_file(path, other) for other in ledger.outputs):
        raise named_twice(path, "another output")
    ledger.outputs.append(path)
    return path


def require_space(path: Path, size: float) -> None:
    """Refuse a run file of `size` bytes that would not fit."""
    needs, remedy = f"{path} needs {size / 1e9:.3g} GB", "store fewer draws or modes"
    if size > (free := shutil.disk_usage(real_path(path).parent).free):
        raise InputError(f"{needs} and its disk has {free / 1e9:.3g} GB free; {remedy}, or write elsewhere")
    if size > (largest := largest_file()):
        raise InputError(f"{needs} and `ulimit -f` allows {largest / 1e9:.3g} GB; {remedy}, or raise that")


def make_folder(folder: PathLike) -> Path:
    try:
        real_path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}; name another") from None
    return Path(folder)


def sync(descriptor: int) -> None:
    """Wait until an open file is on the disk, where the file system can tell."""
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
            raise


def _sync_folder(folder: Path) -> None:
    with suppress(PermissionError):  # Windows opens no folders
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            sync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Make the system's errors name this file. A failed write names none, or else a draft."""
    try:
        yield
    except OSError as error:
        is_unnamed = error.filename is None or ".part" in str(error.filename)
        if error.errno and is_unnamed and not is_from_users_code(error):
            raise OSError(error.errno, os.strerror(error.errno), os.fspath(path)) from None
        raise


def drafts_of(path: Path) -> list[Path]:
    """The drafts beside a file. Unless one is being written, they were left by writers that were killed."""
    before, after = f".{path.stem}.", f".part{path.suffix}"
    found = path.parent.glob(f"{glob.escape(before)}*{glob.escape(after)}")
    return [draft for draft in found if re.fullmatch("[0-9a-f]+", draft.name[len(before) : -len(after)])]


def new_draft(path: Path, like: Path | None = None) -> Path:
    """An empty hidden file beside `path`, with the mode and the owner of the file `like`, or of its own."""
    path = real_path(path)
    # Not the process's number, which two machines on one disk may share.
    draft = path.with_name(f".{path.stem}.{secrets.token_hex(4)}.part{path.suffix}")
    try:
        old = (like or path).stat()
    except FileNotFoundError:
        draft.touch(exist_ok=False)
        return draft
    draft.touch(0o600, exist_ok=False)
    for owner in (old.st_uid, -1) if hasattr(os, "chown") else ():
        with suppress(OSError):  # only root gives a file away, but anyone may keep its group
            os.chown(draft, owner, old.st_gid)
    with suppress(OSError):  # some file systems have no modes
        draft.chmod(stat.S_IMODE(old.st_mode))
    return draft


def publish(draft: Path, path: Path) -> None:
    """Give a finished file its name, so that a crash leaves either the old content or the new."""
    with draft.open("r+b") as file:
        sync(file.fileno())
    draft.replace(real_path(path))
    _sync_folder(draft.parent)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft that becomes `path` if the block ends without an error. The caller answers for the name."""
    with naming(path):
        draft = new_draft(path)
        try:
            yield draft
            publish(draft, path)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def sole_writer(path: Path, force: bool, wait: float = 0.0) -> Iterator[None]:
    """Keep a second writer out, with a lock that dies with its process. Without locks, go on unlocked."""
    from filelock import FileLock, Timeout

    require_writable(path, force)
    real = real_path(path)
    marker = real.with_name(f".{real.name}.lock")
    lock = FileLock(marker, timeout=wait, fallback_to_soft=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"another process is writing {path}; wait for it, or stop it") from None
    except PermissionError:
        raise InputError(f"cannot write {path}: its lock, {marker}, is another user's; remove it") from None
    except (NotImplementedError, OSError):
        pass
    else:
        for stale in drafts_of(real):
            with suppress(OSError):
                stale.unlink()
    try:
        require_writable(path, force)  # the last holder of the lock may have made the file
        yield
    finally:
        with suppress(OSError):
            marker.unlink()
        lock.release()


@contextmanager
def writing(path: PathLike, force: bool) -> Iterator[Path]:
    """The draft of an output that is written in one go."""
    with sole_writer(Path(path), force, _WAIT_SECONDS), replacing(Path(path)) as draft:
        yield draft
