"""The pages, used as a person would."""

import csv
import re
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

ENDLESS = (
    "SELECT count(*) FROM generate_series(1, 100000) AS a(x), "
    "generate_series(1, 1000000000) AS b(y) WHERE (x + y) % 7 = 3"
)
MARKUP = '<img src=x onerror="document.title=1">'


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def run(page, sql):
    page.goto("/query")
    page.get_by_role("textbox", name="Query").fill(sql)
    page.keyboard.press("Control+Enter")


def results(page):
    return page.locator(".results tbody td:not(.ordinal)")


def column(table, title):
    """The cells below a heading."""
    position = table.locator("thead th").all_inner_texts().index(title)
    return table.locator(f"tbody td:nth-child({position + 1})").all_inner_texts()


def total(table, title):
    return sum(int(cell.replace(",", "")) for cell in column(table, title))


def test_a_query_leads_to_its_profile(page, server):
    (server.root / "売上").mkdir()
    for file in range(3):
        lines = "".join(f"{n % 3 + 1},{n}\n" for n in range(1200))
        (server.root / "売上" / f"{file}.csv").write_text(f"id,amount\n{lines}")
    run(
        page,
        "SET slice_target = 1; SET max_per_node = 3;"
        "SELECT 都道府県, count(*) FROM 売上 JOIN people.csv USING (id) GROUP BY 1 ORDER BY 2",
    )
    expect(results(page)).to_have_text(["大阪府", "1200", "東京都", "2400"])
    page.get_by_role("link", name="Open profile").click()

    scan, screen = page.locator(".node", has_text="売上"), page.locator("#node-00-00")
    expect(scan).to_contain_text("3,600 rows")
    assert scan.bounding_box()["y"] > screen.bounding_box()["y"]
    major, operator = scan.locator(".key").inner_text().split("-")
    hue = "element => getComputedStyle(element).getPropertyValue('--hue')"
    lanes = page.locator(".lane", has_text=re.compile(rf"^{major}-\d\d-xx"))
    expect(lanes).to_have_count(3)
    assert lanes.first.evaluate(hue) == scan.evaluate(hue) != screen.evaluate(hue)
    scan.click()
    expect(page.locator(".panel")).to_contain_text("Files skipped0 of 3")

    button(page, f"{major}-xx-xx").press("Enter")
    minors = page.locator("#fragments .inner table")
    assert column(minors, "Minor fragment") == [f"{major}-0{n}-xx" for n in range(3)]
    button(page, f"{major}-xx-{operator}").press("Space")
    parts = page.locator("#operators .inner table")
    assert column(parts, "Operator") == [f"{major}-0{n}-{operator}" for n in range(3)]
    assert (total(parts, "Rows"), total(parts, "Files read")) == (3600, 3)
    assert column(parts, "Peak memory") == ["–"] * 3

    page.get_by_text("Full profile").click()
    expect(page.locator("#json pre")).to_contain_text('"fragmentProfile"')


def test_a_plan_is_edited_and_run(page, server):
    query_id = server.query("SELECT 氏名 FROM people.csv WHERE 都道府県 = '東京都'")["queryId"]
    page.goto(f"/profiles/{query_id}")
    button(page, "Edit plan").click()
    expect(page.get_by_label("Query type")).to_have_value("PHYSICAL")
    editor = page.get_by_role("textbox", name="Query")
    editor.fill(editor.input_value().replace("東京都", "大阪府"))
    button(page, "Run").click()
    expect(results(page)).to_have_text(["佐藤 花子"])


def test_an_error_is_shown_at_its_position(page):
    run(page, "SELECT id,\n  '𠮷田', bron FROM people.csv")
    expect(page.get_by_role("alert")).to_contain_text('Perhaps you meant "born"')
    expect(page.get_by_role("alert")).to_contain_text("line 2, column 9")
    expect(page.locator(".editor mark")).to_have_text("bron")
    page.get_by_role("link", name="Open profile").click()
    expect(page.get_by_role("alert")).to_contain_text('column "bron" does not exist')


def test_rows_are_capped_and_exact(page):
    run(page, "SELECT 9007199254740992 + n FROM generate_series(1, 5000) AS g(n)")
    expect(page.get_by_role("status")).to_contain_text("1,000 rowsThe row cap was reached")
    button(page, "Next").click()
    expect(results(page).first).to_have_text("9007199254741193")


def test_queries_are_cancelled_and_found(page, server):
    page.goto("/profiles")
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(server.submit, ENDLESS)
        button(page.locator("#running"), "Cancel").click()
        assert answer.result()["queryState"] == "CANCELED"
    expect(page.locator("#running")).to_contain_text("No query is running")

    run(page, ENDLESS)
    server.query("SELECT pg_sleep(0.5), '検索'")
    button(page, "Cancel").click()
    page.get_by_role("link", name="See profiles").click()
    finished = page.locator("#finished tbody tr")
    expect(finished.filter(has_text="Canceled")).to_have_count(2)
    page.get_by_role("searchbox").fill("検索")
    expect(finished).to_have_text([re.compile("pg_sleep")])


