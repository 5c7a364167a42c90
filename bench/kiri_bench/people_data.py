"""Writes people.csv: made-up people, 23 fields and about 250 bytes a row, with no header.

Every value is a hash of the seed and the row's id, so a seed gives one file on any number of
threads. `python -m kiri_bench.people_data FILE` writes the small file kept in samples/.
"""

import random
import sys
from collections.abc import Sequence
from pathlib import Path

from kiri_bench import draws, japan

FIELDS = 23
SAMPLE_ROWS = 200
# So few rows would leave the examples' city empty by chance, so the sample puts some there.
SAMPLE_CITY = ("神奈川県", "横須賀市")
SAMPLE_CITY_EVERY = 10

# Lists count from 1.
PEOPLE = """
WITH drawn AS (
    SELECT id, 1 + pick(2, id, 1) AS sex,
           CASE WHEN id % $every = 0 THEN $city
                ELSE $city_slots[1 + pick(len($city_slots), id, 2)] END AS city,
           pick(100, id, 3) AS town,
           1 + skewed(len($family_kanji), id, 4) AS family,
           1 + 2 * skewed(len($given_kanji) // 2, id, 5) + pick(2, id, 1) AS given,
           DATE '1945-01-01' + pick(22280, id, 6)::INT AS born,
           pick(100, id, 7) < 40 AS in_flat
    FROM range(1, $rows + 1) AS ids(id)
)
SELECT id,
       $family_kanji[family] || ' ' || $given_kanji[given] AS name,
       $family_kana[family] || ' ' || $given_kana[given] AS name_kana,
       sex,
       '0' || (100 + city % 900) || '-00-' || digits(4, id, 8) AS phone,
       $given_latin[given] || '.' || $family_latin[family] || pick(10000, id, 9)
           || '@example.com' AS email,
       printf('%03d-%d%02d0', city // 10, city % 10, town) AS zip,
       $prefectures[city] AS address1,
       $cities[city] AS address2,
       $places[1 + (city * 37 + town) % len($places)] || '町' AS address3,
       (1 + pick(6, id, 10)) || '-' || (1 + pick(30, id, 11)) || '-' || (1 + pick(20, id, 12))
           AS address4,
       CASE WHEN in_flat THEN
           $places[1 + pick(len($places), id, 13)] || $buildings[1 + pick(len($buildings), id, 14)]
           || (101 + 100 * skewed(12, id, 15) + pick(8, id, 16))
       END AS address5,
       '090-0' || digits(3, id, 17) || '-' || digits(4, id, 18) AS mobile,
       $jobs[1 + skewed(len($jobs), id, 19)] AS job,
       ['A', 'O', 'B', 'AB'][1 + skewed(4, id, 20)] AS blood_type,
       145 + pick(45, id, 21) AS height,
       $places[1 + pick(len($places), id, 22)] || '商店街' AS shops_at,
       strftime(born, '%Y/%m/%d') AS birth_date,
       2026 - year(born) AS age,
       strftime(make_timestamp((1420070400 + pick(345600000, id, 23)) * 1000000),
                '%Y/%m/%d %H:%M:%S') AS joined,
       'TEST-' || digits(10, id, 24) AS member_number,
       skewed(100000, id, 25) AS points,
       $hobbies[1 + pick(len($hobbies), id, 26)]
           || CASE WHEN pick(100, id, 27) < 25
                   THEN ',' || $hobbies[1 + pick(len($hobbies), id, 28)] ELSE '' END AS hobbies
FROM drawn
"""


def write_people(path: Path, rows: int, seed: int, *, sample: bool = False) -> None:
    shuffler = random.Random(seed)
    places = [head + tail for head in japan.PLACE_HEADS for tail in japan.PLACE_TAILS]
    shuffler.shuffle(places)
    cities, city_slots = _cities(places, shuffler)
    family = _names(japan.FAMILY_HEADS, japan.FAMILY_TAILS, shuffler)
    male = _names(japan.GIVEN_HEADS, japan.MALE_TAILS, shuffler)
    female = _names(japan.GIVEN_HEADS, japan.FEMALE_TAILS, shuffler)
    given = [name for pair in zip(male, female, strict=True) for name in pair]

    parameters: dict[str, object] = {
        "rows": rows,
        "every": SAMPLE_CITY_EVERY if sample else None,
        "city": 1 + cities.index(SAMPLE_CITY),
        "city_slots": city_slots,
        "prefectures": [prefecture for prefecture, _ in cities],
        "cities": [city for _, city in cities],
        "places": places,
        "buildings": japan.BUILDINGS,
        "jobs": japan.JOBS,
        "hobbies": japan.HOBBIES,
        "path": str(path),
    }
    for index, script in enumerate(["kanji", "kana", "latin"]):
        parameters[f"family_{script}"] = [name[index] for name in family]
        parameters[f"given_{script}"] = [name[index] for name in given]

    with draws.connect(seed) as database:
        database.execute(f"COPY ({PEOPLE}) TO $path (FORMAT csv, HEADER false)", parameters)


def _cities(places: list[str], shuffler: random.Random) -> tuple[list[tuple[str, str]], list[int]]:
    """Returns (prefecture, city) pairs, and their numbers repeated in proportion to population."""
    cities: list[tuple[str, str]] = []
    slots: list[int] = []
    for prefecture in japan.PREFECTURES:
        count = min(40, 20 + prefecture.population // 4)
        invented = [f"{place}市" for place in shuffler.sample(places, count)]
        # A city's size falls with its rank, after Zipf.
        weights = [1 / rank for rank in range(1, count + 1)]
        for city, weight in zip(prefecture.cities + invented, weights, strict=False):
            cities.append((prefecture.name, city))
            slots += [len(cities)] * round(20 * prefecture.population * weight / sum(weights))
    return cities, slots


def _names(
    heads: Sequence[list[str]], tails: Sequence[list[str]], shuffler: random.Random
) -> list[list[str]]:
    names = [[a + b for a, b in zip(head, tail, strict=True)] for head in heads for tail in tails]
    shuffler.shuffle(names)
    return names


if __name__ == "__main__":
    write_people(Path(sys.argv[1]), SAMPLE_ROWS, seed=1, sample=True)
