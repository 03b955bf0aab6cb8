"""Which files hold tables."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from streamgauge._errors import DataError

OUTPUT_MARK = ".streamgauge"  # An empty file, in each folder of events that `run` wrote.

COMPRESSED = re.compile(r"(?i:\.(?:gz|bz2|xz|zst|lz4)$)")
WORKBOOK = ".xlsx"
TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".arrow", ".feather", WORKBOOK)
_BOOKKEEPING = {"_temporary", "_delta_log", "_change_data", "_spark_metadata"}  # Spark's folders.


def uncompressed(path: Path) -> Path:
    """The name that `path` would have without its compression."""
    return path.with_suffix("") if COMPRESSED.match(path.suffix) else path


def kind(path: Path) -> str:
    return uncompressed(path).suffix.lower()


def bare_name(name: str) -> str:
    """A table's name with no file type.

    >>> bare_name("cpu/db.csv.gz"), bare_name("v1.2")
    ('cpu/db', 'v1.2')
    """
    path = Path(name)
    return uncompressed(path).with_suffix("").as_posix() if kind(path) in TABLE_SUFFIXES else name


def delta_files(log: Path) -> set[Path] | None:
    """The files of a Delta table's latest version, as its folder holds replaced ones too."""
    import pyarrow.parquet

    live: dict[Path, bool] = {}
    for entry in sorted(log.glob("[0-9]*")):
        try:
            if entry.suffix == ".json":
                actions = [json.loads(line) for line in entry.read_bytes().splitlines() if line]
            elif entry.suffix == ".parquet":
                actions = pyarrow.parquet.read_table(entry).to_pylist()
            else:
                continue
        except ValueError as error:
            raise DataError(f"{entry} is damaged: {error}") from None
        for action in actions:
            file = action.get("add") or action.get("remove") or {}
            if action.get("sidecar") or file.get("deletionVector"):
                raise DataError(
                    f"{log.parent} is a Delta table with deletion vectors or sidecars; export it"
                )
            if file:
                live[log.parent / unquote(file["path"])] = bool(action.get("add"))
    return {path for path, added in live.items() if added} if live else None


def find_tables(folder: Path) -> tuple[list[Path], list[Path]]:
    """The table files under `folder` in name order, and the other files, less hidden ones.

    A link to a folder is not followed, and so is among the others. So is a workbook beside
    tables of another type, which is more likely someone's notes on them.
    """
    tables: list[Path] = []
    others: list[Path] = []
    for path in sorted(folder.rglob("*")):
        parts = path.relative_to(folder).parts
        if any(part.startswith((".", "~$")) for part in parts):  # The second is Excel's lock file.
            continue
        if not path.is_dir():
            is_table = kind(path) in TABLE_SUFFIXES and not _BOOKKEEPING.intersection(parts)
            (tables if is_table else others).append(path)
        elif path.is_symlink():
            others.append(path)
    for log in folder.rglob("_delta_log"):
        if (live := delta_files(log)) is not None:
            stale = {p for p in tables if log.parent in p.parents} - live
            tables, others = [path for path in tables if path not in stale], others + sorted(stale)
    if not tables:
        raise DataError(f"{folder} holds no {', '.join(TABLE_SUFFIXES)} file")
    if rest := [path for path in tables if kind(path) != WORKBOOK]:
        return rest, others + [path for path in tables if kind(path) == WORKBOOK]
    return tables, others


def are_parts(files: Sequence[Path], folder: Path) -> bool:
    """Whether they are one table, as Spark and Delta write it."""
    folders = (name for file in files for name in file.relative_to(folder).parts[:-1])
    return all(f.name.startswith("part-") for f in files) and all("=" in name for name in folders)
