"""Which statements a statement depends on. Unsure cases count; replay catches what is missed."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Sequence

from delm_rlm.core.in_kernel import ASIDES, INPUT, PROPOSERS
from delm_rlm.core.syntax import syntax_tree
from delm_rlm.core.trace import Step

_MUTATORS = {
    "append",
    "extend",
    "add",
    "update",
    "pop",
    "popitem",
    "setdefault",
    "insert",
    "remove",
    "discard",
}
_LOOKS = {
    *(
        "sample",
        "head",
        "tail",
        "describe",
        "info",
        "value_counts",
        "unique",
        "nunique",
        "sum",
        "mean",
        "size",
    ),
    *("count", "tolist", "to_string", "to_dict", "sort_values", "sort_index", "most_common", "reset_index"),
}
_READERS = {"len", *ASIDES, *PROPOSERS}
_FUNCTIONS = (ast.FunctionDef, ast.Lambda, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def root_name(node: ast.AST) -> str | None:
    """`a`, for `a.b[0].c()`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call | ast.Starred):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None


def shared_key(node: ast.AST) -> str | None:
    """An entry that is shared and then read in the same kernel behaves as a variable; this is its name."""
    match node:
        case ast.Subscript(ast.Name("shared"), ast.Constant(str(name))):
            return f"shared:{name}"
        case ast.Call(ast.Name("share" | "unfold"), [ast.Constant(str(name)), *_]):
            return f"shared:{name}"
    return None


def is_mutation(call: ast.Call, bare: bool) -> bool:
    """A call made only for its effect, or to a method that is known to have one."""
    if isinstance(call.func, ast.Attribute):
        only_looks = call.func.attr in _LOOKS and not any(
            keyword.arg == "inplace" for keyword in call.keywords
        )
        return (bare and not only_looks) or call.func.attr in _MUTATORS
    return (bare and root_name(call) not in _READERS) or root_name(call) == "next"


def _bound(node: ast.AST) -> set[str]:
    match node:
        case (
            ast.Name(name, ast.Store() | ast.Del())
            | ast.FunctionDef(name)
            | ast.ClassDef(name)
            | ast.arg(name)
        ):
            return {name}
        case ast.MatchAs(name=str(name)):
            return {name}
        case ast.alias(name, alias):
            return {(alias or name).partition(".")[0]}
        case ast.Lambda() | ast.comprehension():
            return set()
    return _union(map(_bound, ast.iter_child_nodes(node)))


def _union(sets: Iterable[set[str]]) -> set[str]:
    return set().union(*sets)


def _replaces(node: ast.AST) -> set[str]:
    certain = isinstance(node, ast.Assign | ast.AnnAssign | ast.FunctionDef | ast.ClassDef | ast.ImportFrom)
    return _bound(node) if certain else set()


def _block_uses(block: Sequence[ast.AST]) -> set[str]:
    used: set[str] = set()
    for node in reversed(block):
        used = (used - _replaces(node)) | _uses(node)
    return used


def _uses(node: ast.AST) -> set[str]:
    match node:
        case ast.Subscript() | ast.Call(ast.Name("unfold")) if key := shared_key(node):
            return {key, "shared:*"}
        case ast.Name(name, context):
            return set() if isinstance(context, ast.Store) else {name}
        case ast.AugAssign(ast.Name(name), _, value):
            return {name} | _uses(value)
        case ast.For(target, source, body, otherwise):
            return _uses(source) | (_block_uses(body) - _bound(target)) | _block_uses(otherwise)
        case ast.FunctionDef(args=args, body=body, decorator_list=decorators):
            return (_block_uses(body) - _bound(args)) | _uses(args) | _block_uses(decorators)
        case ast.Lambda(args, result):
            return (_uses(result) - _bound(args)) | _uses(args)
    used = _union(map(_uses, ast.iter_child_nodes(node)))
    if isinstance(node, _COMPREHENSIONS):
        return (used - _union(_bound(each.target) for each in node.generators)) | _uses(
            node.generators[0].iter
        )
    return used


def _mutated(tree: ast.AST) -> set[str]:
    names: set[str | None] = set()
    bare = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name("share")):
                names |= {shared_key(node) or "shared:*", "shared", "unfold"}
            case ast.Call() if is_mutation(node, node in bare):
                names |= {root_name(each) for each in [node, *node.args]}
            case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
                names.add(root_name(node))
            case ast.Global(declared):
                names.update(declared)
    return {name for name in names if name}


def added_twice(steps: Sequence[Step]) -> list[Step]:
    """Statements that a later cell repeats, adding to a variable that nothing has emptied in between."""
    added: dict[str, tuple[int, set[str]]] = {}
    again = []
    for step in steps:
        nodes = list(ast.walk(syntax_tree(step.code)))
        for _, names in added.values():
            names -= _union(map(_replaces, nodes))
        cell, names = added.get(step.code, (step.cell, set()))
        again += [step] * (cell != step.cell and bool(names))
        totals = [n.target for n in nodes if isinstance(n, ast.AugAssign)]
        totals += [
            n for n in nodes if isinstance(n, ast.Attribute) and n.attr in ("append", "extend", "update")
        ]
        added[step.code] = step.cell, {name for name in map(root_name, totals) if name}
    return again


