"""Derived: a computed value depends on the input or on an admitted entry, and holds no copied number."""

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from delm_rlm.core.gate import numbers
from delm_rlm.core.gate.flow import Flow, is_mutation, root_name, shared_key
from delm_rlm.core.rejection import Rejection, Warnings
from delm_rlm.core.trace import Proposal, Step

MAX_VISITS = 300_000
_EVERYDAY = {0, 1, 2, 100}
_SMALL = frozenset(range(13))
"""Any output is full of these, so one may match by chance."""
_UNITS = _SMALL | {0.5, 24, 30, 52, 60, 365, 1000, 1024, 3600, 86400, 1e6, 1e9}
_PASS_THROUGH = {
    *("int", "float", "str", "abs", "sum", "max", "min", "list", "tuple", "set", "dict", "sorted", "zip"),
    *("Series", "DataFrame", "Counter", "array", "int64", "format", "join", "append", "extend", "update"),
}


@dataclass(frozen=True)
class Origin:
    derived: bool = False
    typed: frozenset[float] = frozenset()
    """Literals that reach the value as data, not as a condition, key or option."""

    def __or__(self, other: "Origin") -> "Origin":
        return Origin(self.derived or other.derived, self.typed | other.typed)

    @property
    def as_condition(self) -> "Origin":
        return Origin(self.derived)


def _join(origins: Iterable[Origin]) -> Origin:
    whole = Origin()
    for origin in origins:
        whole |= origin
    return whole


