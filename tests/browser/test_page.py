"""What holds on every page: the policy, the keyboard, themes and narrow screens."""

from itertools import combinations_with_replacement
from typing import get_args

from playwright.sync_api import expect

from fitd.specs.dataset import ColumnType, DatasetOptions
from fitd.specs.metrics import METRIC_NAMES, shortfall
from tests.browser.chromium import follow, press, tile, visit
from tests.browser.samples import LINE, flats, network
from tests.service import eventually


def test_the_policy_admits_no_inline_code_and_no_other_host(fitd):
    for path in ("/", "/dashboard/main.js"):
        headers = fitd.http.get(path).headers
        policy = dict(directive.split(" ", 1) for directive in headers["content-security-policy"].split("; "))
        sources = {source for listed in policy.values() for source in listed.split() if "sha256-" not in source}
        assert sources == {"'none'", "'self'", "data:", "'script'"}
        assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
        assert headers["cache-control"] == "no-cache"


def test_the_forms_choices_and_the_metrics_are_those_of_the_api(page, fitd):
    page.goto(fitd.url)
    schemas = fitd.get("/openapi.json")["components"]["schemas"]
    for option, choices in page.evaluate("import('/dashboard/training/choices.js').then(m => m.CHOICES)").items():
        shape, name = option.split(".")
        field = schemas[shape]["properties"][name]
        assert set(field.get("anyOf", [field])[0]["enum"]) - {"auto", "nll"} == set(choices) - {"auto"}
    fields = page.evaluate("import('/dashboard/components/reading-options.js').then(m => Object.keys(m.OPTIONS))")
    assert {*fields, "types"} == DatasetOptions.model_fields.keys()
    assert {*page.evaluate("import('/dashboard/pages/upload.js').then(m => m.TYPES)"), "array"} == {
        *get_args(ColumnType)
    }
    explained = page.evaluate("import('/dashboard/lib/scores.js').then(m => Object.keys(m.MEANINGS))")
    shown = page.evaluate(
        "import('/dashboard/lib/scores.js').then(m => Object.keys(m.METRICS).map(one => [one, m.shortfall(one, 3)]))"
    )
    assert dict(shown) == {name: shortfall(name, 3) for names in METRIC_NAMES.values() for name in names}
    assert set(explained) == dict(shown).keys()


def test_the_keyboard_alone_goes_from_a_file_to_a_prediction(page, fitd):
    def tab_to(target):
        target.wait_for()
        for _ in range(60):
            page.keyboard.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                return
        raise AssertionError(f"Tab never reached {target}.")

    page.goto(fitd.url)
    tab_to(page.get_by_label("Drop a file"))
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Space")
    table = "x,y\n" + "".join(f"{row % 9 / 2},{row % 9 * 1.5}\n" for row in range(40))
    chooser.value.set_files({"name": "keys.csv", "mimeType": "text/csv", "buffer": table.encode()})
    expect(page.get_by_role("heading", name="keys.csv")).to_be_focused()
    tab_to(page.get_by_role("button", name="Keep the dataset"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="keys", exact=True)).to_be_focused()
    tab_to(page.get_by_role("combobox", name="Model"))
    page.keyboard.type("lin")
    for role, name in (("button", "Train"), ("link", "Open the model"), ("link", "Predict")):
        tab_to(page.get_by_role(role, name=name, exact=True))
        page.keyboard.press("Enter")
    tab_to(page.get_by_label("x", exact=True))
    page.keyboard.type("3\n")
    expect(tile(page, "y")).to_have_text("9")


def test_the_theme_follows_the_system_until_it_is_switched(page, fitd):
    def is_dark():
        return page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 128")

    page.goto(fitd.url)
    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    press(page, "Light or dark")
    page.reload()
    assert not is_dark()