def without_asides(tree: ast.AST) -> ast.AST:
    """The same tree, less what goes into no value: prints, notes, gists and cites."""
    for call in [node for node in ast.walk(tree) if isinstance(node, ast.Call)]:
        name = getattr(call.func, "id", "")
        if (kept := {"answer": 1, "share": 2}.get(name, 0 if name in ASIDES else None)) is not None:
            call.args = call.args[:kept]
            call.keywords = [each for each in call.keywords if kept and each.arg in ("name", "value", None)]
    return tree


def rebound_names(steps: Sequence[Step], reserved: set[str]) -> list[str]:
    """The built-in names that these statements gave another meaning, or changed in place."""
    trees = [syntax_tree(step.code).body[0] for step in steps if not step.error]
    changed = _union(_bound(tree) for tree in trees if not isinstance(tree, ast.FunctionDef))
    return sorted((changed | (_union(map(_mutated, trees)) & {"rows"})) & reserved)


class Flow:
    def __init__(self, steps: Sequence[Step], reserved: set[str], sources: set[str]) -> None:
        self.reserved, self.sources = reserved, sources
        self.steps = [step for step in steps if not step.error]
        self.trees = {step: syntax_tree(step.code).body[0] for step in self.steps}
        self._uses: dict[Step, set[str]] = {}
        self._writes: dict[Step, set[str]] = {}
        functions: dict[str, ast.AST] = {}
        self.aliases: dict[str, set[str]] = defaultdict(set)
        aliases = self.aliases
        for step, tree in self.trees.items():
            if isinstance(tree, _FUNCTIONS) or (
                isinstance(tree, ast.Assign) and isinstance(tree.value, _FUNCTIONS)
            ):
                functions |= dict.fromkeys(_bound(tree), tree)
                self._uses[step], self._writes[step] = _uses(tree), _bound(tree)
                continue
            # A function reads and changes variables when it is called, not when it is defined.
            used = _uses(tree)
            called: list[ast.AST] = [tree]
            while new := [
                functions[name] for name in used & functions.keys() if functions[name] not in called
            ]:
                called += new
                used |= _union(map(_uses, new))
            for target, source in _aliasing(tree):
                aliases[target] |= {source} | aliases[source]
            mutated = _union(map(_mutated, called))
            self._uses[step] = used
            self._writes[step] = _bound(tree) | mutated | _union(aliases[name] for name in mutated)

    def needed(self, target: Step) -> list[Step]:
        """The target and the statements that it depends on, in order."""
        return self._followed(target, self._uses[target])[0]

    def reads_data(self, target: Step, asides: bool = False) -> bool:
        """Whether what it proposes (or with `asides`, prints) can depend on the input, an entry or a tool."""
        unused = (
            set() if asides else _uses(self.trees[target]) - _uses(without_asides(syntax_tree(target.code)))
        )
        steps, given = self._followed(target, self._uses[target] - unused)
        is_from_entry = bool(given & {"shared", "unfold", "shared:*"}) and any(step.reads for step in steps)
        return is_from_entry or bool(given & self.sources)

    def _followed(self, target: Step, wanted: set[str]) -> tuple[list[Step], set[str]]:
        """The statements that make the wanted names, and the names that none of them makes."""
        chosen, cell, given = [target], target.cell, set[str]()
        for step in reversed(self.steps[: self.steps.index(target)]):
            if step.cell != cell:
                given |= wanted & self.reserved
                # Built-in names were put back in between. Only added columns and shared entries outlive that.
                wanted, cell = wanted - (self.reserved - {"rows", "tables", "shared", "unfold"}), step.cell
            if self._writes[step] & wanted:
                chosen.append(step)
                wanted = (wanted - _replaces(self.trees[step])) | self._uses[step]
        return chosen[::-1], given | wanted

    def put_back(self, steps: Sequence[Step]) -> list[str]:
        """Findings, where a cell reads the input under a name that an earlier one gave to a part of it."""
        earlier = [step for step in self.steps if step.cell < steps[-1].cell]
        rebound = _union(_replaces(self.trees[step]) for step in earlier) & set(INPUT)
        read = _block_uses([self.trees[step] for step in steps if step.cell == steps[-1].cell])
        return [
            f"an earlier cell changed `{name}`, but the last one reads the whole input under that name"
            for name in sorted(rebound & read)
        ]


def _aliasing(tree: ast.AST) -> Iterable[tuple[str, str]]:
    """Pairs of names where changing the first may change the second."""
    for node in ast.walk(tree):
        match node:
            case ast.Assign([target], ast.Call(ast.Attribute(source, "get" | "setdefault"))):
                yield from ((bound, root_name(source) or "") for bound in _bound(target))
            case ast.Assign([target], ast.Name() | ast.Attribute() | ast.Subscript() as source) | ast.For(
                target, source
            ):
                if name := root_name(source):
                    yield from ((bound, name) for bound in _bound(target))
