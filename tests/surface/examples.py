"""Follows the examples of a page as its reader would. One that it cannot follow is an error."""

import argparse
import doctest
import glob
import os
import re
import runpy
import shlex
import sys
import tomllib
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest
from commands import run

PROJECT = Path(__file__).resolve().parents[2]
EXTRAS = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


class Example(NamedTuple):
    language: str
    text: str


def examples_of(markdown):
    """Every fenced block, except those marked `text`: a drawing, say."""
    blocks = re.findall(r"^( *)```(.*)\n((?s:.*?))^ *```", markdown, re.M)
    found = (Example(kind, re.sub(f"(?m)^{indent}", "", text)) for indent, kind, text in blocks)
    return [example for example in found if example.language != "text"]


def commands_of(script):
    """The words of each. A command goes on past a backslash, or within quotes."""
    pending = ""
    for line in script.replace("\\\n", "").splitlines(keepends=True):
        try:
            words = shlex.split(pending := pending + line, comments=True)
        except ValueError:
            continue
        pending = ""
        if words:
            yield words
    assert not pending, "a quote is not closed"


class Reader:
    """Has one Python session for the whole page. SQL goes to its variable `db`."""

    def __init__(self, db):
        self.variables = {"db": db}
        self.last_result = None

    @property
    def db(self):
        return self.variables["db"]

    def follow(self, example):
        match example.language:
            case "pycon":
                self._converse(example.text)
            case "python":
                exec(example.text, self.variables)
            case "sql":
                self.last_result = self.db.sql(example.text)
            case "yaml":
                assert all(each.error is None for each in self.db.workload(example.text).run())
            case "console":
                [before, *parts] = re.split(r"(?m)^\$ (.*)\n", example.text)
                assert not before, "it must start with a command"
                for command, expected in zip(parts[::2], parts[1::2], strict=True):
                    _, printed = _oncedb(*shlex.split(command))
                    assert _without_times(printed) == _without_times(expected), f"$ {command}\n{printed}"
            case "sh":
                for words in commands_of(example.text):
                    _command(words)
            case other:
                pytest.fail(f"nothing runs a block of {other!r}; one that is no example is marked `text`")

    def _converse(self, text):
        test, report = doctest.DocTestParser().get_doctest(text, self.variables, "page", "page", 0), []
        outcome = doctest.DocTestRunner(verbose=False).run(test, out=report.append, clear_globs=False)
        assert outcome.attempted and not outcome.failed, "".join(report)
        self.variables = test.globs


def _command(words):
    """Installing and benchmarking take too long, so of those only the arguments are checked."""
    match words:
        case ["oncedb", *_]:
            status, printed = _oncedb(*words)
            assert status == 0, printed
        case ["pip", "install", *packages]:
            for package in packages:
                _check_package(package)
        case ["make", target, *assignments]:
            _check_make(target, dict(each.split("=", 1) for each in assignments))
        case ["python" | ".venv/bin/python", "-m", module, *arguments]:
            _check_arguments(module, arguments[:-2] if ">" in arguments else arguments)
        case _:
            pytest.fail(f"nothing runs {shlex.join(words)}")


def _oncedb(program, *words):
    """The exit status, and what the terminal shows."""
    assert program == "oncedb", f"nothing runs {program}"
    words = [found for word in map(os.path.expanduser, words) for found in sorted(glob.glob(word)) or [word]]
    if words[-2:-1] == [">"]:
        outcome = run(*words[:-2])
        Path(words[-1]).write_text(outcome.out)
        return outcome.status, outcome.err
    outcome = run(*words)
    return outcome.status, outcome.out + outcome.err


def _without_times(text):
    return re.sub(r"in [\d.]+ s", "", text)


def _check_package(package):
    if ours := re.fullmatch(r"(?:\.|oncedb)(?:\[(.*)\])?", package):
        assert not ours[1] or set(ours[1].split(",")) <= EXTRAS.keys(), f"{package} has an unknown extra"
    else:
        assert package in [re.match(r"[\w-]+", each)[0] for each in EXTRAS["dev"]], f"{package} is not tested"


def _check_make(target, variables):
    makefile = (PROJECT / "Makefile").read_text()
    assert f"\n{target}:" in makefile and all(f"$({name})" in makefile for name in variables)
    if target == "bench":
        suite = ["--suite", variables.get("SUITE", "tpch")]
        _check_arguments("benchmarks", [*suite, *shlex.split(variables.get("ARGS", ""))])


class _Parsed(BaseException):
    pass


def _check_arguments(module, arguments):
    """Runs the module up to where it has parsed them."""
    parse = argparse.ArgumentParser.parse_args

    def parse_and_stop(parser, _=None):
        raise _Parsed(parse(parser, arguments))

    source = PROJECT.joinpath(*module.split("."))
    source = source / "__main__.py" if source.is_dir() else source.with_suffix(".py")
    with (
        mock.patch.object(argparse.ArgumentParser, "parse_args", parse_and_stop),
        mock.patch.object(sys, "argv", [module]),
        pytest.raises(_Parsed),
    ):
        runpy.run_path(str(source), run_name="__main__")
