"""The forms of expressions, by the type of their result.

`{int}` stands for an expression of that type, `{int:literal}` for a constant, and `{int:column}`
for a column if there is one. `{same}` has the type of the result. `{x}` is of any one type, and
`{y}` of one that compares with it. `{op}` and the other keys of WORDS stand for one of their words.

No form depends on the order of rows, on the scale of a `numeric` or on the rounding of a sum of
doubles, and none can fail except by overflow.
"""

WORDS = {
    "op": ["=", "=", "<>", "<", "<=", ">", ">="],
    "not": ["", "NOT "],
    "sign": ["+", "-"],
    "small": ["0", "1", "2", "3", "13"],
    "divisor": ["2", "3", "(-2)", "7"],
    "distinct": ["", "DISTINCT "],
    "extreme": ["min", "max"],
    "direction": ["", " DESC", " NULLS FIRST", " DESC NULLS LAST"],
    "like": ["LIKE", "LIKE", "NOT LIKE", "ILIKE", "NOT ILIKE"],
    "pattern": [
        *("''", "'%'", "'%%'", "'_'", "'a'", "'a%'", "'A%'", "'%c'", "'%b%'", "'a_c'", "'_%_'"),
        *(r"'a\%'", r"'a\_%'", "'é%'", "'東_'", "'%京%'", "'abcdefghijkl%'", "'%a%l'", "NULL"),
    ],
    "match": ["~", "!~", "~*", "!~*"],
    "regexp": ["''", "'^a'", "'^ab$'", "'c$'", "'a|é'", "'^(a|b)$'", "'.*'", "'^.$'", "'a_'"],
    "field": ["year", "quarter", "month", "week", "day", "dow", "doy"],
    "unit": ["'year'", "'month'", "'week'", "'day'", "'hour'"],
    "interval": ["INTERVAL '1 day'", "INTERVAL '12 hours'", "INTERVAL '1 month'"],
}

NUMBERS = ["int", "bigint", "numeric", "float8"]
TIMES = ["date", "timestamp", "timestamptz"]

OF_ANY_TYPE = [
    "CASE WHEN {bool} THEN {same} ELSE {same} END",
    "CASE WHEN {bool} THEN {same} WHEN {bool} THEN {same} END",
    "CASE {x} WHEN {y:literal} THEN {same:literal} WHEN {y} THEN {same} ELSE {same:literal} END",
    "coalesce({same}, {same})",
    "nullif({same}, {same})",
    "greatest({same}, {same})",
    "least({same}, {same}, {same})",
]

EXPRESSIONS = {
    "int": [
        "({int} {sign} {int})",
        "({int} * {divisor})",
        "({int} / {divisor})",
        "({int} % nullif({int}, 0))",
        "({int} & {int})",
        "(- {int})",
        "abs({int})",
        "({bigint} % 5)::int",
        "({numeric} % 50)::int",
        "{bool}::int",
        "length({text})",
        "strpos({text}, {text})",
        "({date} - {date})",
        "extract({field} FROM {date})::int",
        "extract({field} FROM {timestamp})::int",
    ],
    "bigint": [
        "{int}::bigint",
        "({bigint}::bigint {sign} {int})",
        "({bigint} {sign} {bigint})",
        "({bigint} / nullif({int}, 0))",
        "({bigint} % {divisor})",
        "{numeric}::bigint",
    ],
    "numeric": [
        "{bigint}::numeric",
        "({numeric} {sign} {numeric})",
        "({numeric} {sign} {int})",
        "({numeric} * {int})",
        "({numeric} * 0.5)",
        "({numeric} % {divisor})",
        "round({numeric} % 1000 / {divisor}, 3)",
        "round({numeric}, 1)",
        "trunc({numeric})",
        "ceil({numeric})",
        "abs({numeric})",
        "{numeric}::numeric(30, 1)",
        "coalesce({numeric}, {int})",
    ],
    "float8": [
        "{int}::float8",
        "({float8} {sign} {float8})",
        "({float8} * {int})",
        "({float8} / 2)",
        "(- {float8})",
        "abs({float8})",
        "floor({float8})",
        "round({float8})",
        "coalesce({float8}, {int})",
    ],
    "text": [
        "({text} || {text})",
        "concat({text}, {int})",
        "concat_ws('-', {text}, {text})",
        "lower({text})",
        "upper({text})",
        "substr({text}, {int}, {small})",
        "left({text}, {int})",
        "right({text}, {int})",
        "btrim({text}, 'a ')",
        "replace({text}, {text}, 'b')",
        "reverse({text})",
        "lpad({text}, {small}, 'é')",
        "split_part({text}, 'b', {divisor})",
        "{text}::varchar(2)::text",
        "{bigint}::text",
        "{date}::text",
        "{bool}::text",
    ],
    "date": ["({date} {sign} {int} % 40)", "{timestamp}::date", "{timestamptz}::date"],
    "timestamp": [
        "{date}::timestamp",
        "{timestamptz}::timestamp",
        "{timestamp}::timestamp(0)",
        "({date} {sign} {interval})",
        "({timestamp} {sign} {interval})",
        "date_trunc({unit}, {timestamp})",
        "coalesce({timestamp}, {date})",
    ],
    "timestamptz": [
        "{date}::timestamptz",
        "{timestamp}::timestamptz",
        "({timestamptz} {sign} {interval})",
        "date_trunc({unit}, {timestamptz})",
    ],
    "bool": [
        *["({x:column} {op} {y:literal})"] * 4,
        *["({x} {op} {y})"] * 3,
        *["({bool} AND {bool})", "({bool} OR {bool})"] * 3,
        "(NOT {bool})",
        "({x} {op} {y:literal})",
        "({x} IS {not}NULL)",
        "({bool} IS {not}TRUE)",
        "({bool} IS {not}FALSE)",
        "({x} IS {not}DISTINCT FROM {y})",
        "({x} {not}BETWEEN {y} AND {y})",
        "({x:column} {not}BETWEEN {y:literal} AND {y:literal})",
        # Kiri does not parse a list that begins with a subquery.
        "({x} {not}IN ({y:column}, {y}))",
        "({x:column} {not}IN ({y:literal}, {y:literal}))",
        "({x} {not}IN ({y:literal}, {y:literal}, {y:literal}, {y:literal}, {y:literal}))",
        "({x} {op} ANY (ARRAY[{y}, {y:literal}]))",
        "({x} {op} ALL (ARRAY[{y:literal}, {y:literal}]))",
        "(({x}, {int}) {op} ({y}, {int}))",
        "({text} {like} {pattern})",
        "({text:column} {like} {pattern})",
        "({text} {like} {text})",
        "({text} {match} {regexp})",
        "starts_with({text}, {text})",
    ],
}

