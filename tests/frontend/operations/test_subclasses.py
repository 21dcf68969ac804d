"""Instances of subclasses of built-in types compile, inside a call and from outside it."""

import collections
import dataclasses

import pytest
from scipy import stats
from support.behaviour import X, Y, as_a_transform, assert_exact, assert_right_derivative, assert_same_behaviour
from support.one_liners import function_of

import plaingrad as pg


class Attributes(dict):
    __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__


class Bunch(dict):
    def __init__(self, **entries):
        super().__init__(entries)
        self.__dict__["note"] = "none"

    def __getattr__(self, name):
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class Doubling(dict):
    def __setitem__(self, key, value):
        super().__setitem__(key, 2 * value)

    def __missing__(self, key):
        return -1.0


class Ordered(collections.OrderedDict):
    def __setitem__(self, key, value):
        super().__setitem__(key, value + 1)


class Tally(collections.defaultdict):
    def __init__(self, *args):
        super().__init__(float)


class Series(list):
    def mean(self):
        return sum(self) / len(self)


class Pair(tuple):
    def __new__(cls, a, b):
        self = super().__new__(cls, (a, b))
        self.gap = b - a
        return self


class Metres(float):
    def __rmul__(self, other):
        return Metres(other * float(self))

    @property
    def feet(self):
        return self / 0.3048


class Count(int):
    def __radd__(self, other):
        return "reflected"


class Name(str):
    def twice(self):
        return self + self


class Cached:
    def __init__(self):
        self.cache = self.kept = 1.0


class Positive:
    def __set__(self, instance, value):
        vars(instance)["size"] = abs(value)


@dataclasses.dataclass
class Checked:
    size: float = Positive()


BODIES = """
a = Attributes(u=x[0]); a.v = a.u * 2; a, a.v, len(a), "v" in a, list(a), dict(a), {**a}, isinstance(a, dict)
b = Bunch(u=x[0], v=x); b.u, b.get("w", 3), hasattr(b, "w"), dict(vars(b)), sorted(b.keys()), b == {"u": 1}, b
d = Doubling(u=1.0); d["v"] = x[0]; d.update(w=x[1]); del d["u"]; d, d["none"], d.get("none"), d.copy(), bool(d)
o = Ordered(u=x[0]); o.update({"v": x[1]}); o.move_to_end("u"); o, [value for _, value in o.items()]
t = Tally(); t["u"] += x[0]; t["u"] += x[1]; t, t.default_factory
s = Series(x); s.append(2.0); s += [3.0]; s, s.mean(), s[1:3], s + [1], [1] + s, 2 * s, list(reversed(s)), np.sum(s)
s = Series([x[0]]); t = copy.copy(s); t[0] = 1.0; u = copy.deepcopy(t); s, t, u, s == t, x[:1] * s
p = Pair(x[0], x[1]); a, b = p; p, p.gap, a * b, p[-1], p + (1,), p == (a, b), np.array(p), max(p), [*zip(p, p)]
m = Metres(x[0]); m.feet, m + 1, 2.0 * m, 2 * m, m * x[1], x[1] * m, -m, m > 1, round(m), math.floor(m), divmod(m, 2)
m = Metres(x[0]); math.sin(m), np.sin(m), np.ones(2, "f4") * m, m.real, np.array([m, m]), m == None, f"{m:.2f}"
n = Count(2); x[n], [1, 2, 3][n], list(range(n)), 1 + n, 1.5 + n, n + 1, n * 1.5, np.zeros(n), n.bit_length(), n
n = Name("ab"); n.twice(), n.upper(), len(n), n == "ab", n[0], "a" in n, n
c = collections.Counter("abca"); c["d"] += 2; c, c["e"], c.total() * x[0]
u = collections.UserDict(a=x[0]); u["b"] = x[1]; del u["a"]; dict(u), len(u), u.get("a"), {**u}
u = collections.UserList([x[0]]); u.append(x[1]); sum(u), (u + [1.0]).data, u[0], len(u)
c = collections.ChainMap({"a": x[0]}, {"a": 1.0, "b": x[1]}); c["a"], c["b"], "c" in c
Checked(-x[0]), hasattr([], "__call__"), hasattr(x, "__dict__")
c = Cached(); del c.cache; hasattr(c, "cache"), c
r = stats.linregress(np.arange(3.0), [1, 2, 4]); slope, *_ = r; slope * x, r.intercept_stderr, r._asdict(), r
found = [Pair(x[i], x[0]) for i in range(int(x[0] * 3))]; found, found[-1].gap
p = Pair(x[0], 1.0) if x[0] > 1 else Pair(2.0, x[1]); p[0] * p.gap
"""


