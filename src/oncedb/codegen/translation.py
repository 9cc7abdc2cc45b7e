"""IR text to object code for this processor, by LLVM."""

from __future__ import annotations

import ctypes
import functools
import threading
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from llvmlite.binding import ffi

_idle_machines: dict[bool, list[Any]] = {False: [], True: []}  # by whether they optimize


@functools.cache
def host_features() -> frozenset[str]:
    return frozenset(name for name, present in _feature_map().items() if present)


@functools.cache
def _feature_map() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_host_cpu_features()


def _take_machine(optimize: bool) -> Any:
    """A machine serves one thread at a time."""
    try:
        return _idle_machines[optimize].pop()
    except IndexError:
        cpu, features = llvm.get_host_cpu_name(), _feature_map().flatten()
        return llvm.Target.from_default_triple().create_target_machine(cpu, features, int(optimize), jit=True)


@functools.cache
def _header(machine: Any) -> str:
    return f'target triple = "{machine.triple}"\ntarget datalayout = "{machine.target_data}"\n'


class Translation:
    """Making one parses the text. The long part is `finish`, which leaves the GIL to other threads."""

    def __init__(self, text: str, optimize: bool) -> None:
        self.optimized, self._machine = optimize, _take_machine(optimize)
        self._lock = threading.Lock()
        self._outcome: bytes | str = "it was interrupted"
        self._context = llvm.create_context()
        self._module = llvm.parse_assembly(_header(self._machine) + text, self._context)
        self._module.verify()
        if optimize:
            _simplify(self._module, self._machine)

    def finish(self, beginning: Callable[[], None] = lambda: None) -> bytes:
        """The object code. Of the threads that ask for it the first does the work, and the others wait."""
        with self._lock:
            beginning()
            module, self._module = self._module, None
            if module is not None:
                with self._context, module:
                    self._outcome = _emit_unlocked(self._machine, module)
                _idle_machines[self.optimized].append(self._machine)
        if isinstance(self._outcome, str):
            raise RuntimeError(self._outcome)
        return self._outcome


def _simplify(module: Any, machine: Any) -> None:
    """The generator emits vector instructions and hoists loads itself, so two cheap passes match -O2."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    ffi.lib.LLVMPY_DisposeNewModulePassManger(passes)  # llvmlite would leak it
    passes.detach()


def _emit_unlocked(machine: Any, module: Any) -> bytes | str:
    """The code, or what is wrong. `emit_object` would hold llvmlite's one lock, and stop all other compiling.

    LLVM needs none, since no other thread has this machine or the module's context.
    """
    with ffi.OutputString() as problem:
        if not (buffer := ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn(machine, module, 1, problem)):
            return str(problem)
    try:
        return ctypes.string_at(ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer))
    finally:
        ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)
