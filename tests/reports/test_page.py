"""The page, driven in Chromium."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from factories import get_probabilities, make_mixed_rows
from matplotlib.figure import Figure
from playwright.sync_api import expect, sync_playwright
from simulated_tns import make_tns_dump, make_tns_row

import hostcast
from hostcast.cli import run
from hostcast.evaluation import report
from hostcast.evaluation.study import Study
from hostcast.io.batches import ResultBatch
from hostcast.reports.page import PageOptions, write_page

EXAMPLES = Path(__file__).parents[2] / "examples"
PHONE_VIEWPORT = {"width": 390, "height": 800}
MARKUP = "</script><img src=x onerror=alert(1)><b>$title"
_OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The URL of a page, and the output of ``classify`` for its rows."""
    directory = tmp_path_factory.mktemp("page")
    special_rows = pl.DataFrame(
        {"name": ["SN 2023ixf", MARKUP, "=1+1"], "ra": 210.91067, "dec": 54.31167, "<i>note": "@x"}
    )
    table = pl.concat([special_rows, make_mixed_rows(300)], how="diagonal").with_columns(
        mjd=61400 + pl.int_range(303) // 10
    )
    table.write_parquet(directory / "in.parquet")
    with pytest.raises(SystemExit, match="0"):
        run(["classify", str(directory / "in.parquet"), "-o", str(directory / "page.html")])
    return (directory / "page.html").as_uri(), hostcast.classify(table)


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_OFFLINE_FLAGS)


@pytest.fixture
def page(browser, site):
    """The open page. HTTP requests are aborted and listed in ``page.blocked_urls``. A script error fails the test."""
    page, errors = browser.new_page(viewport={"width": 1280, "height": 900}), []
    page.blocked_urls = []
    page.route(
        lambda url: url.startswith("http"), lambda route: (page.blocked_urls.append(route.request.url), route.abort())
    )
    page.on("pageerror", lambda error: errors.append(error))
    page.on("dialog", lambda dialog: errors.append(dialog))
    page.goto(site[0])
    yield page
    page.close()
    assert not errors


def download_csv(page):
    with page.expect_download() as download:
        page.locator("#download").click()
    return pl.read_csv(download.value.path(), infer_schema_length=None)


def test_filters_and_sort_order_persist_in_the_url(page, site):
    page.select_option("[name=class]", "Ia")
    page.fill("[name=p]", "0.6")
    page.get_by_text("More filters").click()
    page.fill("[name=dec_min]", "-10")
    page.fill("[name=date_max]", "2027-01-15")
    page.select_option("[name=sort]", "-dec")
    page.reload()
    expected = site[1].filter(pl.col("p_ia") * pl.col("p_sn") >= 0.6, pl.col("dec") >= -10, pl.col("mjd") <= 61420)
    expected = expected.sort("dec", descending=True)
    expect(page.locator("#count")).to_have_text(f"{len(expected)} of 303 transients")
    expect(page.locator(".open").first).to_have_text(expected["name"][0])
    assert get_probabilities(download_csv(page)) == pytest.approx(get_probabilities(expected), abs=1e-4)


def test_detail_view_opens_by_keyboard_and_loads_images_on_request(page):
    page.locator("[name=q]").press_sequentially("2023IXF")
    expect(page.locator(".open")).to_have_count(1)
    for _ in range(40):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.className") == "open":
            break
    page.keyboard.press("Enter")
    expect(page.locator("#detail-explanation")).to_contain_text("Host: M101")
    expect(page.locator("#detail-hosts")).to_contain_text("M101")
    expect(page.get_by_role("link", name="TNS")).to_have_attribute("href", "https://www.wis-tns.org/object/2023ixf")
    assert not page.blocked_urls
    with page.expect_event("requestfailed"):
        page.get_by_text("Load the image").click()
    assert "jpeg-cutout?ra=210.91067" in page.blocked_urls[0]
    page.keyboard.press("Escape")
    expect(page.locator("#detail")).to_be_hidden()


