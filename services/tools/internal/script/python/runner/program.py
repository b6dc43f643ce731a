"""Compiles a script so that running it leaves its result in a global."""

import ast
from collections.abc import Iterator
from types import CodeType

FILENAME = "<script>"
RESULT = "__result__"
WRAPPER = f"def __script__(): return {RESULT}\n{RESULT} = __script__()"


def compile_script(code: str) -> CodeType:
    module = ast.parse(code, FILENAME)
    keep_last_value(module.body)
    if any(isinstance(node, ast.Return) for node in outside_definitions(module)):
        module = wrap_in_function(module)
    return compile(module, FILENAME, "exec")


def keep_last_value(block: list[ast.stmt]) -> None:
    last = block[-1] if block else None
    if isinstance(last, ast.Expr):
        target = ast.copy_location(ast.Name(RESULT, ast.Store()), last)
        block[-1] = ast.copy_location(ast.Assign([target], last.value), last)
    elif isinstance(last, ast.If):
        keep_last_value(last.body)
        keep_last_value(last.orelse)
    elif isinstance(last, ast.With):
        keep_last_value(last.body)
    elif isinstance(last, ast.Try):
        keep_last_value(last.orelse or last.body)
        for handler in last.handlers:
            keep_last_value(handler.body)
    else:
        for case in getattr(last, "cases", ()):  # Python 3.9 has no ast.Match
            keep_last_value(case.body)


def outside_definitions(parent: ast.AST) -> Iterator[ast.AST]:
    for node in ast.iter_child_nodes(parent):
        if not isinstance(node, (ast.expr, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            yield node
            yield from outside_definitions(node)


def wrap_in_function(script: ast.Module) -> ast.Module:
    """Makes `return` legal, while the script's variables stay global."""
    module = ast.parse(WRAPPER)
    function = module.body[0]
    assert isinstance(function, ast.FunctionDef)
    function.body[:0] = script.body
    trial = next(c for c in compile(module, FILENAME, "exec").co_consts if isinstance(c, CodeType))
    function.body.insert(0, ast.copy_location(ast.Global([RESULT, *trial.co_varnames, *trial.co_cellvars]), function))
    for node in outside_definitions(script):
        if isinstance(node, ast.AnnAssign):
            node.simple = 0  # or a global could not be annotated
    return module
