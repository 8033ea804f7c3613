#!/usr/bin/env python3
"""Checks the public names against docs/interface.txt, or updates that list.

A name may go or change once the newest section of CHANGELOG.md gives its upgrade step, under the
heading "Names that go or change".
"""

import argparse
import ast
import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from check_layers import public_headers

ROOT = Path(__file__).resolve().parent.parent
LISTING = ROOT / "docs/interface.txt"
CHANGELOG = ROOT / "CHANGELOG.md"
HEADING = "### Names that go or change"
NAMESPACE = "paddle_lite::"
COMMANDS = ("pl_bandwidth", "pl_info", "pl_launch", "pl_load", "pl_replay")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def public_tags(headers: list[str]) -> Iterator[dict[str, Any]]:
    """The declarations that an application can name, in their order."""
    options = ("--quiet", "--options=NONE", "--output-format=json", "--language-force=c++")
    kinds = ("--kinds-c++=+p-dn", "--extras=-{anonymous}", "-I", "PADDLE_LITE_API", "--sort=no")
    fields = ("--fields=+aStni", "--fields-c++=+{properties}")
    text = output_of("ctags-universal", *options, *kinds, *fields, "-f", "-", *headers)
    tags = [json.loads(line) for line in text.splitlines()]
    for tag in tags:
        tag["full"] = f"{tag.get('scope', '')}::{tag['name']}"
    hidden = {tag["full"] for tag in tags if tag.get("access") in ("private", "protected")}
    for tag in tags:
        if tag.get("access") in ("private", "protected") or tag.get("scope") in hidden:
            continue
        if tag.get("scope", "").startswith("std::"):  # The standard names these.
            continue
        if "detail::" not in tag["full"] and tag.get("scopeKind") != "function":
            yield tag


def symbol_names(build: Path, public: set[str]) -> Iterator[str]:
    """A line for each overload that the shared library exports, of the functions in `public`."""
    library = build / "libpaddle_lite_core.so"
    text = output_of("nm", "--dynamic", "--demangle", "--defined-only", library)
    overloads = set(re.findall(r"(?m) T ([^(\[]+).*?(\(.*)", text))
    for name, count in Counter(name for name, _ in overloads).items():
        if name.replace(" ", "") in public:
            yield from (f"symbol {name.removeprefix(NAMESPACE)} #{i + 1}" for i in range(count))


def cpp_names(build: Path) -> Iterator[str]:
    """Declarations with their types, parameters and qualifiers, and fields with their defaults."""
    headers = sorted(public_headers(ROOT))
    yield from (f"c++ <{header}>" for header in headers if header.startswith("paddle_lite/"))
    tags = list(public_tags(headers))
    yield from symbol_names(build, {tag["full"].replace(" ", "") for tag in tags})
    fields: Counter[str] = Counter()
    for tag in tags:
        name = f"c++ {tag['full'].removeprefix(NAMESPACE)}{tag.get('signature', '')}"
        result = tag.get("typeref", "").removeprefix("typename:")
        yield name + (f" -> {result}" if result and not result.startswith("requires") else "")
        for word in {*tag.get("properties", "").split(",")} & {"delete", "explicit", "static"}:
            yield f"{name} is {word}"
        if tag.get("inherits"):
            yield f"{name} extends {tag['inherits']}"
        # Designated initialisers depend on the order.
        if tag["kind"] == "member" and tag["scopeKind"] == "struct":
            fields[tag["scope"]] += 1
            source = (ROOT / tag["path"]).read_text().splitlines()[tag["line"] - 1]
            default = re.search(r" = [^;]*", source.partition("//")[0])
            yield f"{name} is field {fields[tag['scope']]}{default[0] if default else ''}"


def defined_in(prefix: str, body: list[ast.stmt]) -> Iterator[str]:
    """A parameter has a line of its own, so that a function can gain optional ones."""
    for node in body:
        if isinstance(node, ast.AnnAssign):
            name = ast.unparse(node.target)
        elif isinstance(node, ast.ClassDef | ast.FunctionDef):
            name = node.name
        else:
            continue
        if name.startswith("_") and not name.endswith("__"):
            continue
        yield f"python {prefix}.{name}"
        if isinstance(node, ast.ClassDef):
            yield from defined_in(f"{prefix}.{name}", node.body)
        elif isinstance(node, ast.FunctionDef):
            positional = [arg.arg for arg in node.args.args if arg.arg not in ("self", "cls")]
            yield from (f"python {prefix}.{name}({i}: {arg})" for i, arg in enumerate(positional))
            yield from (f"python {prefix}.{name}({arg.arg}=)" for arg in node.args.kwonlyargs)


