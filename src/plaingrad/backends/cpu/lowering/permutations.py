"""The inverse of a permutation, in one pass: `inverse[order[i]] = i`."""

from plaingrad.backends.cpu.region_frames import Held, RegionFrame, lowers
from plaingrad.backends.cpu.symbolic_sizes import count_of, product, value_of
from plaingrad.ir import Node
from plaingrad.primitives.indexing import InvertPermutation


@lowers(InvertPermutation)
def invert_permutation(frame: RegionFrame, node: Node) -> list[Held]:
    f, order, inverse = frame.f, frame.array(node.inputs[0]), frame.room_for(node.results[0])
    order = order if order.is_dense else frame.copy(order, node.results[0])
    rows, length = value_of(f, product(order.shape[:-1])), value_of(f, order.shape[-1])
    with f.range(0, rows) as row, f.range(0, length) as i:
        place = order.data.shifted(f, count_of(row * length + i)).load(f)
        inverse.data.shifted(f, count_of(row * length + place)).store(f, i)
    return [inverse]
