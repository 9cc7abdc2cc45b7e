"""IR text to callable machine code, through a bounded cache that the whole process shares."""

from __future__ import annotations

import ctypes
import functools
import itertools
import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm
import xxhash
from llvmlite.binding import ffi

from oncedb.codegen.assembly import ENTRY_POINT
from oncedb.errors import InternalError

# A live module takes two memory mappings, of the 65,000 or so that Linux allows a process.
CACHED_KERNELS = 2048
# A linker keeps a little of every module that it has seen, until it is freed itself.
_MODULES_PER_LINKER = 200
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)


@dataclass(frozen=True)
class MachineCode:
    """`call` takes a frame's address and frees the GIL. It is valid while this object lives."""

    call: Callable[[int], int]
    owners: tuple[object, ...]


@functools.cache
def host_features() -> frozenset[str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return frozenset(name for name, present in llvm.get_host_cpu_features().items() if present)


@functools.cache
def _target_machine(level: int) -> Any:
    host_features()
    return llvm.Target.from_default_triple().create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten(), opt=level, jit=True
    )


def _object_code(text: str, optimize: bool) -> bytes:
    """The generator emits vector instructions and hoists loads itself, so two cheap passes match -O2."""
    machine = _target_machine(int(optimize))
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
        return bytes(machine.emit_object(module))


class _Compiler:
    """The oldest kernel goes first, used or not: one that stayed would keep its whole linker, about 2 MB."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._cache: OrderedDict[tuple[bytes, bool], MachineCode] = OrderedDict()
        self._serials = itertools.count()
        self._linker: Any = None

    def compile(self, text: str, *, optimize: bool) -> MachineCode:
        key = xxhash.xxh3_128_digest(text.encode()), optimize
        with self._lock:
            if key not in self._cache:
                try:
                    self._cache[key] = self._link(_object_code(text, optimize))
                except RuntimeError as error:
                    raise InternalError(f"generated code does not compile: {error}") from error
                if len(self._cache) > CACHED_KERNELS:
                    self._cache.popitem(last=False)
            return self._cache[key]

    def _link(self, object_code: bytes) -> MachineCode:
        serial = next(self._serials)
        if serial % _MODULES_PER_LINKER == 0 or self._linker is None:
            self._linker = llvm.create_lljit_compiler(suppress_errors=True)
        library = llvm.JITLibraryBuilder().add_object_img(object_code).add_current_process()
        tracker = library.export_symbol(ENTRY_POINT).link(self._linker, f"kernel{serial}")
        return MachineCode(_SIGNATURE(tracker[ENTRY_POINT]), (tracker, self._linker))


compile_kernel = _Compiler().compile
