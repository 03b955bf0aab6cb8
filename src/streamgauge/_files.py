"""Our own files: where they are kept, what names them, and writing them whole or not at all."""

import hashlib
import json
import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO


def cache_folder() -> Path:
    """STREAMGAUGE_DATA, or else our folder in the user's cache."""
    import pooch  # It takes a fifth of a second to import.

    return Path(os.environ.get("STREAMGAUGE_DATA") or pooch.os_cache("streamgauge"))


def digest(plain: Any) -> str:
    """SHA-256 of JSON data, to name what was made from it."""
    return hashlib.sha256(json.dumps(plain).encode()).hexdigest()


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a draft that takes the place of `path` only if the block ends without an error.

    A draft that a killed process left is removed when `path` is next written.
    """
    target = Path(path).resolve()
    draft = draft_of(target)
    try:
        with ExitStack() as claim:
            if not _claim(draft, claim):
                draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
                draft.touch(exist_ok=False)
            try:
                with draft.open("wb") as file:
                    if target.exists():
                        draft.chmod(target.stat().st_mode)
                    yield file
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(target)
            except BaseException:
                draft.unlink(missing_ok=True)
                raise
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename, error.filename2 = os.fspath(path), None
        raise


def draft_of(target: Path) -> Path:
    """Where `target` is drafted, unless two write it at once. Any name gives one that fits."""
    return target.with_name(f".{digest(target.name)[:32]}.tmp")


@contextmanager
def locked(path: Path, flags: int) -> Iterator[None]:
    """Hold the lock on `path`, opened with `flags`. If another has it, raise `BlockingIOError`.

    The system frees the lock when its holder dies. Only the holder may remove or rename the file.
    """
    import fcntl  # Windows has none.

    descriptor = os.open(path, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK | flags, 0o666)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            # Where the file system has no locks, the one who may create the file goes without.
            if isinstance(error, BlockingIOError) or not flags & os.O_CREAT:
                raise
        if not (path.exists() and os.path.samestat(os.fstat(descriptor), path.stat())):
            raise BlockingIOError(f"{path} was removed by the holder of its lock")
        yield
    finally:
        os.close(descriptor)


def _claim(draft: Path, claim: ExitStack) -> bool:
    """Create `draft` and lock it for as long as `claim` lasts, unless another is writing it."""
    if sys.platform == "win32":
        return False
    with suppress(OSError), locked(draft, 0):
        draft.unlink()
    try:
        claim.enter_context(locked(draft, os.O_CREAT | os.O_EXCL))
    except (BlockingIOError, FileExistsError):
        return False
    return True