def test_a_running_profile_follows_its_query(page, server):
    page.goto("/profiles")
    with ThreadPoolExecutor() as pool:
        pool.submit(server.submit, ENDLESS)
        page.locator("#running a").click()
        button(page, "00-xx-xx").click()
        button(page, "Cancel").click()
    expect(page.locator(".heading .badge")).to_have_text("Canceled")
    assert column(page.locator("#fragments .inner table"), "State") == ["Canceled"]


def test_text_stays_text(page, server):
    quoted = MARKUP.replace('"', '""')
    (server.root / f"{MARKUP}.csv").write_text("n\n1\n")
    run(page, f'SELECT \'{MARKUP}\' AS "{quoted}" FROM "{quoted}.csv"')
    expect(results(page)).to_have_text([MARKUP])
    expect(page.locator(".results th")).to_contain_text(MARKUP)
    assert page.locator("main img").count() == 0
    page.get_by_role("link", name="Open profile").click()
    expect(page.locator(".node .subject", has_text=MARKUP)).to_have_count(1)
    assert page.locator("main img").count() == 0
    server.submit(f'SELECT "{quoted}"')
    page.goto("/profiles")
    expect(page.locator(".why")).to_contain_text(MARKUP)
    assert page.locator("main img").count() == 0


def test_the_download_holds_no_formulas(page):
    run(page, """SELECT '=1+1' AS "@a", ' -2' AS b, -3 AS c, e'"名",\\n前' AS d, NULL AS e""")
    with page.expect_download() as download:
        button(page, "Download CSV").click()
    content = download.value.path()
    assert content.read_bytes().startswith("\ufeff".encode())
    with content.open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [
            ["'@a", "b", "c", "d", "e"],
            ["'=1+1", "' -2", "-3", '"名",\n前', ""],
        ]


def test_an_option_is_edited_and_reset(page, server):
    def value():
        return server.query("SHOW slice_target")["rows"][0]["planner.slice_target"]

    page.goto("/options")
    page.get_by_role("searchbox").fill("slice_target")
    field = page.get_by_label("planner.slice_target")
    field.fill("none")
    field.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("It takes a whole number")
    field.fill("42")
    field.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("saved")
    assert value() == "42"
    button(page, "Reset").click()
    expect(field).to_have_value("100000")
    assert value() == "100000"


def test_a_plugin_is_added_edited_and_disabled(page, server):
    for folder in ["logs", "older"]:
        (server.root / folder).mkdir()
        (server.root / folder / "a.csv").write_text(f"n,place\n1,{folder}\n")
    sql = "SELECT place FROM app.logs.`a.csv`"
    page.goto("/storage")
    button(page, "Add a plugin").click()
    page.get_by_label("Name").fill("app")
    button(page, "Create").click()
    card = page.get_by_role("article", name="app")
    button(card, "Edit").click()
    assert server.query(sql)["rows"] == [{"place": "logs"}]

    text = card.get_by_label("Configuration")
    text.fill(text.input_value().replace('"/logs"', '"/older"'))
    button(card, "Save").click()
    expect(card.locator("pre")).to_contain_text("/older")
    assert server.query(sql)["rows"] == [{"place": "older"}]
    button(card, "Disable").click()
    expect(card).to_contain_text("Disabled")
    assert server.submit(sql)["queryState"] == "FAILED"


def test_the_layouts_page_shows_what_the_advisor_chose(page, server):
    server.query(
        "CREATE TABLE 注文 AS SELECT n * 7919 % 100003 AS x, '地域' || n % 53 AS region "
        "FROM generate_series(1, 100000) AS g(n)"
    )
    for condition in ["x % 97 = 0", "region LIKE '%域7'"] * 2:
        server.query(f"SELECT count(*) FROM 注文 WHERE {condition}")
    server.query("OPTIMIZE TABLE 注文")
    page.goto("/layouts")
    card = page.get_by_role("article", name="注文")
    expect(card.locator(".tiles")).to_contain_text("LayoutpredicatesStagedoneSorted100%")
    predicates = card.get_by_role("table").first
    assert sorted(column(predicates, "Matching rows")) == ["1,030", "1,887"]
    [advice] = server.query("SELECT reason FROM sys.layout_advice WHERE chosen")["rows"]
    expect(card.get_by_role("row").filter(has_text="Chosen")).to_contain_text(advice["reason"])


def test_the_cluster_page_shows_this_node(page, server):
    page.goto("/cluster")
    expect(page.get_by_role("article")).to_contain_text(f"HTTP port{server.port}")
    expect(page.locator(".gauges .bar")).to_have_count(5)


def test_a_login_is_asked_for(page, server):
    server.add_user("bob", "pencil")
    page.goto("/options")
    page.get_by_label("User").fill("bob")
    page.get_by_label("Password").fill("pen")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("password authentication failed")
    page.get_by_label("Password").fill("pencil")
    page.keyboard.press("Enter")
    expect(page.get_by_text("planner.slice_target", exact=True)).to_be_visible()
    expect(button(page, "Save")).to_have_count(0)
    button(page, "Log out").click()
    expect(button(page, "Log in")).to_be_visible()
