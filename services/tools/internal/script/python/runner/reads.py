"""Finds the paths into input and steps that a script may read. In doubt, that is all of both."""

import ast

ROOTS = ("input", "steps")
# Ways to a variable that do not spell its name.
REFLECTIVE_NAMES = {"eval", "exec", "compile", "globals", "locals", "vars", "getattr", "sys", "builtins", "inspect"}
REFLECTIVE_PREFIXES = ("_", "f_", "tb_", "gi_", "cr_", "ag_")
# Any other module may offer one.
PLAIN_MODULES = {
    "base64", "binascii", "bisect", "calendar", "cmath", "collections", "copy", "csv", "datetime", "decimal",
    "difflib", "enum", "fractions", "functools", "hashlib", "heapq", "hmac", "html", "io", "ipaddress",
    "itertools", "json", "math", "operator", "random", "re", "statistics", "string", "textwrap", "time",
    "unicodedata", "urllib", "uuid", "zoneinfo",
}  # fmt: skip


def find_reads(code: str) -> list[list[str]]:
    nodes = list(ast.walk(ast.parse(code)))
    if any(map(is_reflective, nodes)):
        return [[root] for root in ROOTS]
    subscripts: dict[ast.AST, ast.Subscript] = {n.value: n for n in nodes if isinstance(n, ast.Subscript)}
    paths = []
    for node in nodes:
        if isinstance(node, ast.Name) and node.id in ROOTS:
            path, outer = [node.id], subscripts.get(node)
            while outer and isinstance(outer.slice, ast.Constant) and isinstance(outer.slice.value, str):
                path.append(outer.slice.value)
                outer = subscripts.get(outer)
            paths.append(path)
    return paths


def is_reflective(node: ast.AST) -> bool:
    if isinstance(node, ast.Name):
        return node.id in REFLECTIVE_NAMES or node.id.startswith("__")
    if isinstance(node, ast.Attribute):
        # re.compile is common, and harmless.
        return node.attr != "compile" and is_reflective_member(node.attr)
    if isinstance(node, ast.Constant):
        # As in "{0.__globals__}".format(f).
        return isinstance(node.value, str) and any(word in node.value for word in ("globals", "f_locals"))
    if isinstance(node, ast.Import):
        return any(alias.name.partition(".")[0] not in PLAIN_MODULES for alias in node.names)
    if isinstance(node, ast.ImportFrom):
        module = (node.module or "").partition(".")[0]
        return module not in PLAIN_MODULES or any(is_reflective_member(alias.name) for alias in node.names)
    return False


def is_reflective_member(name: str) -> bool:
    return name in REFLECTIVE_NAMES or name.startswith(REFLECTIVE_PREFIXES)