def test_markup_and_formulas_are_escaped(page):
    page.locator(".open").nth(1).click()
    expect(page.locator("#detail-name")).to_have_text(MARKUP)
    expect(page.locator("b, img")).to_have_count(0)
    page.keyboard.press("Escape")
    for row in (1, 2):
        page.locator(".tabulator-row input").nth(row).check()
    assert download_csv(page).select("name", "<i>note").rows() == [(MARKUP, "'@x"), ("'=1+1", "'@x")]


def test_page_fits_a_narrow_viewport(page):
    page.set_viewport_size({"width": 375, "height": 700})
    page.reload()
    expect(page.locator(".stack").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_empty_table_and_selection_render_as_pages(page, site, command, tmp_path):
    (tmp_path / "none.csv").write_text("name,ra,dec\n")
    site[1].write_parquet(tmp_path / "all.parquet")
    assert command("classify", "none.csv", "-o", "0.html")[0] == 0
    assert command("select", "all.parquet", "--class", "Ia", "--top", 5, "-o", "5.html")[0] == 0
    for row_count in (0, 5):
        page.goto((tmp_path / f"{row_count}.html").as_uri())
        expect(page.locator("#count")).to_have_text(f"{row_count} of {row_count} transients")


def open_results(page, table, path):
    write_page([ResultBatch(table)], path, PageOptions(title="test"))
    page.goto(path.as_uri())
    expect(page.locator("#count")).to_contain_text(" of ")


def make_results(row_count, **columns):
    """Build a minimal output of ``classify``, without the columns of the other types."""
    names = [f"ZTF27{index:07}" for index in range(row_count)]
    table = pl.DataFrame({"name": names}).with_columns(ra=10.0, dec=20.0, p_ia=0.75, p_ii=0.25, p_sn=1.0)
    table = table.with_columns(pl.Series(name, values) for name, values in columns.items() if name.startswith("p_"))
    table = table.with_columns(best_class=pl.lit("Ia"), status=pl.lit("ok"))
    return table.with_columns(pl.Series(name, values) for name, values in columns.items())


def test_ticked_rows_survive_filters_and_are_counted(page, tmp_path):
    open_results(page, make_results(40), tmp_path / "page.html")
    names = [f"ZTF27{index:07}" for index in (5, 17, 33)]
    for name in names:
        page.fill("[name=q]", name)
        page.get_by_label(f"Select {name}").check()
    page.fill("[name=q]", "no such name")
    expect(page.locator("#download")).to_have_text("Download CSV (3 ticked)")
    assert download_csv(page)["name"].to_list() == names
    page.fill("[name=q]", "")
    expect(page.get_by_label(f"Select {names[0]}")).to_be_checked()
    assert download_csv(page)["name"].to_list() == names
    page.get_by_text("Untick all").click()
    expect(page.get_by_label(f"Select {names[0]}")).not_to_be_checked()
    expect(page.locator("#download")).to_have_text("Download CSV (40 shown)")


def test_range_filters_in_the_url_are_visible_and_can_be_cleared(page, site):
    page.goto("about:blank")
    page.goto(f"{site[0]}#dec_min=30&q=a")
    expect(page.locator("[name=dec_min]")).to_be_visible()
    page.get_by_text("Clear filters").click()
    expect(page.locator("#count")).to_have_text("303 of 303 transients")
    expect(page.locator("[name=dec_min]")).to_have_value("")


def test_sorting_many_ticked_rows_builds_only_those_in_view(page, tmp_path):
    open_results(page, make_results(16_795), tmp_path / "page.html")
    page.get_by_label("Select all shown").check()
    page.evaluate("""() => {
        const create = document.createElement.bind(document);
        window.elementCount = 0;
        document.createElement = (tag) => (window.elementCount++, create(tag));
    }""")
    page.locator(".tabulator-col", has_text="Name").click()
    expect(page.get_by_label("Select ZTF270016794")).to_be_checked()
    expect(page.locator("#download")).to_have_text("Download CSV (16,795 ticked)")
    assert 0 < page.evaluate("window.elementCount") < 3000


def test_rows_scrolled_out_of_view_follow_the_selection(page, tmp_path):
    open_results(page, make_results(200), tmp_path / "page.html")
    holder = page.locator(".tabulator-tableholder")
    holder.evaluate("node => node.scrollTop = node.scrollHeight")
    expect(page.get_by_label("Select ZTF270000199")).to_be_attached()
    page.get_by_label("Select all shown").check()
    holder.evaluate("node => node.scrollTop = 0")
    expect(page.get_by_label("Select ZTF270000000")).to_be_checked()


def test_phone_shows_whole_names_with_type_and_date(page, tmp_path):
    page.set_viewport_size(PHONE_VIEWPORT)
    table = make_results(
        2, name=["ZTF27wwmmwwm", "170587106692825120"], type=["SN Ic-BL", None], discoverydate=["2027-01-05"] * 2
    )
    open_results(page, table, tmp_path / "page.html")
    for text in (*table["name"], "SN Ic-BL", "2027-01-05"):
        node = page.locator("#table").get_by_text(text).first
        expect(node).to_be_in_viewport(ratio=1)
        assert node.bounding_box()["height"] < 25  # one line
    assert page.locator(".tabulator-tableholder").evaluate("node => node.scrollWidth <= node.clientWidth")


def test_back_closes_the_detail_and_close_leaves_no_history(page, site):
    page.set_viewport_size(PHONE_VIEWPORT)
    page.locator(".open").first.click()
    page.go_back()
    expect(page.locator("#detail")).to_be_hidden()
    assert page.url == site[0]
    page.go_forward()
    page.get_by_text("Close").click()
    page.wait_for_url(site[0])
    page.go_back()
    assert page.url == "about:blank"


@pytest.mark.parametrize("name", ["twin", None])
def test_second_row_of_one_name_reopens_after_a_reload(page, tmp_path, name):
    open_results(page, make_results(2, name=[name, name], dec=[-0.5, -0.25]), tmp_path / "page.html")
    page.locator(".open").nth(1).click()
    page.reload()
    expect(page.locator("#detail-position")).to_have_text("00:40:00.000 -00:15:00.00")


def test_chance_filter_keeps_the_same_rows_as_select(page, command, tmp_path):
    p_ia = np.linspace(0.7499, 0.7501, 401, dtype=np.float32)
    p_sn = np.full(401, 0.8, np.float32)
    table = make_results(401, p_ia=p_ia, p_sn=p_sn, p_tde=1 - p_sn, best_type=["SN"] * 401)
    table.write_csv("results.csv")
    open_results(page, table, tmp_path / "page.html")
    for of_class, threshold in (("Ia", 0.60001), ("TDE", 0.19), ("SN", 0.8)):
        page.select_option("[name=class]", of_class)
        page.fill("[name=p]", str(threshold))
        selected = command("select", "results.csv", "--class", of_class, "--min-probability", threshold)[1]
        assert sorted(download_csv(page)["name"]) == sorted(pl.read_csv(selected.encode())["name"]) != []


def test_ra_age_host_and_type_filters(page, tmp_path):
    table = make_results(
        3,
        p_sn=[0.9, 0.1, 0.9],
        p_tde=[0.1, 0.9, 0.1],
        best_type=["SN", "TDE", "SN"],
        ra=[350.0, 10.0, 180.0],
        host_status=["found", "found", "hostless"],
        flags=["", "nuclear;near_star", ""],
        discoverydate=["2027-01-01", "2026-12-01", None],
    )
    open_results(page, table, path := tmp_path / "page.html")
    expect(page.locator(".tabulator-row").nth(1)).to_contain_text("TDE0.90")
    expect(page.locator(".tabulator-row").nth(1)).to_contain_text("nuclear, near star")
    cases = {
        "ra_min=330&ra_max=30": [0, 1],
        "age_max=7&age_date=2027-01-05": [0],
        "host_status=hostless": [2],
        "class=TDE": [1],
        "class=Ia": [0, 2],
    }
    for fragment, expected_rows in cases.items():
        page.goto(f"{path.as_uri()}#{fragment}")
        expect(page.locator(".open")).to_have_text(table["name"][expected_rows].to_list())
    page.goto(f"{path.as_uri()}#open={table['name'][1]}")
    expect(page.locator("#detail-bars")).to_contain_text("SN10%TDE90%")


def test_plan_shows_airmass_and_the_light_curve_with_limits(page, command, tmp_path):
    curve = pl.DataFrame(
        {
            "name": "SIM0",
            "mjd": [61400.3, 61402.3, 61404.3],
            "band": "r",
            "mag": [20.5, 19.0, 18.0],
            "mag_err": [None, 0.1, 0.05],
        }
    )
    curve.write_csv("curve.csv")
    arguments = (
        "plan",
        EXAMPLES / "simulated_targets.csv",
        "--site",
        "paranal",
        "--date",
        "2027-01-01",
        "--light-curves",
        "curve.csv",
    )
    expected = pl.read_csv(command(*arguments)[1].encode()).row(0, named=True)
    assert command(*arguments, "-o", "plan.html")[0] == 0
    page.goto((tmp_path / "plan.html").as_uri())
    expect(page.locator("#airmass .track")).to_have_count(4)
    page.get_by_label("Select SIM0").check()
    expect(page.locator("#airmass .track")).to_have_count(1)
    # The track's highest point, measured against the dotted limit at airmass 2 and the top of the axis at 0.96.
    top, limit = page.locator("#airmass").evaluate(
        "svg => ['.track', 'svg svg > path'].map((selector) => svg.querySelector(selector).getBBox().y)"
    )
    assert 0.96 + 1.04 * top / limit == pytest.approx(expected["min_airmass"], abs=0.01)
    page.get_by_role("button", name="SIM0").click()
    expect(page.locator("#detail-facts")).to_contain_text(f"{expected['age_days']:.1f} days since first seen")
    expect(page.locator("#detail-curve circle")).to_have_text(["MJD 61402.3: r 19 ± 0.1", "MJD 61404.3: r 18 ± 0.05"])
    expect(page.locator("#detail-curve .limit")).to_have_text("MJD 61400.3: r > 20.5")
    expect(page.locator("#detail-sketch")).to_contain_text("The red cross is the transient")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_text("Copy").click()
    expect(page.locator("#detail-copy")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == "10:00:02.472 +00:00:28.88"


def test_scorecard_defines_its_terms_and_gives_a_baseline(page, command, tmp_path):
    for index, row in enumerate([make_tns_row(0, 4), make_tns_row(0, 2, type="SN II")]):
        (tmp_path / f"{index}.zip").write_bytes(make_tns_dump([row]))
    command("tns", "-o", "site", "--from", "0.zip", "--from", "1.zip")
    page.goto((tmp_path / "site" / "index.html").as_uri())
    expect(page.locator("#scores")).to_contain_text("1 supernova got")
    expect(page.locator("#scores")).to_contain_text("always predicting Ia is right for 0 (0%)")
    expect(page.locator("#scores")).to_contain_text("always predicting SN is right for 1 (100%)")
    headings = page.locator("#scores table").first.locator("th").all_inner_texts()[1:]
    expect(page.locator("#scorecard-key em")).to_have_text(headings)
    expect(page.locator("#glossary")).to_contain_text("CC is the sum of")
    page.set_viewport_size(PHONE_VIEWPORT)
    page.reload()
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_VIEWPORT["width"]


def test_evaluation_report_defines_its_terms_and_marks_baselines(page, tmp_path, monkeypatch):
    for name in ("threshold", "diagnostic", "host"):  # their figures are slow to draw
        monkeypatch.setattr(report, f"_build_{name}_sections", lambda *_: [])
    for name in ("plot_reliability_diagrams", "plot_confusion_matrices"):
        monkeypatch.setattr(report.figures, name, lambda *_: Figure((12, 1)))
    scores = [{"model": model, "f1_3": 0.3} for model in ("always_ia", "redshift_alone")]
    study = Study(description="", rows=pl.DataFrame(), labels=np.zeros(0), predictions={})
    study.metrics = {"scores": scores, "differences": scores}
    (tmp_path / "report.html").write_text(report.render_report(study))
    page.set_viewport_size(PHONE_VIEWPORT)
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("dt")).to_contain_text(["baseline", "Ia, CC", "2, 3 and 5 classes", "F1", "AUC"])
    expect(page.locator("table").first).to_contain_text("F1, 3 classes")
    for baseline in ("always Ia (baseline)", "redshift alone (baseline)"):
        expect(page.locator("table").first).to_contain_text(baseline)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_VIEWPORT["width"]
