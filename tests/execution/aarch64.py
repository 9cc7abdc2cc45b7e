"""Compiles kernels for AArch64 on any machine. LLVM ends the process on what it cannot lower.

As a pytest plugin it has kernels generated as they would be there, and saves in the folder `$KERNELS` those
that use an instruction not seen before. As a script it compiles a folder, and prints the symbols needed.
"""

import os
import re
import sys
from pathlib import Path

import llvmlite.binding as llvm
import xxhash

from oncedb.codegen import assembly, memory, simd, translation

TRIPLES = ("aarch64-unknown-linux-gnu", "arm64-apple-darwin")


def pytest_configure(config):
    memory.host_features = simd.host_features = lambda: frozenset({"neon"})
    text_of, seen = assembly.Assembly.text, set()

    def saving(self):
        text = text_of(self)
        # An instruction with its types, but without its operands.
        shapes = set(re.sub(r'c".*"|%[\w.]+|^b\d+:|\[\d+|(?<= )-?\d\w*', "", text, flags=re.M).splitlines())
        if shapes - seen:
            seen.update(shapes)
            Path(os.environ["KERNELS"], f"{xxhash.xxh3_64_hexdigest(text.encode())}.ll").write_text(text)
        return text

    assembly.Assembly.text = saving


def symbols_needed(object_code):
    """From the names in an ELF file, less its own: the kernel, sections, labels and mapping symbols."""
    [names] = (
        s.data() for s in llvm.ObjectFileRef.from_data(object_code).sections() if s.name() == b".strtab"
    )
    return set(re.findall(r"(?<=\0)[A-Za-z_]\w*(?=\0)", names.decode())) - {assembly.ENTRY_POINT}


def main(folder):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    needed = set()
    for triple in TRIPLES:
        for optimize in (False, True):
            machine = llvm.Target.from_triple(triple).create_target_machine(opt=int(optimize), jit=True)
            translation._take_machine = lambda *_, machine=machine: machine
            for path in sorted(Path(folder).iterdir()):
                print(path, triple, file=sys.stderr, flush=True)
                object_code = translation.Translation(path.read_text(), optimize).finish()
                needed |= symbols_needed(object_code) if "linux" in triple else set()
    print(*sorted(needed))


if __name__ == "__main__":
    main(sys.argv[1])