@pytest.mark.parametrize("body", BODIES.strip().splitlines())
def test_an_instance_made_in_the_call_behaves_as_in_python(body):
    assert_exact(function_of(body, globals()), [(X,), (Y,)])


def change(entries, items, record, x):
    entries["u"] = entries["u"] + x
    items[0] = items.mean() * record.gap
    if x > 1:
        del record.gap
    return entries, items


@pytest.mark.parametrize("make", [Doubling, Ordered, lambda u: Bunch(u=u)])
def test_an_instance_from_outside_is_written_back(make):
    compiled = pg.jit(change, fallback="error", backend="vm")
    for x in (0.5, 1.5):
        mine, theirs = ((make(u=x), Series([x, 2.0]), Pair(x, 4.0)) for _ in range(2))
        assert compiled(*mine, x)[0] is mine[0]
        change(*theirs, x)
        assert (mine, vars(mine[2])) == (theirs, vars(theirs[2]))


def test_one_instance_may_be_passed_twice():
    def f(a, b):
        a.u += 1.0
        return b.u

    compiled = pg.jit(f, fallback="error", backend="vm")
    assert compiled(Attributes(u=1.0), Attributes(u=1.0)) == 1.0
    assert compiled(both := Attributes(u=1.0), both) == 2.0


def test_python_holds_an_instance_that_it_is_given():
    def f(x, outer):
        inner = Series([x[0]])
        eval("lambda a, b: a.append(1.0) or b.extend(a)", {})(inner, outer)
        return inner.mean() + outer.mean(), inner

    assert_same_behaviour(f, (X, Series([1.0])), fallback="allow")


def test_a_site_sees_the_writes_to_a_payload():
    entries, read = Doubling(u=1.0), eval("lambda: float(str(entries['u']))", scope := {})
    scope["entries"] = entries

    def f(x):
        entries["u"] = x
        return read()

    assert as_a_transform(f)(3.0) == entries["u"] == 6.0


def test_a_dict_may_be_its_own_attributes():
    class Mirror(dict):
        def __init__(self):
            self.__dict__ = self

    def f(mirror):
        mirror.u = 2.0
        return mirror["u"]

    assert pg.jit(f, fallback="allow")(Mirror()) == 2.0


def test_a_gradient_has_the_class_of_its_argument():
    found = pg.grad(lambda b: Metres(b.u * b.v[0]))(Bunch(u=2.0, v=Series([3.0])))
    assert (type(found), type(found.v), found) == (Bunch, Series, {"u": 3.0, "v": [2.0]})


def test_a_result_of_scipy_has_a_derivative():
    assert_right_derivative(lambda x: stats.linregress(x, Y).slope, X)


class Unit:
    made = 0

    def __init__(self, name):
        self.name = name
        Unit.made += 1

    def __hash__(self):
        return hash((self.name,))

    def __eq__(self, other):
        return isinstance(other, Unit) and self.name == other.name


def test_objects_from_outside_are_keys():
    def f(x, *keys):
        totals = {"other": 0.0}
        for key in keys:
            totals[key] = totals.get(key, 0.0) + x
        return list(totals.values())

    compiled, one = pg.jit(f, fallback="error", backend="vm"), Cached()
    for keys in (
        (Unit("m"), Unit("s"), one, Cached()),
        (Unit("m"), Unit("m"), one, Cached()),
        (Unit("m"),) * 2 + (one,) * 2,
    ):
        assert compiled(1.0, *keys) == f(1.0, *keys)


def test_a_class_counts_its_instances():
    def f(x):
        for _ in range(int(x)):
            Unit("m")
        return x * Unit.made

    compiled, Unit.made = pg.jit(pg.grad(f), fallback="error", backend="vm"), 0
    assert [compiled(2.5), compiled(3.5), compiled(1.5), Unit.made] == [2, 5, 6, 6]
