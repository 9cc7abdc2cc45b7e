"""The suite's kernels must compile and link on AArch64 too. Nothing is run there."""

import ctypes
import ctypes.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SAMPLE = [
    "functions/test_function_cases.py",
    "functions/test_float_rounding.py",
    "functions/test_shortcuts.py",
    "operators/test_aggregates.py",
    "operators/test_windows.py",
    "execution/test_pipelines.py",
    "execution/test_join_filters.py",
    "promql/test_promql_queries.py",
    "storage/test_compressed_text.py",
]


def python(*arguments, **environment):
    path = os.pathsep.join([str(HERE), *sys.path])
    environment = os.environ | environment | {"PYTHONPATH": path}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)


def unresolved(folder):
    """The symbols that are not the C library's. A compiler's own routines, such as `__divti3`, are not."""
    compiled = python(HERE / "aarch64.py", folder)
    assert compiled.returncode == 0, compiled.stderr[-1000:]
    library = ctypes.CDLL(ctypes.util.find_library("m"))
    return [name for name in compiled.stdout.split() if name.startswith("_") or not hasattr(library, name)]


@pytest.mark.slow
def test_kernels_compile_for_aarch64_and_need_only_the_c_library(tmp_path):
    files = [HERE.parent / name for name in SAMPLE]
    tests = python(
        "-m", "pytest", "-q", "-p", "aarch64", "-p", "no:cacheprovider", *files, KERNELS=str(tmp_path)
    )
    assert tests.returncode == 0, tests.stdout[-3000:]
    assert len(list(tmp_path.iterdir())) > 50
    assert unresolved(tmp_path) == []


@pytest.mark.slow
def test_a_routine_of_the_compiler_would_be_noticed(tmp_path):
    kernel = "define double @kernel(i128 %n) {\n%x = sitofp i128 %n to double\nret double %x\n}"
    (tmp_path / "wide.ll").write_text(kernel)
    assert unresolved(tmp_path) == ["__floattidf"]
