"""The syntax of a feature column's `normalizer`: arithmetic on `x`. It is parsed, and never run."""

import ast

from widedeep.core import suggest

# Each one's number of arguments.
FUNCTIONS = {
    **dict.fromkeys(["log", "log1p", "exp", "expm1", "sqrt", "rsqrt", "square", "abs", "sign"], 1),
    **dict.fromkeys(["tanh", "sigmoid", "softplus", "sin", "cos", "atan", "asinh"], 1),
    **dict.fromkeys(["floor", "ceil", "round", "trunc", "float32", "float64"], 1),
    **dict.fromkeys(["is_nan", "is_inf", "is_finite"], 1),
    **dict.fromkeys(["min", "max", "divide_no_nan"], 2),
    "where": 3,
}
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.USub)
_COMPARISONS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq)
_LOGIC = (ast.BitAnd, ast.BitOr, ast.Invert)
# What gives true or false.
_TRUTHS = (*_COMPARISONS, *_LOGIC, "is_nan", "is_inf", "is_finite")
MAX_LENGTH, MAX_DEPTH = 1_000_000, 60


def parse_normalizer(text: str) -> ast.expr:
    """A ValueError says what is wrong."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"is over the limit of {MAX_LENGTH:,} characters")
    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(f"{text!r:.80} is no formula, such as (x - 40) / 12") from None
    _check(tree, 0)
    return tree


def list_lengths(text: str) -> set[int]:
    nodes = ast.walk(parse_normalizer(text))
    return {len(node.elts) for node in nodes if isinstance(node, ast.List)}


def operands(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.Call):
        return node.args
    return [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]


def operator_of(node: ast.expr) -> str | type | None:
    """A function's name, or an operator's class. None for `x`, a number or a list."""
    if isinstance(node, ast.Call):
        return ast.unparse(node.func)
    if isinstance(node, ast.Compare):
        return type(node.ops[0]) if len(node.ops) == 1 else None
    return type(node.op) if isinstance(node, ast.BinOp | ast.UnaryOp) else None


def _check(node: ast.expr, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(f"is nested more than {MAX_DEPTH} deep")
    operator = operator_of(node)
    if isinstance(node, ast.Call) and isinstance(operator, str):
        if operator not in FUNCTIONS:
            raise ValueError(f"there is no function {operator!r}. {suggest(operator, FUNCTIONS)}")
        if node.keywords or len(node.args) != FUNCTIONS[operator]:
            raise ValueError(f"{operator} takes {FUNCTIONS[operator]} values")
    elif not (
        operator in (*_ARITHMETIC, *_COMPARISONS, *_LOGIC)
        or (isinstance(node, ast.Name) and node.id == "x")
        or all(map(_is_number, node.elts if isinstance(node, ast.List) else [node]))
    ):
        raise ValueError(f"{ast.unparse(node)!r:.80} is not arithmetic on x")
    for at, operand in enumerate(operands(node)):
        _check(operand, depth + 1)
        takes_truth = operator in _LOGIC or (operator == "where" and not at)
        if operator not in ("float32", "float64") and takes_truth != (
            operator_of(operand) in _TRUTHS
        ):
            wanted = "comparison" if takes_truth else "number"
            raise ValueError(f"{ast.unparse(operand)!r:.80} must be a {wanted}")


def _is_number(node: ast.expr) -> bool:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        node = node.operand
    if isinstance(node, ast.Name):
        return node.id in ("inf", "nan")
    return isinstance(node, ast.Constant) and type(node.value) in (int, float)