class Origins:
    """Follows statements in order, keeping where each variable came from."""

    def __init__(self, flow: Flow, steps: Sequence[Step]) -> None:
        self._sources, self._aliases = flow.sources, flow.aliases
        self._variables: dict[str, Origin] = {}
        self._functions: dict[str, ast.FunctionDef] = {}
        self._calling: list[str] = []
        self._control = Origin()
        self._nested, self._visits = False, 0
        self.proposed: dict[ast.Call, Origin] = {}
        """The calls of `share` and `answer` in the last statement."""
        cell = None
        for step in steps:
            if cell != (cell := step.cell):
                self._variables = {k: v for k, v in self._variables.items() if k not in flow.reserved}
            self.proposed = {}
            self.last = self._of(flow.trees[step])

    def _all(self, nodes: Iterable[ast.AST]) -> Origin:
        return _join(map(self._of, nodes))

    def _bind(self, target: ast.AST, origin: Origin) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            for element in target.elts:
                self._bind(element, origin)
        elif isinstance(target, ast.Name) and not self._nested:
            self._variables[target.id] = origin
        elif name := root_name(target):
            earlier = Origin() if isinstance(target, ast.Name) else self._of(target).as_condition
            self._variables.setdefault(name, Origin())
            self._change(name, earlier | origin)

    def _change(self, name: str, origin: Origin) -> None:
        self._variables[name] |= origin | self._control
        for other in self._aliases[name] & self._variables.keys():
            self._variables[other] |= (origin | self._control).as_condition

    def _under(self, condition: Origin, nodes: Sequence[ast.AST]) -> Origin:
        before = self._control, self._nested
        self._control, self._nested = self._control | condition.as_condition, True
        origin = self._all(nodes) | self._control
        self._control, self._nested = before
        return origin

    def _of(self, node: ast.AST) -> Origin:
        self._visits += 1
        if self._visits > MAX_VISITS:
            raise RecursionError
        match node:
            case ast.Constant(int() | float() as number):
                return Origin(typed=frozenset([number]))
            case ast.Constant(str(text)):
                return Origin(typed=frozenset(map(float, numbers.stated(text))) - _SMALL)
            case ast.Subscript() | ast.Call(ast.Name("unfold")) if shared_key(node) in self._variables:
                return self._variables[shared_key(node) or ""]
            case ast.Name(name) if name in self._functions:
                return self._call_function(name)
            case ast.Name(name):
                return self._variables.get(name, Origin(name in self._sources))
            case ast.Call():
                return self._call(node, bare=False)
            case ast.Expr(ast.Call() as call):
                return self._call(call, bare=True)
            case ast.Subscript(value, key) | ast.FormattedValue(value, _, ast.AST() as key):
                return self._of(value) | self._of(key).as_condition
            case ast.Dict(keys, items):
                return self._all(items) | self._all(key for key in keys if key).as_condition
            case ast.BinOp(left, ast.Mult() | ast.Div() | ast.FloorDiv() | ast.Mod(), right):
                return self._of(left) | Origin((scale := self._of(right)).derived, scale.typed - _UNITS)
            case ast.Compare():
                return self._all(ast.iter_child_nodes(node)).as_condition
            case ast.IfExp(test, chosen, otherwise):
                return self._under(self._of(test), [chosen, otherwise])
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                return self._comprehension(node)
            case ast.Assign(targets, value):
                origin = self._of(value)
                for target in targets:
                    self._bind(target, origin)
                return origin
            case ast.AnnAssign(target, _, ast.AST() as value) | ast.NamedExpr(target, value):
                self._bind(target, origin := self._of(value))
                return origin
            case ast.AugAssign(target, operator, value):
                self._bind(target, origin := self._of(ast.BinOp(target, operator, value)))
                return origin
            case ast.FunctionDef(name):
                self._functions[name] = node
                return Origin()
            case ast.ClassDef(name):
                self._variables[name] = self._under(
                    Origin(), [n for n in ast.walk(node) if isinstance(n, ast.Name)]
                )
                return Origin()
            case ast.For() | ast.While() | ast.If() | ast.Match() | ast.Try():
                return self._branches(node)
        return self._all(ast.iter_child_nodes(node))

    def _comprehension(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> Origin:
        outer, condition = dict(self._variables), Origin()
        for each in node.generators:
            self._bind(each.target, source := self._of(each.iter))
            condition |= source | self._all(each.ifs)
        if isinstance(node, ast.DictComp):
            condition |= self._of(node.key)
        origin = self._under(condition, [node.value if isinstance(node, ast.DictComp) else node.elt])
        self._variables |= {name: outer[name] for name in outer if self._is_loop_name(node, name)}
        return origin

    @staticmethod
    def _is_loop_name(node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp, name: str) -> bool:
        return any(
            isinstance(n, ast.Name) and n.id == name for g in node.generators for n in ast.walk(g.target)
        )

    def _branches(self, node: ast.stmt) -> Origin:
        """Any condition inside may decide what the rest does, by `break`, or on a later pass."""
        passes, inside = (1, [node]) if self._nested else (2, list(ast.walk(node)))
        origin = Origin()
        for _ in range(passes):
            tests = [
                getattr(n, part) for n in inside for part in ("test", "iter", "subject") if hasattr(n, part)
            ]
            condition = self._all(tests)
            if isinstance(node, ast.For):
                self._bind(node.target, self._of(node.iter) | condition.as_condition)
            blocks = [n for n in ast.iter_child_nodes(node) if not isinstance(n, ast.expr)]
            origin = self._under(condition, blocks)
        return origin

    def _call_function(self, name: str, arguments: Sequence[Origin] = ()) -> Origin:
        if name in self._calling:
            return Origin()
        self._calling.append(name)
        body, parameters = self._functions[name].body, [each.arg for each in self._functions[name].args.args]
        hidden = {each: self._variables.pop(each) for each in parameters if each in self._variables}
        self._variables |= dict(zip(parameters, arguments, strict=False))
        effects = self._under(_join(arguments), body).as_condition
        returns = (n.value for each in body for n in ast.walk(each) if isinstance(n, ast.Return) and n.value)
        returned = self._all(returns)
        self._variables = {k: v for k, v in self._variables.items() if k not in parameters} | hidden
        self._calling.pop()
        return effects | returned

    def _call(self, call: ast.Call, bare: bool) -> Origin:
        name = getattr(call.func, "id", None) or getattr(call.func, "attr", None)
        given = [*call.args, *(keyword.value for keyword in call.keywords)]
        if isinstance(call.func, ast.Name) and name in ("share", "answer") and name not in self._variables:
            named = [keyword.value for keyword in call.keywords if keyword.arg == "value"]
            origin = self._all(named or call.args[name == "share" :][:1] or given) | self._control
            self.proposed[call] = origin
            if key := shared_key(call):
                self._variables[key] = origin
            return origin
        each = [self._of(argument) for argument in given]
        if isinstance(call.func, ast.Name) and name in self._functions:
            origin = self._call_function(call.func.id, each)
        else:
            data = _join(each if name in _PASS_THROUGH else each[:1] if name == "round" else [])
            origin = self._of(call.func) | _join(each).as_condition | data
            # A function that is passed to `apply` or `map` runs once for each of the other's values.
            self._under(
                origin, [a for a in given if isinstance(a, ast.Lambda) or root_name(a) in self._functions]
            )
        if is_mutation(call, bare):
            is_method = isinstance(call.func, ast.Attribute) and root_name(call) in self._variables
            for changed in [call.func] if is_method else call.args:
                if (root := root_name(changed)) in self._variables:
                    self._change(root, origin if is_method else origin.as_condition)
        return origin


def origin_of(proposal: Proposal, flow: Flow, steps: Sequence[Step]) -> Origin:
    origins = Origins(flow, steps)
    verb = "share" if proposal.kind == "VALUE" else "answer"
    calls = [call for call in origins.proposed if root_name(call) == verb]
    on_line = [call for call in calls if call.lineno <= proposal.line <= (call.end_lineno or call.lineno)]
    return _join(origins.proposed[call] for call in on_line or calls) if calls else origins.last


def check(origin: Origin, seen: str, asked: str, warnings: Warnings) -> None:
    """`seen` is what the peer had read of results before it wrote the code; `asked` is its question."""
    if not origin.derived:
        raise Rejection(
            "derived",
            "the value was typed in, not computed. Pass a variable computed from rows, context or shared; "
            "for a reading of the text, pass cites=[exact quotes].",
        )
    suspects = origin.typed - _EVERYDAY - numbers.present(asked)
    if copied := suspects and suspects & set(map(float, numbers.stated(seen))):
        listed = ", ".join(f"{number:.12g}" for number in sorted(copied)[:5])
        reason = f"{listed} was copied from earlier output. Use the variable that holds it."
        if not copied <= _SMALL:
            raise Rejection("derived", reason)
        warnings.once("derived", f"{reason} If it is a constant of your own, propose it again.")
