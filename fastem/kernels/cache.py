"""The compile cache. It lives where Numba's does, but may be read-only, and a damaged entry is only a miss."""

import contextlib
import hashlib
import os
import pickle
import sys
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, serialize

DIGEST_BYTES = 32

# A kernel calls into every file here, so each entry's name carries a digest of them all.
_FOLDERS = resources.files(__package__), resources.files(__package__) / "chains"
_SOURCES = [file for folder in _FOLDERS for file in folder.iterdir() if file.name.endswith((".py", ".pyc"))]
STAMP = hashlib.sha256(b"".join(sorted(file.read_bytes() for file in _SOURCES))).hexdigest()[:12]


class KernelCache(caching.NullCache):
    """One function's entries. Each is a checksum and a pickle, so even one that is half written does no harm."""

    def __init__(self, function: Any) -> None:
        self.function = function

    def _files(self, signature: Any, codegen: Any) -> Iterator[Path]:
        """The places to look, up to the first that can be written to."""
        build = signature, codegen.magic_tuple(), numba.__version__, sys.implementation.cache_tag
        name = f"{self.function.__qualname__}.{hashlib.sha256(repr(build).encode()).hexdigest()[:16]}.nbc"
        chosen = [caching.UserProvidedCacheLocator] if numba.config.CACHE_DIR else []
        for locator in *chosen, caching.InTreeCacheLocator, caching.UserWideCacheLocator:
            folder = Path(locator(self.function, __file__).get_cache_path())
            yield folder / name
            try:
                folder.mkdir(parents=True, exist_ok=True)
            except OSError:
                continue
            if os.access(folder, os.W_OK):
                return

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        for file in self._files(signature, context.codegen()):
            try:
                content = file.read_bytes()
            except OSError:
                continue
            if content[:DIGEST_BYTES] == hashlib.sha256(content[DIGEST_BYTES:]).digest():
                return compiler.CompileResult._rebuild(context, *pickle.loads(content[DIGEST_BYTES:]))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses that hold in this process alone
            return
        payload = serialize.dumps(compiled._reduce())
        *_, file = self._files(signature, compiled.codegen)
        with contextlib.suppress(OSError):  # there is nowhere to keep it
            file.write_bytes(hashlib.sha256(payload).digest() + payload)
