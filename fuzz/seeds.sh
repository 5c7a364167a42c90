# shellcheck shell=bash
# The files that the targets query, and the inputs that they start from. Sourced by ci/fuzz.
# Each seed_TARGET takes the root and the folder to fill.

sql() {
    "${kiri:?}" sql --root "$1" --data-dir "$1/.kiri" --format json "$2"
}

make_root() {
    cp -r samples "$1"
    sql "$1" "CREATE TABLE stored (n int NOT NULL, k varchar(3) DEFAULT 'a', d numeric(5,2)) PARTITION BY (k);
        ALTER TABLE stored ALTER SORTKEY PREDICATES (n > 2);
        INSERT INTO stored VALUES (1, 'a', 0.5), (3, 'a', NULL), (4, NULL, 2)" >/dev/null
}

# write_each FOLDER FORMAT...
write_each() {
    local format count=0
    for format in "${@:2}"; do
        # shellcheck disable=SC2059
        printf "$format" >"$1/$((count += 1))"
    done
}

seed_text() {
    write_each "$2" \
        '\0\7id,name,at\n1,"a ""b""\nc",2025-03-04 10:00:00.5+09:00\n-2,,2025-03-05T00:00Z\n' \
        '\0\3\xef\xbb\xbfsep=;\r\nReport\r\np;day;ok\r\n1.234,50;31.12.2025 9:05 PM;true\r\n;;\r\n0,5;;FALSE\r\n' \
        '\0\5a|b|c\r4 Mar 2025|1e-5|2025年3月4日\r"March 4, 2025"|NaN|1985/8/13\r' \
        '\1\2a,b\n1,2,3\n"5" x,\xe9\n1,2\n' \
        '\2\4a\\tb\t\\N\t"\\\nc\n1\t2\t3\r\n\\.\n' \
        '\x94\1# "\n1,"a\\"b"\n' \
        '\x40\2a,b\n\x95\x5c,1\n' \
        '\0\2\xff\xfea\0\t\0b\0\n\0001\0\t\0002\0'
}

seed_json() {
    write_each "$2" \
        '\0\7{"a": 1, "b": [0.5, null], "c": {"d": "\\ud83d\\ude00\\n"}}\n{"a": 12345678901234567890, "c": {"e": true}}' \
        '\0\3[{a: NaN, /* } */ b: [[1e3], [],],}, // x\n {a: -Infinity, b: [{}]}]' \
        '\1\2[\n  {a: oops},\n  {a: "open},\n  {a: 1}\n]\n{a: 2' \
        '\6\5{"a": "\\q", "a": [1, "x"]}'
}

# The statements of the SQL tests.
seed_dialect() {
    awk -v folder="$2" '
        /^(query|statement)/ { close(file); file = folder "/" ++count; next }
        /^(----)?$/ { close(file); file = "" }
        file { print > file }
    ' tests/slt/*.slt
}

seed_plan() {
    local query count=0
    while read -r query; do
        count=$((count + 1))
        sql "$1" "EXPLAIN PLAN FOR $query" |
            python3 -c 'import json, re, sys
plan = json.JSONDecoder().raw_decode(re.split(r"\"json\": ?", sys.stdin.read())[1])[0]
print(json.dumps(json.loads(plan), separators=(",", ":")))' >"$2/$count"
    done <<'END'
SELECT region, sum(price * 2) FROM `sales.csv` WHERE quantity > 1 GROUP BY ROLLUP (region) ORDER BY 2 LIMIT 3
SELECT a.n FROM stored a LEFT JOIN stored b ON a.n = b.n AND a.d < b.d WHERE a.k NOT IN (SELECT 'x')
SELECT sum(n) OVER (PARTITION BY n % 2 ORDER BY n ROWS 1 PRECEDING) FROM generate_series(1, 5) g(n)
SELECT o.customer.name, FLATTEN(o.tags) FROM `orders.json` o
SELECT CASE WHEN n IN (1, 2) THEN CAST(n AS text) END FROM (VALUES (1), (2)) v(n) UNION ALL SELECT upper(columns[0]) FROM `test.csv`
END
}

seed_manifest() {
    cp "$1"/stored/_kiri/manifest-* "$2"
}

seed_hbase() {
    local cell='\0\0\0\x19\0\0\0\x10\0\0\0\1\0\2r1\1fq\0\0\0\0\0\0\0\1\4v'
    local region='\0\0\0\x3d\0\0\0\x1d\0\0\0\x18\0\3t,,\4inforegioninfo\0\0\0\0\0\0\0\1\4PBUF\x08\1\x12\x0c\x0a\7default\x12\1t\x1a\0\x22\0'
    write_each "$2" \
        "\6\x08\1\x1a\2\x08\x1d\2\x10\1$cell" \
        "\6\x08\1\x1a\2\x08\x41\0$region" \
        "\6\x08\1\x1a\2\x08\x1d\x0a\x0a\x08\x0a\6\x08\0\x12\2\x10\1$cell" \
        '\2\x08\1\x10\x2a\x0e\x0a\x0c\x0a\1r\x12\1f\x1a\1q\x32\1v' \
        '\x0c\x08\1\x12\x08\x0a\3a.B\x12\1x' \
        '\xff\0\0\0\1mPBUF\x0a\5\x0a\1h\x10\1'
}
