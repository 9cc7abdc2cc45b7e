"""IR text to callable machine code, through a bounded cache that the whole process shares, and one on disk.

The text holds no address, and the code names the C library's functions by symbol, so it fits any process.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import xxhash
from llvmlite.binding import ffi

from oncedb import __version__
from oncedb.codegen import code_files
from oncedb.codegen.assembly import ENTRY_POINT
from oncedb.codegen.background import BACKGROUND
from oncedb.errors import InternalError

# A live module takes two memory mappings, of the 65,000 or so that Linux allows a process.
CACHED_KERNELS = 2048
# A linker keeps a little of every module that it has seen, until it is freed itself.
_MODULES_PER_LINKER = 200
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
def host_features() -> frozenset[str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return frozenset(name for name, present in llvm.get_host_cpu_features().items() if present)


@functools.cache
def _toolchain() -> bytes:
    """What the code depends on, besides its text and whether it is optimized."""
    machine = llvm.get_default_triple(), llvm.get_host_cpu_name(), sorted(host_features())
    return repr((__version__, llvmlite.__version__, llvm.llvm_version_info, machine)).encode()


def _file_key(digest: bytes, optimized: bool) -> bytes:
    return xxhash.xxh3_128_digest(digest + bytes([optimized]) + _toolchain())


@functools.cache
def _target_machine(optimize: bool, background: bool) -> Any:
    """A machine serves one thread at a time, so the background has its own."""
    host_features()
    cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    return llvm.Target.from_default_triple().create_target_machine(cpu, features, int(optimize), jit=True)


def _object_code(text: str, optimize: bool, background: bool = False) -> bytes:
    """The generator emits vector instructions and hoists loads itself, so two cheap passes match -O2."""
    machine = _target_machine(optimize, background)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        if optimize:
            passes = llvm.create_new_module_pass_manager()
            passes.add_sroa_pass()
            passes.add_simplify_cfg_pass()
            passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
            ffi.lib.LLVMPY_DisposeNewModulePassManger(passes)  # llvmlite would leak it
            passes.detach()
        return _emit_unlocked(machine, module) if background else bytes(machine.emit_object(module))


def _emit_unlocked(machine: Any, module: Any) -> bytes:
    """`emit_object` without llvmlite's one lock, for which a new query would have to wait.

    LLVM needs none, since no other thread has this machine or the module's context.
    """
    with ffi.OutputString() as problem:
        if not (buffer := ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn(machine, module, 1, problem)):
            raise RuntimeError(str(problem))
    try:
        return ctypes.string_at(ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer))
    finally:
        ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)


class _Compiler:
    """The oldest kernel goes first, used or not: one that stayed would keep its whole linker, about 2 MB."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._cache: OrderedDict[bytes, MachineCode] = OrderedDict()
        self._serials = itertools.count()
        self._linker: Any = None

    def compile(self, text: str, *, optimize: bool) -> MachineCode:
        """Without `optimize` the code is optimized only if that is at hand."""
        digest = xxhash.xxh3_128_digest(text.encode())
        with self._lock:
            code = self._cache.get(digest)
            try:
                if code is None:
                    code = self._cache[digest] = self._link(*_obtain(text, digest, optimize))
                elif optimize and not code.optimized:
                    code.become(self._link(*_obtain(text, digest, optimize)))
            except RuntimeError as error:
                raise InternalError(f"generated code does not compile: {error}") from error
            if len(self._cache) > CACHED_KERNELS:
                self._cache.popitem(last=False)
            return code

    def note_use(self, code: MachineCode, text: str) -> None:
        """Code that is used a second time is optimized, while its users go on with what they have."""
        if not code.optimized and not code.queued:
            code.uses += 1
            if code.uses > 1:
                code.queued = BACKGROUND.submit(functools.partial(self._optimize, code, text))

    def _optimize(self, code: MachineCode, text: str) -> None:
        if not code.optimized:
            better = _obtain(text, xxhash.xxh3_128_digest(text.encode()), optimize=True, background=True)
            with self._lock:
                code.become(self._link(*better))

    def _link(self, object_code: bytes, optimized: bool) -> MachineCode:
        serial = next(self._serials)
        if serial % _MODULES_PER_LINKER == 0 or self._linker is None:
            self._linker = llvm.create_lljit_compiler(suppress_errors=True)
        library = llvm.JITLibraryBuilder().add_object_img(object_code).add_current_process()
        tracker = library.export_symbol(ENTRY_POINT).link(self._linker, f"kernel{serial}")
        return MachineCode(_SIGNATURE(tracker[ENTRY_POINT]), (tracker, self._linker), optimized)


def _obtain(text: str, digest: bytes, optimize: bool, background: bool = False) -> tuple[bytes, bool]:
    """Object code, from the disk if it is there, and whether it is optimized."""
    for optimized in (True,) if optimize else (True, False):
        if object_code := code_files.load(_file_key(digest, optimized)):
            return object_code, optimized
    object_code = _object_code(text, optimize, background)
    code_files.store(_file_key(digest, optimize), object_code)
    return object_code, optimize


_COMPILER = _Compiler()
compile_kernel, note_use = _COMPILER.compile, _COMPILER.note_use
