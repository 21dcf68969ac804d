"""Programs that put each construct of Python around a statement that needs Python. Each takes a small int."""

import asyncio
import contextlib
import dataclasses
import functools
import gc
import json
import sys
import weakref

import numpy as np
import pandas as pd

import plaingrad as pg

PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


def function(x):
    return x + 1


def outer(x):
    return x + 2


class Base:
    def step(self, n):
        print("base")
        return n + 1


class Model(Base):
    RATE = 0.5

    def __init__(self):
        self.__total = 0.0

    def step(self, n):
        __local = 0.0
        for i in range(n):
            __local += i * Model.RATE
            self.__total += super().step(i)
        print(__local)
        return __local, self.__total, self.total

    @property
    def total(self):
        print("read")
        return self.__total

    @classmethod
    def made(cls, n, *rest, scale=2.0, **more):
        s = 0.0
        for x in rest:
            s += x * scale
            print(cls.__name__, more)
        return s + n

    @staticmethod
    def __hidden(n):
        for i in range(n):
            print(i)
        return Model.RATE * n

    def __call__(self, n):
        for _ in range(n):
            self.__total += Model.__hidden(2)
        return self.__total


@program
def methods(n):
    model = Model()
    return model.step(n), model.made(n, 1.0, 2.0, scale=3.0, k=1), model(n)


@program
def globals_named_as_the_scaffolding(n):
    s = 0
    for i in range(n):
        s += function(i) + outer(i)
        print(s)
    return s


@program
def variables_named_as_the_scaffolding(n):
    _at_, _cells_, _result_, BODY, TEST = 7, 8, 9, 1, 2
    for i in range(n):
        _at_ += i + BODY
        if i == TEST:
            print(_at_, _cells_, _result_)
    return _at_, _cells_, _result_


@program
def closures_before_inside_and_after(n):
    count, made = 0, []

    def bump():
        nonlocal count
        count += 1

    for i in range(n):
        bump()
        made.append(lambda: count + i)
        if i == 2:
            print([f() for f in made])
    count += 10
    print(count)

    def late():
        return count

    count += 1
    return late(), [f() for f in made]


@program
def closure_stored_then_rebound(n):
    hooks = []
    print("start")
    rate = 1.0
    for i in range(n):
        rate += i
    hooks.append(lambda: rate)
    print(hooks[0]())
    rate = -1.0
    print(hooks[0]())
    for i in range(n):
        rate += i
    return hooks[0]()


@program
def closure_made_then_rebound(n):
    print("start")
    k = 0
    for i in range(n):
        k += i

    def get():
        return k

    def put(value):
        nonlocal k
        k = value

    print(get())
    k = 100
    print(get())
    list(map(put, {5}))
    print(k)
    return k, get()


@program
def closure_in_an_object(n):
    print("start")
    k = n * 2
    table = {"f": functools.partial(lambda a: a + k, 1)}
    print(table["f"]())
    k = -5
    print(table["f"]())
    return k


@program
def lazy_generator_expression(n):
    k = 1
    items = (k * i for i in range(n))
    print(next(items))
    for i in range(n):
        k += i
    return list(items)


@program
def deleted_variables(n):
    x = 1.0
    print(x)
    for i in range(n):
        t = x + i
        x = t
        del t
    del x
    print("gone")
    return x  # noqa: F821


@program
def deleting_frees(n):
    big = np.ones(n)
    alive = weakref.ref(big)
    s = 0.0
    for i in range(n):
        s += big[i]
    del big
    print(s)
    gc.collect()
    return alive() is None


@program
def rebinding_frees(n):
    big = np.ones(n)
    alive = weakref.ref(big)
    s = 0.0
    for i in range(n):
        s += big[i]
    big = None
    print(s)
    gc.collect()
    return alive() is None


@program
def a_finished_loop_frees_its_items(n):
    held = [np.ones(n)]
    alive, s = weakref.ref(held[0]), 0.0
    for x in held.pop():
        s += x
        if s == 2:
            print(s)
    gc.collect()
    return alive() is None


