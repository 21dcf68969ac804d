"""Block splitting for a graph with thousands of parameters, whose loads and stores would fill one basic block.

    before:  b: <300 loads and stores>
    after:   b: <200 of them>;  callbr to c;  c: <the rest>

LLVM selects and schedules a block in time that grows with the square of its length. It merges blocks that a plain
branch joins, and so the parts end in an empty `callbr`, which costs no instruction.
"""

from __future__ import annotations

import re

from plaingrad.backends.cpu.llvm.builder import Module

MANY_PARAMETERS = 512
_LONGEST_BLOCK = 200


class ShortBlocks(Module):
    def __str__(self) -> str:
        return re.sub(r"^define .*?^}", lambda found: _split(found[0]), super().__str__(), flags=re.M | re.S)


def _split(function: str) -> str:
    lines: list[str] = []
    block, length = "", 0
    ends: dict[str, str] = {}  # For a block that is split, its last part, which phis must name in its place.
    for line in function.split("\n"):
        if label := re.fullmatch(r"\s*([\w.]+):", line):
            block, length = label[1], 0
        elif (length := length + (" = alloca " not in line)) > _LONGEST_BLOCK and re.match(
            r"\s*(store|\S+ = load) ", line
        ):
            ends[block], length = f"piece{len(lines)}", 0
            lines += [f'  callbr void asm sideeffect "", ""() to label %{ends[block]} []', f"{ends[block]}:"]
        lines.append(line)
    return re.sub(r", %([\w.]+)\]", lambda edge: f", %{ends.get(edge[1], edge[1])}]", "\n".join(lines))
