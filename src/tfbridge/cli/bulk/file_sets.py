"""The files that a path, a glob or a set of shards stands for, in order."""

import glob
import os
import re

from tfbridge.errors import InvalidInput

_SHARDS = re.compile(r"(.+)@([1-9]\d{0,4})((?:\.[\w.]+)?)")


def is_pattern(path: str) -> bool:
    """The name of a file that exists is never one."""
    return not os.path.lexists(path) and bool(re.search(r"[*?[]", path) or _SHARDS.fullmatch(path))


def expand(path: str) -> list[str]:
    """`a@2.gz` is `a-00000-of-00002.gz` and the next. A glob puts `part-9` before `part-10`."""
    if not is_pattern(path):
        return [path]
    path = os.path.expanduser(path)  # noqa: PTH111 - The shell leaves a quoted `~` alone.
    if match := _SHARDS.fullmatch(path):
        stem, count, suffix = match[1], int(match[2]), match[3]
        shards = [f"{stem}-{number:05}-of-{count:05}{suffix}" for number in range(count)]
        for shard in shards:
            if not os.path.lexists(shard):
                raise InvalidInput(f"{path} lacks its shard {shard}")
        return shards
    found = filter(os.path.isfile, glob.glob(path, recursive=True))  # noqa: PTH207
    if not (paths := sorted(found, key=_by_numbers)):
        raise InvalidInput(f"no file matches {path}")
    return paths


def _by_numbers(path: str) -> tuple[list[str | int], str]:
    parts = enumerate(re.split(r"([0-9]+)", path))
    return [int(part) if number % 2 else part for number, part in parts], path
