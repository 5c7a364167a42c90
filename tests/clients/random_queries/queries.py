"""Random queries, each of which has only one right answer."""

import re
from dataclasses import dataclass, replace
from itertools import count

from . import templates
from .tables import COLUMNS, PREDICATES, TABLES, VALUES, literal

KINDS = [*VALUES, "int", "int", "bigint", "text"]
JOINS = ["JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]
SET_OPERATIONS = ["UNION", "UNION ALL", "INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL"]
NARROWER = {"bigint": "int", "numeric": "bigint", "float8": "int", "timestamp": "date"}
LARGEST = max(table.size for table in TABLES)


@dataclass(frozen=True)
class Value:
    sql: str
    kind: str

    @property
    def is_column(self):
        return re.fullmatch(r"\w+\.\w+", self.sql) is not None


@dataclass(frozen=True)
class Scope:
    """What an expression may use."""

    # How many more levels of subqueries there may be.
    depth: int
    # About how many rows a subquery may read, given how often it runs.
    budget: int
    values: tuple[Value, ...] = ()
    outer: tuple[Value, ...] = ()
    # The name, the types and the size of each WITH query.
    common: tuple[tuple[str, list[str], int], ...] = ()

    def inner(self):
        """The scope in which a correlated subquery begins."""
        columns = tuple(value for value in self.values if value.is_column)
        return Scope(self.depth - 1, self.budget, (), columns + self.outer, self.common)

    def flat(self):
        """Without subqueries and outer columns."""
        return Scope(0, 0, self.values)


@dataclass(frozen=True)
class Source:
    """A FROM clause or a part of one."""

    sql: str
    values: tuple[Value, ...]
    size: int
    # Expressions that together tell all rows apart, if any are known.
    key: tuple[str, ...] = ()


@dataclass(frozen=True)
class Query:
    sql: str
    size: int
    ordered: bool = False


def product(sql, left, right):
    key = left.key + right.key if left.key and right.key else ()
    return Source(sql, left.values + right.values, max(left.size, 1) * max(right.size, 1), key)


class Generator:
    def __init__(self, random):
        self.random = random
        self.pick = random.choice

    def statement(self):
        self.numbers = count()
        # With few types, the columns of a subquery are of use to the query around it.
        self.palette = self.random.sample(KINDS, self.pick([1, 2, 3, len(KINDS)]))
        # Bare columns let the optimizer reason about keys and orders.
        self.plainness = self.pick([0.4, 0.6, 0.9])
        if self.chance(0.2):
            return self.scan()
        scope = Scope(self.pick([0, 1, 1, 2, 2, 2]), self.pick([100, 300, 2000, 30_000]))
        return self.query(scope, self.kinds())

    def chance(self, probability):
        return self.random.random() < probability

    def some(self, make, most):
        return [make() for _ in range(self.random.randint(1, most))]

    def name(self, prefix):
        return f"{prefix}{next(self.numbers)}"

    def word(self, key):
        return self.pick(templates.WORDS[key])

    def kinds(self):
        return self.some(lambda: self.pick(self.palette), 4)

    def comparable(self, kind):
        for family in templates.NUMBERS, templates.TIMES:
            if kind in family and self.chance(0.3):
                return self.pick(family)
        return kind

    # Expressions

    def constant(self, kind):
        return f"NULL::{kind}" if self.chance(0.06) else literal(self.pick(VALUES[kind]))

    def column(self, scope, kind):
        values = scope.outer if scope.outer and self.chance(0.15) else scope.values
        fitting = [value.sql for value in values if value.kind == kind]
        return self.pick(fitting) if fitting else self.constant(kind)

    def favourite(self, values):
        return self.pick([value for value in values if value.kind in self.palette] or values)

    def any_value(self, scope):
        """Mostly a column."""
        if scope.values and (self.chance(0.6) or self.chance(self.plainness)):
            return self.favourite(scope.values)
        kind = self.pick(self.palette)
        # A bare number would be a position in GROUP BY and ORDER BY.
        return Value(f"CAST({self.expression(scope, kind, 1)} AS {kind})", kind)

    def expression(self, scope, kind, height=2):
        if height <= 0 or self.chance(0.1 if kind == "bool" else self.plainness):
            return self.constant(kind) if self.chance(0.08) else self.column(scope, kind)
        if scope.depth > 0 and self.chance(0.2):
            return self.subquery_test(scope) if kind == "bool" else self.scalar(scope, kind)
        if kind in templates.REPEATING and self.chance(0.1):
            return self.fill(self.pick(templates.REPEATING[kind]), scope, kind, height - 1, True)
        forms = templates.OF_ANY_TYPE if self.chance(0.2) else templates.EXPRESSIONS[kind]
        return self.fill(self.pick(forms), scope, kind, height - 1)

    def fill(self, template, scope, kind, height, repeat=False):
        x = self.favourite(scope.values).kind if scope.values else self.pick(KINDS)
        kinds = {"same": kind, "x": x, "y": self.comparable(x)}
        made = {}

        def part(name, form):
            if name in templates.WORDS:
                return self.word(name)
            kind = kinds.get(name, name)
            if form == "literal":
                return self.constant(kind)
            return self.expression(scope, kind, 0 if form == "column" else height)

        def substitute(found):
            if not repeat or found[0] not in made:
                made[found[0]] = part(*found.groups())
            return made[found[0]]

        return re.sub(r"\{(\w+):?(\w*)\}", substitute, template)

    def condition(self, scope):
        if scope.depth > 0 and self.chance(0.3):
            return self.subquery_test(scope)
        tables = [value.sql[:-2] for value in scope.values if re.fullmatch(r"t\d+\.id", value.sql)]
        if tables and self.chance(0.15):
            return self.pick(PREDICATES).format(self.pick(tables))
        return self.expression(scope, "bool", self.pick([1, 1, 2, 3]))

    def link(self, left, right, operator=None):
        """A comparison between two sets of values."""
        kinds = {value.kind for value in right}
        one = self.favourite([value for value in left if value.kind in kinds] or left)
        kind = self.comparable(one.kind)
        kind = kind if kind in kinds else one.kind
        other = self.expression(Scope(0, 0, right), kind, 1)
        if operator or self.chance(0.7):
            other = self.column(Scope(0, 0, right), kind)
        operator = operator or self.pick(["=", "=", "=", "IS NOT DISTINCT FROM", self.word("op")])
        return f"({one.sql} {operator} {other})"

    def scalar(self, scope, kind):
        inner = self.subquery_scope(scope)
        if self.chance(0.7):
            return f"({self.select(inner, [kind], single=True).sql})"
        return f"({self.select(inner, [kind], last=False).sql} ORDER BY 1 DESC NULLS LAST LIMIT 1)"

    def subquery_test(self, scope):
        values = [self.any_value(scope.flat()) for _ in range(self.pick([1, 1, 1, 1, 2]))]
        kinds = [self.comparable(value.kind) for value in values]
        query = self.query(self.subquery_scope(scope), kinds).sql
        left = ", ".join(value.sql for value in values)
        tests = [f"{self.word('not')}EXISTS", f"({left}) {self.word('not')}IN"]
        # Kiri does not parse ANY of a set operation whose first arm is in parentheses.
        if len(values) == 1 and not query.startswith("("):
            tests.append(f"{left} {self.word('op')} {self.pick(['ANY', 'ALL'])}")
        return f"({self.pick(tests)} ({query}))"

    def subquery_scope(self, scope):
        return scope.inner() if self.chance(0.7) else replace(scope.inner(), outer=())

    # Aggregates and windows

    def aggregate(self, scope, kind, over=""):
        forms = [*templates.AGGREGATES.get(kind, [])]
        if kind != "bool":
            forms.append(templates.AGGREGATE_OF_ANY_TYPE)
        if not over and self.chance(0.3):
            forms = templates.GROUP_AGGREGATES.get(kind, templates.GROUP_AGGREGATES_OF_ANY_TYPE)
        call = self.fill(self.pick(forms), scope, kind, 1, repeat=True)
        columns = replace(scope, values=tuple(value for value in scope.values if value.is_column))
        only = f" FILTER (WHERE {self.expression(columns, 'bool', 1)})" if self.chance(0.2) else ""
        return call.replace("@", only + over)

    def sort_keys(self, scope):
        return self.some(lambda: self.any_value(scope).sql + self.word("direction"), 2)

    def frame(self, unit, offsets=("0", "1", "2", "5")):
        def bound(side):
            return f"{self.pick(offsets)} {side}"

        bounds = ["UNBOUNDED PRECEDING", bound("PRECEDING"), bound("PRECEDING"), "CURRENT ROW"]
        bounds += [bound("FOLLOWING"), bound("FOLLOWING"), "UNBOUNDED FOLLOWING"]
        start = self.random.randrange(len(bounds) - 1)
        return f"{unit} BETWEEN {bounds[start]} AND {self.pick(bounds[max(start, 1) :])}"

    def window(self, scope, kind, key):
        partition = ""
        if self.chance(0.6):
            partition = f"PARTITION BY {', '.join(self.some(lambda: self.any_value(scope).sql, 2))}"

        def over(keys, frame=""):
            return f" OVER ({partition} ORDER BY {', '.join(keys)} {frame})"

        keys = self.sort_keys(scope)
        if key and self.chance(0.5):
            clause = over([*keys, *key], self.frame("ROWS") if self.chance(0.7) else "")
            if self.chance(0.5):
                return self.aggregate(scope, kind, clause)
            forms = templates.POSITIONS.get(kind, []) * 3 + templates.POSITIONS_OF_ANY_TYPE
            return self.fill(self.pick(forms), scope, kind, 1) + clause
        if kind in templates.RANKS and self.chance(0.4):
            return self.pick(templates.RANKS[kind]) + over(keys)
        clauses = [f" OVER ({partition})", over(keys), over(keys, self.frame("GROUPS"))]
        value = self.any_value(scope)
        by_value = [value.sql + self.word("direction")]
        if value.kind in templates.NUMBERS:
            clauses.append(over(by_value, self.frame("RANGE")))
        elif value.kind in templates.TIMES:
            clauses.append(over(by_value, self.frame("RANGE", templates.WORDS["interval"])))
        return self.aggregate(scope, kind, self.pick(clauses))

    # FROM

    def table(self, scope):
        fitting = [table for table in TABLES if table.size <= max(scope.budget, 8)]
        [table] = self.random.choices(fitting, [min(table.size + 1, 20) for table in fitting])
        alias = self.name("t")
        values = tuple(Value(f"{alias}.{column.name}", column.kind) for column in COLUMNS)
        sql = f"{table.name}_{self.pick(table.forms)} {alias}"
        return Source(sql, values, table.size, (f"{alias}.id",))

    def aliased(self, sql, kinds, size):
        alias = self.name("q")
        values = tuple(Value(f"{alias}.c{n}", kind) for n, kind in enumerate(kinds))
        return Source(f"{sql} {alias}", values, size)

    def derived(self, scope):
        kinds = self.kinds()
        query = self.query(scope, kinds)
        return self.aliased(f"({query.sql})", kinds, query.size)

    def relation(self, scope):
        common = [entry for entry in scope.common if entry[2] <= max(scope.budget, 8)]
        if common and self.chance(0.6):
            return self.aliased(*self.pick(common))
        if scope.depth > 0 and self.chance(0.4):
            return self.derived(replace(scope, depth=scope.depth - 1))
        return self.listed() if self.chance(0.06) else self.table(scope)

    def listed(self):
        """Rows that come from no table."""
        kinds = self.kinds()
        rows = self.some(lambda: f"({', '.join(map(self.constant, kinds))})", 4)
        items = self.some(lambda: self.constant(kinds[0]), 4)
        series = f"generate_series({self.word('small')}, 5)"
        rounds = f"SELECT 0 {self.pick(SET_OPERATIONS[:2])} SELECT n + 1 FROM r WHERE n < 4"
        sql, kinds = self.pick(
            [
                (f"(VALUES {', '.join(rows)})", kinds),
                (f"unnest(ARRAY[{', '.join(items)}]) WITH ORDINALITY", [kinds[0], "bigint"]),
                (series, ["int"]),
                (f"(WITH RECURSIVE r(n) AS ({rounds}) SELECT n FROM r)", ["int"]),
            ]
        )
        source = self.aliased(sql, kinds, 5)
        return replace(source, sql=f"{source.sql}({', '.join(f'c{n}' for n in range(len(kinds)))})")

    def join(self, scope, left):
        rest = replace(scope, budget=scope.budget // max(left.size, 1))
        how = self.pick(JOINS[:-1] if scope.outer else JOINS)
        conditions = []
        if scope.depth > 0 and self.chance(0.15):
            right = self.derived(replace(rest, values=left.values).inner())
            how = self.pick(["JOIN LATERAL", "LEFT JOIN LATERAL"])
            size = left.size * right.size
            conditions.append("true")
        elif left.key and self.chance(0.35):
            # Each row meets about one other, so both sides may be large.
            right = self.table(scope)
            one, other = (self.pick(side.key).removesuffix("id") for side in (left, right))
            conditions.append(f"{one}{self.pick(['id', 'k'])} = {other}{self.pick(['id', 'k'])}")
            size = max(left.size, right.size)
        else:
            right = self.source(rest, 1) if self.chance(0.15) else self.relation(rest)
            size = max(left.size, 1) * max(right.size, 1)
            # PostgreSQL runs a full join only on an equality.
            operator = "=" if how == "FULL JOIN" else None
            conditions.append(self.link(left.values, right.values, operator))
        values = left.values + right.values
        if self.chance(0.12):
            conditions.append(self.link(left.values, right.values))
        if self.chance(0.25):
            both = replace(scope, values=values, budget=scope.budget // max(size, 1))
            conditions.append(self.condition(both if how in JOINS[:4] else both.flat()))
        sql = f"({left.sql} {how} {right.sql} ON {' AND '.join(conditions)})"
        return replace(product(sql, left, right), size=size)

    def source(self, scope, joins):
        source = self.relation(scope)
        for _ in range(joins):
            source = self.join(scope, source)
        return source

    # Queries

    def grouping(self, scope, kinds, whole, correlated):
        """Returns a GROUP BY clause, the values that it leaves, and the key of its rows."""
        keys = [] if whole else list(dict.fromkeys(self.some(lambda: self.any_value(scope), 3)))
        values = keys + [Value(self.aggregate(scope, kind), kind) for kind in kinds]
        if whole:
            return "", tuple(values), ()
        key = tuple(value.sql for value in keys)
        listed = ", ".join(key)
        if correlated or self.chance(0.7):
            return f" GROUP BY {listed}", tuple(values), key
        sets = [f"ROLLUP ({listed})", f"CUBE ({listed})", f"{key[0]}, ROLLUP ({listed})"]
        sets.append(f"GROUPING SETS (({listed}), ({key[-1]}), ())")
        # Kiri refuses a constant as an argument.
        if all(value.is_column for value in keys):
            values.append(Value(f"grouping({listed})", "int"))
        return f" GROUP BY {self.pick(sets)}", tuple(values), ()

    def select(self, scope, kinds, single=False, last=True):
        """With `single` it has at most one row. Only with `last` may it end in ORDER BY."""
        source = self.source(scope, self.pick([0, 0, 0, 1, 1, 2, 3][: 5 if scope.outer else 7]))
        scope = replace(scope, values=source.values, budget=scope.budget // max(source.size, 1))
        conditions = [self.condition(scope) for _ in range(self.pick([0, 0, 0, 1, 1, 2]))]
        if scope.budget >= 8 and self.chance(0.1):
            other = self.relation(replace(scope, values=()))
            conditions.append(self.link(source.values, other.values))
            source = product(f"{source.sql}, {other.sql}", source, other)
            scope = replace(scope, values=source.values, budget=scope.budget // (other.size + 1))
        if scope.outer and self.chance(0.8):
            conditions.append(self.link(scope.outer, scope.values))
        body = f"FROM {source.sql}" + (f" WHERE {' AND '.join(conditions)}" if conditions else "")

        key = source.key
        whole = single or self.chance(0.07)
        if whole or self.chance(0.25):
            measured = kinds + self.kinds()[:1]
            clause, values, key = self.grouping(scope.flat(), measured, whole, bool(scope.outer))
            scope = replace(scope, values=values)
            body += clause + (f" HAVING {self.condition(scope)}" if self.chance(0.25) else "")

        def output(kind):
            if windows and self.chance(0.6):
                return self.window(scope.flat(), kind, key)
            return self.expression(scope, kind, self.pick([0, 0, 1, 2]))

        # A frame costs PostgreSQL the square of its rows.
        windows = source.size < LARGEST / 4 and not single and self.chance(0.25)
        outputs = [output(kind) for kind in kinds]
        if whole and not any(value.sql in sql for value in scope.values for sql in outputs):
            outputs[-1] = self.column(replace(scope, outer=()), kinds[-1])
        listed = ", ".join(f"{sql} AS c{n}" for n, sql in enumerate(outputs))
        if last and not single and self.chance(0.25):
            keys = self.sort_keys(scope.flat())
            prefix = ""
            if self.chance(0.4):
                first = self.any_value(scope.flat()).sql
                prefix = f"DISTINCT ON ({first}) "
                keys.insert(0, first + self.word("direction"))
            keys += key or [str(n + 1) for n in range(len(kinds))]
            sql = f"SELECT {prefix}{listed} {body} ORDER BY {', '.join(keys)}{self.limit()}"
            return Query(sql, source.size, ordered=True)
        distinct = "DISTINCT " if self.chance(0.12) else ""
        return Query(f"SELECT {distinct}{listed} {body}", 1 if whole else source.size)

    def scan(self):
        """Many expressions on one table, behind a filter that its scan takes."""
        self.plainness = 0.3
        source = self.table(Scope(0, LARGEST - 1))
        scope = Scope(0, 0, source.values)
        outputs = self.some(lambda: self.expression(scope, self.pick([*KINDS, "bool"]), 3), 8)
        listed = ", ".join([*source.key, *outputs])
        sql = f"SELECT {listed} FROM {source.sql} WHERE {self.condition(scope)}"
        return Query(sql, source.size)

    def limit(self):
        limit = self.pick(["", "", " LIMIT 0", *[" LIMIT 1", " LIMIT 3", " LIMIT 20"] * 4])
        return limit + self.pick(["", "", "", " OFFSET 1", " OFFSET 4"])

    def query(self, scope, kinds):
        """A query whose columns are c0, c1 and so on, of the given types."""
        below = replace(scope, depth=scope.depth - 1)
        if scope.depth > 0 and self.chance(0.12):
            name, columns = self.name("w"), self.kinds()
            common = self.query(replace(below, budget=min(scope.budget, 300)), columns)
            entry = (name, columns, common.size)
            query = self.select(replace(scope, common=(*scope.common, entry)), kinds)
            return replace(query, sql=f"WITH {name} AS ({common.sql}) {query.sql}")
        if scope.depth > 0 and self.chance(0.18):
            narrower = [NARROWER.get(kind, kind) if self.chance(0.3) else kind for kind in kinds]
            arms = [self.query(below, kinds), self.query(below, narrower)]
            left, right = self.random.sample(arms, 2)
            sql = f"({left.sql}) {self.pick(SET_OPERATIONS)} ({right.sql})"
            query = Query(sql, left.size + right.size)
        elif self.chance(0.85):
            return self.select(scope, kinds)
        else:
            query = self.select(scope, kinds, last=False)
        if self.chance(0.4):
            return query
        positions = self.random.sample(range(1, len(kinds) + 1), len(kinds))
        keys = ", ".join(f"{position}{self.word('direction')}" for position in positions)
        return Query(f"{query.sql} ORDER BY {keys}{self.limit()}", query.size, ordered=True)