def test_no_page_is_wider_than_a_phone_even_with_long_names(page, fitd):
    long = "a_very_long_name_" * 8
    dataset = fitd.upload([{long: flat["rent"], f"{long}2": flat["area"]} for flat in flats()], name=long)
    job = fitd.train(dataset, long, alias=long, tags={long: long}, **network(trace_steps=1))
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(fitd.url)
    paths = [
        *("datasets", "jobs", "sweeps", "models", "workers", "", "nowhere"),
        *(f"datasets/{long}?from={job['id']}&sweep=1", f"jobs/{job['id']}", f"compare?job={job['id']}"),
        *(f"models/{long}?tab={tab}" for tab in ("results", "predict", "deploy", "trace")),
    ]
    too_wide = []
    for path in paths:
        visit(page, f"{fitd.url}/#/{path}")
        too_wide += [path] * (page.evaluate("document.documentElement.scrollWidth") > 360)
    assert too_wide == []


def test_a_chart_takes_any_losses_on_either_scale(page, fitd):
    extremes = [None, 0, 1e-45, 3e-19, 7e-9, 0.09, 1, 9.99, 4e15, 3e38]
    curves = [[], *map(list, combinations_with_replacement(extremes, 2))]
    page.goto(fitd.url)
    legends = page.evaluate(
        """async (curves) => {
            const [{ h, render }, { LossChart }] = await Promise.all(
                ["preact", "/dashboard/components/loss-chart.js"].map((name) => import(name)));
            const holder = document.body.appendChild(document.createElement("div"));
            const settled = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done, 100)));
            render(curves.map((values) => h(LossChart, { curves: [{ label: "", colour: "red", values }] })), holder);
            await settled();
            for (const box of holder.querySelectorAll("input")) box.click();
            await settled();
            return [...holder.querySelectorAll(".u-series:last-child .u-value")].map((cell) => cell.textContent);
        }""",
        curves,
    )
    shown = [None if legend == "–" else float(legend) for legend in legends]
    assert shown == [values[-1] if values else None for values in curves]


def test_a_charts_axis_has_room_for_its_ticks(page, fitd):
    page.goto(fitd.url)
    ticks = page.evaluate(
        """async () => {
            const [{ h, render }, { LossChart }] = await Promise.all(
                ["preact", "/dashboard/components/loss-chart.js"].map((name) => import(name)));
            const ticks = [];
            CanvasRenderingContext2D.prototype.fillText = function (text, x) {
                if (this.textAlign === "right") ticks.push([text, x - this.measureText(text).width]);
            };
            const curves = [{ label: "", colour: "red", values: [9e8, 1e6] }];
            render(h(LossChart, { curves }), document.body.appendChild(document.createElement("div")));
            while (!ticks.length) await new Promise(requestAnimationFrame);
            return ticks;
        }"""
    )
    assert "800,000,000" in dict(ticks)
    assert min(left for _, left in ticks) >= 0


def test_back_returns_to_the_ticks_and_the_place_and_the_tag_box_agrees_with_the_list(page, fitd):
    dataset = fitd.upload(flats())
    jobs = [fitd.submit(dataset, "rent", tags={"back": str(at % 2)}, **LINE) for at in range(8)]
    fitd.wait(jobs[-1])
    page.set_viewport_size({"width": 1280, "height": 300})
    page.goto(f"{fitd.url}/#/jobs?dataset={dataset['id']}")
    rows, box = page.get_by_role("table", name="Jobs").locator("tbody tr"), page.get_by_label("Filter by tag")
    page.get_by_label(f"Compare {jobs[0]['id']}").check()
    place = page.evaluate("scrollY")
    follow(page, jobs[0]["id"][:10])
    follow(page, "Edit and train again")
    page.get_by_label("Use district").uncheck()
    follow(page, "Its models")
    expect(page.get_by_role("heading", name="Models")).to_be_visible()
    page.go_back()
    expect(page.get_by_label("Use district")).not_to_be_checked()
    page.evaluate("history.go(-2)")
    expect(page.get_by_label(f"Compare {jobs[0]['id']}")).to_be_checked()
    eventually(lambda: page.evaluate("scrollY") == place > 0)

    box.fill("back=1")
    box.blur()
    expect(rows).to_have_count(4)
    box.fill("")
    expect(rows).to_have_count(8)
    page.go_back()
    expect(box).to_have_value("back=1")
    follow(page, "Jobs")
    expect(box).to_have_value("")