@program
def walrus(n):
    k = n
    while (half := k // 2) > 0:
        k -= 1
        if (odd := k % 2) and half:
            print(odd, half)
    return half, k, [last := i for i in range(n)], last


@program
def matching(n):
    s = 0
    for i in range(n):
        match i % 3, i:
            case 0, j:
                s += j
            case 1, j if j > 1:
                print(j, s)
                continue
            case _:
                s -= 1
        s *= 2
    return s, j


@program
def handlers(n):
    s = 0.0
    for i in range(n):
        try:
            s += 1 / (i - 2)
            print(s)
        except ZeroDivisionError as error:
            s += 100
            print(repr(error), sys.exc_info()[0])
        else:
            s += 1
        finally:
            s *= 2
    return s


@program
def raising_in_a_handler(n):
    try:
        json.loads("{")
    except ValueError:
        s = 0.0
        for i in range(n):
            s += 1 / (i - 2)
        return s


@program
def raising_again(n):
    try:
        print(int("x"))
    except ValueError:
        s = 0
        for i in range(n):
            s += i
            if s > 2:
                raise


@program
def raising_from(n):
    print("start")
    for i in range(n):
        try:
            1 / (i - 2)
        except ZeroDivisionError as error:
            raise KeyError(i) from error


@program
def raising_with_an_implicit_context(n):
    print("start")
    for i in range(n):
        try:
            1 / (i - 2)
        except ZeroDivisionError:
            raise KeyError(i)  # noqa: B904


@program
def exception_groups(n):
    s = 0
    try:
        for i in range(n):
            s += i
        raise ExceptionGroup("both", [ValueError(s), KeyError(n)])
    except* ValueError:
        for i in range(n):
            s += i
    except* KeyError:
        print(s)
    return s


@program
def returning_through_finally(n):
    s = 0
    try:
        print("start")
        for i in range(n):
            s += i
            if s > 2:
                return s
    finally:
        while s < 20:
            s += 3
        print(s, i)


@program
def finally_overrides_a_return(n):
    s = 0
    for _ in range(2):
        try:
            print("start")
            for i in range(n):
                s += i
            return s
        finally:
            continue  # noqa: B012
    return -s


@contextlib.contextmanager
def announced(name):
    print("in", name)
    try:
        yield name
    except ZeroDivisionError:
        print("suppressed")
    print("out", name)


@program
def with_blocks(n):
    s = 0.0
    with announced("a") as a, np.errstate(all="ignore"):
        for i in range(n):
            s += 1 / (i - 3)
    return s, i, a


@program
def loops_with_else(n):
    s = 0
    for limit in (2, 100):
        for i in range(n):
            if i == 1:
                print(i)
            if i > limit:
                break
            s += i
        else:
            print("none")
            s += 1000
        k = 0
        while k < n:
            k += 1
            if k == 2:
                print(k)
                continue
            if k > limit:
                break
        else:
            s += 5000
            continue
        s += 1
    return s, i, k


@program
def growing_while_iterated(n):
    queue = [n]
    print(queue)
    for x in queue:
        if x > 0:
            queue.append(x - 1)
        if x == 2:
            print(queue)
    return queue


@program
def shrinking_while_iterated(n):
    items, s = list(range(2 * n)), 0
    print(items)
    for k, x in enumerate(items):
        s += x * k
        if x % 3 == 0:
            items.pop()
        if x == 2:
            print(items.pop(0))
    return items, s


@program
def written_while_iterated(n):
    a = np.arange(float(n))
    print(a)
    for k, (x, y) in enumerate(zip(a, a[1:]), 1):
        a[k] += x + y
        if k == 2:
            print(a)
    return a, x, y


@program
def shared_iterator(n):
    it, s = iter(list(range(3 * n))), 0
    print("start")
    for x in it:
        s += x
        if x == 2:
            print(next(it))
        if x > n:
            break
    for x, y in zip(it, it):
        s += x * y
        break
    return s, list(it)


@program
def shared_iterator_after_an_error(n):
    it, s = iter(set(range(n)) and list(range(n))), 0.0
    print(type(it))
    try:
        for x in it:
            s += 1 / (x - 2)
    except ZeroDivisionError:
        print(list(it))
    return s


@program
def zip_consumes_one_more(n):
    first, s = iter(range(2 * n)), 0
    print(type(first))
    for x, y in zip(first, range(n)):
        s += x * y
    return s, list(first)


@program
def strict_zip(n):
    s = 0
    print("start")
    try:
        for x, y in zip(range(n), range(n + 1), strict=True):
            s += x * y
    except ValueError as error:
        print(error)
    return s


@program
def other_iterables(n):
    s = 0
    for items in (
        reversed(range(n)),
        range(n, -n, -2),
        {1: 2, 3: 4},
        (1, 2.5, True),
        np.eye(2),
        range(2**63, 2**63 + 2),
    ):
        for k, x in enumerate(items, -1):
            s = s + x * k
            if k == 0:
                print(x)
    return s


@program
def assigning_to_the_target(n):
    s = 0
    for i in range(n):
        i *= 2
        if i == 4:
            print(i)
        s += i
    return s, i


@program
def changing_types(n):
    x = 0
    for i in range(n):
        x = None if i == 1 else "a" if i == 2 else i / 2
        if i % 2:
            print(x)
    return x


@program
def unbound_on_some_paths(n):
    print("start")
    for i in range(n):
        if i > 100:
            y = i
        if i == 3:
            print("next")
    return y


@program
def aliases_across_exits(n):
    print("start")
    a = np.zeros(n)
    b, c, row = a, a[1:], [0.0]
    rows = [row, row]
    for i in range(n):
        a[i] += i
        if i == 2:
            print(b is a, c, rows[0] is rows[1])
            c[:] = 7
        rows[0][0] += b[i]
    return a, c, rows, b is a, np.shares_memory(a, c)


def counting(n):
    for i in range(n):
        print("yield", (yield i * 2))


@program
def generators(n):
    s = 0
    for x in counting(n):
        for i in range(n):
            s += x * i
    return s


@program
def coroutines(n):
    async def main(k):
        await asyncio.sleep(0)
        return k + s

    s = 0
    for i in range(n):
        s += i
    return asyncio.run(main(n))


@program
def definitions_inside(n):
    s = 0
    for i in range(n):
        s += i

    @dataclasses.dataclass
    class Point:
        x: float = s

        def twice(self):
            return 2 * self.x + s

    def documented(a: int = s) -> float:
        """Text."""

    print(Point(), Point.twice.__qualname__, documented.__qualname__, documented.__doc__, documented.__annotations__)
    s += 1
    return Point().twice(), documented.__defaults__


def logged(f):
    @functools.wraps(f)
    def wrapper(*args, **kwargs):
        print("calling", f.__name__)
        return f(*args, **kwargs)

    return wrapper


@logged
def summed(n, /, start=0, seen=[], *, step=1):  # noqa: B006
    for i in range(n):
        start += i * step
    seen.append(start)
    return seen.pop()


@functools.cache
def cached(n):
    return n if n < 2 else cached(n - 1) + cached(n - 2)


@program
def decorators(n):
    return summed(n), functools.partial(summed, step=2)(n, start=1), cached(n), (lambda k: print(k) or summed(k))(n)


@program
def wrong_arguments(n):
    print("start")
    return summed(n, 1, 2, 3)


def descend(n):
    if n == 0:
        print("bottom")
        return 0
    return descend(n - 1) + 1


@program
def deep_recursion(n):
    return descend(sys.getrecursionlimit() - 200)


@program
def endless_recursion(n):
    print("start")
    try:
        return descend(-1)
    except RecursionError:
        return "deep"


@program
def global_declared_in_a_loop(n):
    for i in range(n):
        global LAST
        LAST = i
        if i == 2:
            print(globals()["LAST"])
    return LAST


@program
def imports_inside(n):
    import math as m
    from os import path

    s = 0.0
    for i in range(n):
        s += m.sqrt(i)
    print(path.basename("a/b"))
    return s, m.floor(s)


@program
def names_in_a_query(n):
    table = pd.DataFrame({"a": range(10)})
    print("start")
    low = 0
    for i in range(n):
        low += i % 2
    high = low + 3  # noqa: F841
    text = "a > @low"
    print(table.query(text).shape)
    return table.query(f"a < @high + {n}").shape


@program
def seeing_the_frame(n):
    s = 0
    for i in range(n):
        s += i
    return sorted(locals()), eval("s")


@program
def ints_outgrow(n):
    p = 1
    for i in range(n * 10):
        p *= 7
        if i % 20 == 0:
            print(p)
    return p


@program
def transforms_inside(n):
    x, rate = np.ones(2), 0.1

    def loss(v):
        return rate * np.sum(v**2)

    for i in range(n):
        x = x - pg.grad(loss)(x)
        if i % 2:
            print(x.round(6))
            rate *= 2
    return x.round(6)


@program
def partly_done_statement(n):
    seen, a = [], np.zeros(n)

    def noted(i):
        seen.append(i)
        a[i] += 1
        if i == 2:
            print(seen, a)
        return i

    s = 0
    for i in range(n):
        s += noted(i) + noted(i)
    return s, seen, a


@program
def draws(n):
    rng, s = np.random.default_rng(0), 0.0
    for i in range(n):
        s += rng.normal() if i % 2 else rng.random()
        if i == 2:
            print(rng.integers(10))
    return s, rng.random()


@program
def long_chain_of_branches(n):
    s = 0
    for i in range(3 * n):
        if i == 0:
            print("a")
        elif i == 1:
            s += 1
            print("b")
            s += 2
        elif i == 2:
            if s > 1:
                print("c")
            else:
                print("d")
        elif i == 3:
            print("e")
        elif i == 4:
            print("f")
            continue
        elif i == 5:
            print("g")
        elif i == 6:
            print("h")
        elif i == 12:
            print("i")
            break
        s += i
    return s


@program
def exits_from_inner_loops(n):
    s, out = 0, []
    for i in range(n):
        for j in range(n, -i, -2):
            k = 0
            while k < j:
                k += 1
                s += i * j + k
                if s % 7 == 0:
                    print(i, j, k, s, out[-1:])
                    if k == 2:
                        break
                    continue
                out.append(s)
            else:
                s += 1
            if j == 1 and i == 3:
                print("leaving")
                break
        else:
            s += 100
    return s, i, j, k, out


@program
def inner_loop_with_its_own_range(n):
    def range(k):
        return [0, 5, 2][:k]

    s = 0
    print("start")
    for i in np.arange(n):
        for j in range(3):
            s += i * j
            if j == 5 and i % 2:
                print(s)
    return s


@program
def appending_to_an_aliased_list(n):
    out = [0.0]
    alias, holder = out, {"list": out}
    print(id(out) == id(alias))
    for i in range(n):
        out.append(len(alias) + holder["list"][-1])
        if i == 2:
            print(out)
    return out


@program
def appending_until_an_error(n):
    out = ["header"]
    print(sorted({1, 2}), id(out) > 0)
    try:
        for i in range(n):
            if i == 1:
                print(len(out))
            out.append(1 / (i - 3))
    except ZeroDivisionError:
        print(out)
    return out


@program
def appending_arrays(n):
    x, out = np.ones(2), []
    for i in range(n):
        x = x * 2
        out.append(x)
        if i % 3 == 1:
            print(i)
            x[0] = -1
    x[1] = -2
    return out, out[-1] is x


@program
def formatting_a_list_between_appends(n):
    out, texts = ["header", None], ""
    print(id(out) > 0)
    for i in range(n):
        before = f"{out}"
        out.append(i / 2)
        is_empty = not out
        if i == 2:
            texts += before + str(is_empty)
            print(texts)
    return out, before


def record(first, second, n):
    print(id(first) > 0)
    for i in range(n):
        first.append(i)
        second.append(-i)
        if i == 2:
            print(first)


@program
def lists_that_become_one(n):
    a, b = [], []
    for other in (b, a, b):
        record(a, other, n)
    return a, b


class Tally:
    total = 0.0


@program
def default_in_the_class(n):
    tally = Tally()
    for i in range(n):
        tally.total += i
        if i == 2:
            print(tally.total)
    return tally.total, Tally.total