# In these a part that is spelled alike is the same throughout, so that the optimizer finds
# something to simplify or to share.
REPEATING = {
    "int": ["({int} - {int})", "CASE WHEN {int:column} <> 0 THEN 100 / {int:column} END"],
    "float8": ["({float8} - {float8})", "({float8} * 0)"],
    "bool": [
        "({x} {op} {x})",
        "({bool} OR NOT {bool})",
        "({bool} AND NOT {bool})",
        "({bool} OR ({bool} AND {x} {op} {y}))",
        "(({bool} AND {x} < {y}) OR ({bool} AND {x} IS NULL))",
        "({x:column} {op} {y:literal} AND {x:column} <> {x:literal})",
        "({x:column} = {y:literal} OR {x:column} = {x:literal} OR {x:column} {op} {y})",
        "({x:column} IN ({y:literal}, {x:literal}) AND {x:column} {not}IN ({y:literal}, {x}))",
        "({x:column} NOT IN ({y:literal}, {x:literal}) OR {x:column} {not}IN ({y:literal}, {x}))",
    ],
}

# `@` is where FILTER and OVER go.
AGGREGATES = {
    "int": ["bit_or({int})@", "bit_and({int})@", "bit_xor({int})@"],
    "bigint": ["count(*)@", "count(*)@", "count({x})@", "sum({int})@"],
    "numeric": ["sum({numeric})@", "sum({bigint})@::numeric", "round(avg({int})@, 4)"],
    "float8": ["sum({float8})@", "floor(avg({float8})@ * 4)"],
    "bool": ["bool_and({bool})@", "bool_or({bool})@"],
}
AGGREGATE_OF_ANY_TYPE = "{extreme}({same})@"

# These cannot be windows. They repeat their parts, as REPEATING does.
GROUP_AGGREGATES = {
    "bigint": ["count(DISTINCT {x})@", "count(DISTINCT {x:column})@", "sum(DISTINCT {int})@"],
    "numeric": ["sum(DISTINCT {numeric})@", "round(avg(DISTINCT {numeric} % 1000)@, 4)"],
    "float8": ["sum(DISTINCT {float8})@"],
    "text": ["left(string_agg({distinct}{text}, ',' ORDER BY {text}{direction})@, 40)"],
}
GROUP_AGGREGATES_OF_ANY_TYPE = [
    "(array_agg({distinct}{same} ORDER BY {same}{direction})@)[2]",
    "percentile_disc(0.5) WITHIN GROUP (ORDER BY {same})@",
]

# Windows that give peers one value, and those that need an order without ties.
RANKS = {"bigint": ["rank()", "dense_rank()"]}
POSITIONS = {"bigint": ["row_number()"], "int": ["ntile(3)"]}
POSITIONS_OF_ANY_TYPE = [
    "lag({same})",
    "lead({same}, {small})",
    "lag({same}, {divisor}, {same:literal})",
    "first_value({same})",
    "last_value({same})",
    "nth_value({same}, 2)",
]
