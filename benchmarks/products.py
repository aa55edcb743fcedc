"""Count the multiplications that our step really makes in sums of products.

python benchmarks/products.py CASE

Toom-Cook makes fewer than the textbook's count, so they are counted as they happen: in `@`,
`np.matmul` and `np.einsum`. It prints the floating-point operations for one image.
"""

import ast
import builtins
import math
import sys
from importlib.machinery import SourceFileLoader

import numpy as np

counts: list[int] = []
plain_matmul, plain_einsum, plain_code = np.matmul, np.einsum, SourceFileLoader.get_code


def matmul(a, b, **options):
    result = plain_matmul(a, b, **options)
    counts.append(result.size * a.shape[-1])
    return result


def einsum(subscripts, *operands, **options):
    result = plain_einsum(subscripts, *operands, **options)
    inputs, output = subscripts.replace("...", "").split("->")
    sizes = {}
    for letters, operand in zip(inputs.split(","), operands, strict=True):
        sizes |= dict(zip(letters[::-1], operand.shape[::-1], strict=False))
    counts.append(result.size * math.prod(sizes[letter] for letter in sizes.keys() - set(output)))
    return result


class CountedOperator(ast.NodeTransformer):
    """`a @ b` cannot be patched, so it is rewritten as a call."""

    def visit_BinOp(self, node):
        self.generic_visit(node)
        if isinstance(node.op, ast.MatMult):
            return ast.Call(ast.Name("counted_matmul", ast.Load()), [node.left, node.right], [])
        return node


def counted_code(loader, name):
    if not name.startswith("capsules_np"):
        return plain_code(loader, name)
    tree = CountedOperator().visit(ast.parse(loader.get_source(name)))
    return compile(ast.fix_missing_locations(tree), loader.path, "exec")


def main() -> None:
    builtins.counted_matmul, np.matmul, np.einsum = matmul, matmul, einsum
    SourceFileLoader.get_code = counted_code
    from sides import Ours, Problem

    ours = Ours(Problem.of(sys.argv[1]), map)
    counts.clear()
    images = ours.step()
    print(2 * sum(counts) // images)


if __name__ == "__main__":
    main()
