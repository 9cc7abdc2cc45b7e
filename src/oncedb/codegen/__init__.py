"""Typed values and control flow that become machine code. The only package that knows LLVM."""

from oncedb.codegen.code import Code, Junction, Loop, Variable
from oncedb.codegen.memory import Buffer, Pointer
from oncedb.codegen.numbers import Bool, Float, Int, ScalarOnly, Word
from oncedb.codegen.sqlvalue import SqlValue, all_valid, choose, merge
from oncedb.codegen.text import Bytes

__all__ = [
    "Bool",
    "Buffer",
    "Bytes",
    "Code",
    "Float",
    "Int",
    "Junction",
    "Loop",
    "Pointer",
    "ScalarOnly",
    "SqlValue",
    "Variable",
    "Word",
    "all_valid",
    "choose",
    "merge",
]
