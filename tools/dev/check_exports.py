#!/usr/bin/env python3
"""Checks that an ELF shared library exports all that the public headers declare and do not define, and nothing else.

Clang lists the declarations, so one that lacks DODIFF_API is found even if no program calls it.
"""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# These need other libraries, and define all that they declare.
OPT_IN = {"eigen.hpp", "eigen_scalar.hpp", "eigen_sparse.hpp", "mpi.hpp"}
FUNCTIONS = {"FunctionDecl", "CXXMethodDecl", "CXXConstructorDecl", "CXXDestructorDecl", "CXXConversionDecl"}
SCOPES = {"NamespaceDecl", "CXXRecordDecl", "LinkageSpecDecl", "FriendDecl"}

Node = dict[str, Any]


def output(command: list[str], text: str = "") -> str:
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def demangled(symbols: set[str]) -> set[str]:
    """The names as C++ spells them. The several symbols of a constructor or a destructor have one name."""
    return set(output(["c++filt"], "\n".join(symbols)).splitlines())


def parse(include: Path, clang: list[str]) -> Iterator[Node]:
    """The namespace dodiff, and the C functions."""
    headers = [path for path in sorted(include.glob("dodiff/**/*.h*")) if path.name not in OPT_IN]
    dump = ["-fsyntax-only", "-w", "-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=dodiff"]
    source = "".join(f'#include "{header}"\n' for header in headers)
    text = output([*clang, "-std=c++20", f"-I{include}", *dump, "-xc++", "-"], source)
    for tree in re.split(r"^(?={)", text, flags=re.MULTILINE)[1:]:
        node = json.loads(tree)
        if node.get("name", "").startswith("dodiff"):
            yield node


def walk(node: Node, scope: str = "") -> Iterator[tuple[str, Node]]:
    """Each declaration outside functions and templates, with its qualified name."""
    name = scope + node.get("name", "")
    yield name, node
    if node["kind"] in SCOPES and not node.get("isImplicit"):
        for child in node.get("inner", []):
            yield from walk(child, f"{name}::" if "name" in node else scope)


def needs_no_symbol(function: Node) -> bool:
    has_body = any(child.get("kind") in {"CompoundStmt", "CXXTryStmt"} for child in function.get("inner", []))
    return has_body or any(
        key in function for key in ("isImplicit", "pure", "explicitlyDefaulted", "explicitlyDeleted")
    )


def problems(declarations: list[tuple[str, Node]], exported: set[str]) -> list[str]:
    declared, defined = set[str](), set[str]()
    templates: dict[str, bool] = {}  # whether the headers define it
    exceptions = set()
    for name, node in declarations:
        if node["kind"] in FUNCTIONS and "mangledName" in node:
            (defined if needs_no_symbol(node) else declared).add(node["mangledName"])
        elif node["kind"] == "VarDecl" and "mangledName" in node:
            (defined if "init" in node or node.get("inline") else declared).add(node["mangledName"])
        elif node["kind"] == "FunctionTemplateDecl":
            pattern = next((child for child in node["inner"] if child.get("kind") in FUNCTIONS), None)
            templates[name] = templates.get(name, False) or pattern is None or needs_no_symbol(pattern)
        elif any(
            re.fullmatch(r"std::(exception|\w+_error)", base)
            or f"dodiff::{base.removeprefix('dodiff::')}" in exceptions
            for base in (each["type"]["qualType"] for each in node.get("bases", []))
        ):
            exceptions.add(name)

    wanted = demangled(declared - defined) | {f"typeinfo for {name}" for name in exceptions}
    allowed = {f"{table} for {name}" for name in exceptions for table in ("typeinfo name", "vtable")}
    for name in (name for name, is_defined in templates.items() if not is_defined):
        wanted |= {symbol for symbol in exported if f" {name}<" in symbol} or {f"{name}<...>"}
    return [
        *(f"not exported; it lacks DODIFF_API or a definition: {name}" for name in sorted(wanted - exported)),
        *(f"exported, but no public header declares it: {name}" for name in sorted(exported - wanted - allowed)),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library")
    parser.add_argument("include", type=Path, help="the folder that holds dodiff/")
    parser.add_argument("clang", nargs=argparse.REMAINDER, help="Clang, and the flags that choose its standard library")
    arguments = parser.parse_args()

    symbols = output(["nm", "--dynamic", "--defined-only", "--format=posix", arguments.library]).splitlines()
    declarations = [each for tree in parse(arguments.include.resolve(), arguments.clang) for each in walk(tree)]
    found = problems(declarations, demangled({line.split()[0] for line in symbols}))
    print("\n".join(found) or f"{len(symbols)} symbols are exported, and all are public")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
