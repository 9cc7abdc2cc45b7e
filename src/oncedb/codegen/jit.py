"""IR text to callable machine code, through a bounded cache that the whole process shares, and one on disk.

The text holds no address, and the code names the C library's functions by symbol, so it fits any process.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
import threading
from collections.abc import Callable
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import xxhash
from llvmlite.binding import ffi

from oncedb.bounded_cache import BoundedCache
from oncedb.codegen import code_files
from oncedb.codegen.assembly import ENTRY_POINT
from oncedb.codegen.background import AHEAD, BACKGROUND
from oncedb.codegen.translation import Translation, host_features
from oncedb.data_classes import dataclass
from oncedb.errors import InternalError
from oncedb.forking import hold_across_fork
from oncedb.version import __version__

# A live module takes two memory mappings, of the 65,000 or so that Linux allows a process.
CACHED_KERNELS = 2048
# A linker keeps a little of every module that it has seen, until it is freed itself.
_MODULES_PER_LINKER = 200
_MOST_BEGUN = 16  # some are never asked for
_HANDOVER_SECONDS = 0.002  # a helper needs the GIL to get going, and would wait longer for its turn
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)


@dataclass(eq=False)
class MachineCode:
    """`call` takes a frame's address and frees the GIL. It is valid while this object lives.

    Quickly compiled code may be replaced by optimized code at any time, even while it runs.
    """

    call: Callable[[int], int]
    owners: tuple[object, ...]
    optimized: bool
    uses: int = 0
    queued: bool = False

    def become(self, better: MachineCode) -> None:
        self.owners += better.owners
        self.call, self.optimized = better.call, better.optimized


@functools.cache
def _toolchain() -> bytes:
    """What the code depends on, besides its text and whether it is optimized."""
    machine = llvm.get_default_triple(), llvm.get_host_cpu_name(), sorted(host_features())
    return repr((__version__, llvmlite.__version__, llvm.llvm_version_info, machine)).encode()


def _file_key(digest: bytes, optimized: bool) -> bytes:
    return xxhash.xxh3_128_digest(digest + bytes([optimized]) + _toolchain())


class _Compiler:
    """The oldest kernel goes first, used or not: one that stayed would keep its whole linker, about 2 MB."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._cache: BoundedCache[bytes, MachineCode] = BoundedCache(CACHED_KERNELS, fifo=True)
        self._begun: BoundedCache[bytes, Translation] = BoundedCache(_MOST_BEGUN, fifo=True)
        self._serials = itertools.count()
        self._linker: Any = None

    def compile(self, text: str, *, optimize: bool) -> MachineCode:
        """Without `optimize` the code is optimized only if that is at hand."""
        digest = xxhash.xxh3_128_digest(text.encode())
        with self.lock:
            code = self._cache.get(digest)
            if begun := self._begun.get(digest):
                self._begun.drop(digest)
            try:
                if code is None:
                    self._cache.put(digest, code := self._link(*_obtain(text, digest, optimize, begun)))
                elif optimize and not code.optimized:
                    code.become(self._link(*_obtain(text, digest, optimize, begun)))
            except RuntimeError as error:
                raise InternalError(f"generated code does not compile: {error}") from error
            return code

    def begin(self, text: str, *, optimize: bool) -> bool:
        """Gives `compile` a head start on another thread. False if none is free, or the code is at hand."""
        digest = xxhash.xxh3_128_digest(text.encode())
        with self.lock:
            if self._begun.get(digest):
                return True
            if (code := self._cache.get(digest)) and (code.optimized or not optimize):
                return False
        helper = next((each for each in AHEAD if each.is_idle), None)
        if not helper or _stored(digest, optimize):
            return False
        try:
            translation, has_begun = Translation(text, optimize), threading.Event()
        except RuntimeError:  # `compile` reports it
            return False
        if helper.submit(functools.partial(translation.finish, has_begun.set)):
            has_begun.wait(_HANDOVER_SECONDS)
        with self.lock:
            self._begun.put(digest, translation)
        return True

    def note_use(self, code: MachineCode, text: str) -> None:
        """Code that is used a second time is optimized, while its users go on with what they have."""
        if not code.optimized and not code.queued:
            code.uses += 1
            if code.uses > 1:
                code.queued = BACKGROUND.submit(functools.partial(self._optimize, code, text))

    def _optimize(self, code: MachineCode, text: str) -> None:
        if not code.optimized:
            better = _obtain(text, xxhash.xxh3_128_digest(text.encode()), optimize=True)
            with self.lock:
                code.become(self._link(*better))

    def _link(self, object_code: bytes, optimized: bool) -> MachineCode:
        serial = next(self._serials)
        if serial % _MODULES_PER_LINKER == 0 or self._linker is None:
            self._linker = llvm.create_lljit_compiler(suppress_errors=True)
        library = llvm.JITLibraryBuilder().add_object_img(object_code).add_current_process()
        tracker = library.export_symbol(ENTRY_POINT).link(self._linker, f"kernel{serial}")
        return MachineCode(_SIGNATURE(tracker[ENTRY_POINT]), (tracker, self._linker), optimized)


def _stored(digest: bytes, optimize: bool) -> tuple[bytes, bool] | None:
    for optimized in (True,) if optimize else (True, False):
        if object_code := code_files.load(_file_key(digest, optimized)):
            return object_code, optimized
    return None


def _obtain(text: str, digest: bytes, optimize: bool, begun: Translation | None = None) -> tuple[bytes, bool]:
    """Object code, from the disk if it is there, and whether it is optimized."""
    if not begun or (optimize and not begun.optimized):
        if stored := _stored(digest, optimize):
            return stored
        begun = Translation(text, optimize)
    code_files.store(_file_key(digest, begun.optimized), object_code := begun.finish())
    return object_code, begun.optimized


_COMPILER = _Compiler()
compile_kernel, begin_compiling, note_use = _COMPILER.compile, _COMPILER.begin, _COMPILER.note_use
# In the order in which a job takes them. The last is llvmlite's, which freeing any kernel takes too.
hold_across_fork(
    *(lock for each in (BACKGROUND, *AHEAD) for lock in each.locks), _COMPILER.lock, ffi.lib._lock
)
