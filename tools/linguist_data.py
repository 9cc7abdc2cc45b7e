"""Writes src/oncedb/git/linguist/data.json from the folder `lib/linguist` of a release of GitHub Linguist.

python tools/linguist_data.py FOLDER VERSION        (needs PyYAML)
"""

import json
import re
import sys
from pathlib import Path

import yaml

TARGET = Path(__file__).parents[1] / "src/oncedb/git/linguist/data.json"
RUBY_TO_PYTHON = {
    r"\\z": r"\\Z",
    r"\\h": "[0-9a-fA-F]",
    r"\\R": r"(?:\\r?\\n)",
    r"\(\?<(\w+)>": r"(?P<\1>",
    r"\\k<(\w+)>": r"(?P=\1)",
    r"\[\\s&&\[\^\\n\]\]": r"[^\\S\\n]",
    r"\[:alpha:\]": "a-zA-Z",
    r"\[:alnum:\]": "a-zA-Z0-9",
    r"\[:digit:\]": "0-9",
    r"(?<=\(\?)([ix]*)m(?=[ix]*[:)])": r"\1s",
}


def python_pattern(pattern):
    if isinstance(pattern, list):
        return "|".join(f"(?:{python_pattern(each)})" for each in pattern)
    for ruby, python in RUBY_TO_PYTHON.items():
        pattern = re.sub(ruby, python, pattern)
    if flags := re.match(r"\(\?([isx]+)\)", pattern):
        pattern = f"(?{flags[1]}:{pattern[flags.end() :]}{chr(10) * ('x' in flags[1])})"
    re.compile(pattern.encode())
    return pattern


def conditions(rule, named):
    """Pairs of a pattern and whether it must match."""
    found = [each for part in rule.get("and", ()) for each in conditions(part, named)]
    if pattern := rule.get("pattern") or named.get(rule.get("named_pattern")):
        found.append([python_pattern(pattern), True])
    if pattern := rule.get("negative_pattern"):
        found.append([python_pattern(pattern), False])
    return found


def heuristics(source):
    by_extension = {}
    for group in source["disambiguations"]:
        rules = []
        for rule in group["rules"]:
            languages = rule["language"] if isinstance(rule["language"], list) else [rule["language"]]
            try:
                rules.append([languages, conditions(rule, source["named_patterns"])])
            except re.error as error:
                print(f"left out the rule for {languages} in {group['extensions']}: {error}")
        by_extension |= dict.fromkeys(group["extensions"], rules)
    return by_extension


def index(languages, key, popular):
    """The languages of each value, likeliest first: those that list it first, and among them popular ones."""
    ranked = {}
    for name, language in languages.items():
        for position, value in enumerate(language.get(key, ())):
            value = value.lower() if key == "extensions" else value
            ranked.setdefault(value, set()).add((position > 0, name not in popular, name))
    return {value: [name for *_, name in sorted(names)] for value, names in sorted(ranked.items())}


def main(folder, version):
    def load(name):
        return yaml.safe_load(Path(folder, f"{name}.yml").read_text())

    languages, popular = load("languages"), load("popular")
    data = {
        "version": version,
        **{key: index(languages, key, popular) for key in ("filenames", "extensions", "interpreters")},
        "generic": load("generic")["extensions"],
        "heuristics": heuristics(load("heuristics")),
        "vendor": python_pattern(load("vendor")),
    }
    TARGET.write_text("{\n" + ",\n".join(f'"{key}": {json.dumps(data[key])}' for key in data) + "\n}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
