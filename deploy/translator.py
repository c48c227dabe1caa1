"""Python's arithmetic as a Helm template, read from the functions' own source.

Calls are inlined, and an assignment becomes a variable. Both arms of a condition are computed, so
the functions must be pure. Syntax that is not listed here stops the translation.
"""

import ast
import inspect
import json
import textwrap
from collections import ChainMap, Counter
from collections.abc import Callable, MutableMapping
from dataclasses import is_dataclass
from typing import Any

Scope = MutableMapping[str, Any]

# The template's functions take a boolean as 0 or 1, and its `and` and `or` are Python's.
_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.FloorDiv: "div",
    ast.And: "and",
    ast.Or: "or",
}
_BUILTINS = {"min": "min", "max": "max", "int": "int64"}


class Term:
    """A value that only the template will know."""

    def __init__(self, text: str, **attributes: Any) -> None:
        self.text = text
        vars(self).update(attributes)

    def __str__(self) -> str:
        return self.text


def apply(function: str, *arguments: Any) -> Term:
    """None is the empty string, which is what the template gets for a missing key."""
    words = [a if isinstance(a, Term) else json.dumps("" if a is None else a) for a in arguments]
    return Term(f"({function} {' '.join(map(str, words))})")


def _choose(condition: Any, then: Any, otherwise: Any) -> Term:
    return apply("ternary", otherwise, then, apply("not", condition))


class Translator:
    def __init__(self, stand_ins: dict[Callable[..., Any], Callable[..., Any]]) -> None:
        """A function that cannot be translated has a stand-in, which makes its terms."""
        self.lines: list[str] = []
        self._stand_ins = stand_ins
        self._uses: Counter[str] = Counter()

    def call(self, function: Any, *arguments: Any, **keywords: Any) -> Any:
        if inspect.ismethod(function):
            return self.call(function.__func__, function.__self__, *arguments, **keywords)
        if function in self._stand_ins:
            return self._stand_ins[function](*arguments, **keywords)
        if is_dataclass(function):
            return function(*arguments, **keywords)
        if inspect.isclass(function):
            self.call(function.__init__, made := object.__new__(function), *arguments, **keywords)
            return made
        given = inspect.signature(function).bind(*arguments, **keywords)
        given.apply_defaults()
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
        return self._run(definition.body, ChainMap(given.arguments, function.__globals__))

    def _run(self, statements: list[ast.stmt], scope: Scope) -> Any:
        for at, statement in enumerate(statements):
            match statement:
                case ast.Expr(ast.Constant()):  # a docstring
                    pass
                case ast.Assign(targets, value):
                    found = self._value(value, scope)
                    for target in targets:
                        self._assign(target, found, scope)
                case ast.AugAssign(target, operator, value):
                    found = self._value(ast.BinOp(target, operator, value), scope)
                    self._assign(target, found, scope)
                case ast.If(test, [ast.Return(value)], []):
                    condition, then = self._value(test, scope), self._value(value, scope)
                    return _choose(condition, then, self._run(statements[at + 1 :], scope))
                case ast.Return(value):
                    return self._value(value, scope)
                case _:
                    raise NotImplementedError(f"No template for `{ast.unparse(statement)}`.")
        return None

    def _assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        match target:
            case ast.Tuple(targets):
                for one, part in zip(targets, value, strict=True):
                    self._assign(one, part, scope)
            case ast.Name(name):
                scope[name] = self._variable(name, value)
            case ast.Attribute(owner, name):
                setattr(self._value(owner, scope), name, self._variable(name, value))
            case _:
                raise NotImplementedError(f"No template for `{ast.unparse(target)} = ...`.")

    def _variable(self, name: str, value: Any) -> Any:
        if not isinstance(value, Term):
            return value
        self._uses[name] += 1
        variable = f"${name}{self._uses[name] if self._uses[name] > 1 else ''}"
        self.lines.append(f"{{{{- {variable} := {value} -}}}}")
        return Term(**vars(value) | {"text": variable})

    def _value(self, node: ast.expr, scope: Scope) -> Any:
        def each(*nodes: ast.expr) -> list[Any]:
            parts = (
                self._value(one.value, scope)
                if isinstance(one, ast.Starred)
                else [self._value(one, scope)]
                for one in nodes
            )
            return [value for part in parts for value in part]

        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return scope[name]
            case ast.Tuple(items):
                return each(*items)
            case ast.Attribute(owner, name):
                (found,) = each(owner)
                member = getattr(type(found), name, None)
                is_property = isinstance(member, property)
                return self.call(member.fget, found) if is_property else getattr(found, name)
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                values = each(left, right)
                suffix = "f" * any(isinstance(value, float) for value in values)
                return apply(_OPERATORS[type(operator)] + suffix, *values)
            case ast.BoolOp(operator, operands):
                return apply(_OPERATORS[type(operator)], *each(*operands))
            case ast.UnaryOp(ast.Not(), operand):
                return apply("not", *each(operand))
            case ast.IfExp(test, then, otherwise):
                return _choose(*each(test, then, otherwise))
            case ast.Compare(left, [ast.Eq() | ast.Is() | ast.NotEq() as operator], [right]):
                # As text, since the template refuses to compare a number with a word.
                texts = (apply("toString", value) for value in each(left, right))
                return apply("ne" if isinstance(operator, ast.NotEq) else "eq", *texts)
            case ast.Call(ast.Name("bool"), [operand]):
                return apply("not", apply("not", *each(operand)))
            case ast.Call(ast.Name(name), arguments, []) if name in _BUILTINS:
                return apply(_BUILTINS[name], *each(*arguments))
            case ast.Call(function, arguments, keywords):
                named = {one.arg: self._value(one.value, scope) for one in keywords}
                return self.call(*each(function, *arguments), **named)
        raise NotImplementedError(f"No template for `{ast.unparse(node)}`.")