def imported_definitions(package: Path, body: list[ast.stmt]) -> list[ast.stmt]:
    """The functions that a module takes from the package's private ones."""
    found: list[ast.stmt] = []
    for node in body:
        if isinstance(node, ast.ImportFrom) and node.level == 1 and node.module:
            names = {alias.name for alias in node.names}
            source = ast.parse((package / f"{node.module}.py").read_text()).body
            found += [it for it in source if isinstance(it, ast.FunctionDef) and it.name in names]
    return found


def python_names(package: Path) -> Iterator[str]:
    """What each public module has in __all__. The package's own come from the extension's stubs."""
    for file in [package / "__init__.py", *package.glob("[!_]*.py")]:
        body = ast.parse(file.read_text()).body
        module = f"paddle_lite.{file.stem}".removesuffix(".__init__")
        assigned = {ast.unparse(n.targets[0]): n.value for n in body if isinstance(n, ast.Assign)}
        public = {f"python {module}.{name}" for name in ast.literal_eval(assigned["__all__"])}
        if file.stem == "__init__":
            body = ast.parse((package / "_core.pyi").read_text()).body
        else:
            body += imported_definitions(package, body)
        yield from public
        for line in defined_in(module, body):
            if any(re.match(rf"{re.escape(name)}[.(]", line) for name in public):
                yield line


def command_names(build: Path) -> Iterator[str]:
    for command in COMMANDS:
        options, _, flags = output_of(build / "bin" / command, "--help").partition("FLAGS_<name>")
        yield from (f"command {command} {name}" for name in re.findall(r"(?m)^  (--\w+)", options))
        yield from (f"flag {name}" for name in re.findall(r"(?m)^  --(\w+)", flags))


def name_in(line: str) -> str:
    """The name that a line of the list is about, as the changelog has to give it."""
    kind, _, rest = line.partition(" ")
    if kind == "command":
        return rest
    if rest.startswith("<"):
        return rest.strip("<>")
    end = re.search(r"(?<!operator)\(| (->|is|extends) | #", rest)
    return rest[: end.start() if end else None].removeprefix("paddle_lite.")


def is_explained(line: str, changelog: str) -> bool:
    """Whether the newest section has the line's name as code, under HEADING."""
    newest = "".join(re.split(r"(?m)^## ", changelog)[1:2])
    steps = newest.partition(HEADING)[2].partition("\n### ")[0]
    name = r"\s*".join(re.escape(word) for word in name_in(line).split())
    pattern = rf"(<|--|(paddle_lite|pl)(::|\.))?{name}($|[(<>=\s])"
    return any(re.match(pattern, code) for code in re.findall(r"`([^`]+)`", steps))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build/default")
    parser.add_argument("--python", type=Path, help="check only this installed package's names")
    parser.add_argument(
        "--update",
        action="store_true",
        help="list the new names, and drop those that the changelog explains",
    )
    arguments = parser.parse_args()
    if arguments.python:
        present = set(python_names(arguments.python))
    else:
        build = arguments.build.resolve()
        present = {*cpp_names(build), *command_names(build)}
    lines = set(LISTING.read_text().splitlines())
    listed = {line for line in lines if line.startswith("python ") == bool(arguments.python)}
    others = lines - listed
    changelog = CHANGELOG.read_text()
    explained = {line for line in listed - present if is_explained(line, changelog)}
    if arguments.update:
        listed = (listed - explained) | present
        LISTING.write_text("".join(f"{line}\n" for line in sorted(listed | others)))
    for line in sorted(listed - present):
        print(f"Gone or changed, which breaks users: {line}", file=sys.stderr)
        step = f"give `{name_in(line)}` an upgrade step under '{HEADING}' in CHANGELOG.md and "
        missing = "" if line in explained else step
        print(f"  Put it back, or {missing}run with --update.", file=sys.stderr)
    for line in sorted(present - listed):
        print(f"New; make it private, or publish it with --update: {line}", file=sys.stderr)
    return 0 if listed == present else 1


if __name__ == "__main__":
    sys.exit(main())
