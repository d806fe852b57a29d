"""The report, in headless Chromium."""

import shlex
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

import paretosweep as ps
from paretosweep.driver import publishing
from paretosweep.results.exports import write_exports
from tests.conftest import ROOT, job
from tests.results.browsing import centre, dots, drag, listed_trials, open_report, pick_arguments, type_bound
from tests.simulation import sweep
from tests.synthetic import synthetic_sweep

NAMES = ["<b>x</b>", "=1+1</script>", "it's $(c)"]


def test_the_report_works_offline_and_names_stay_text(page, tmp_path):
    front = sweep(job(args={"names": NAMES}, rays=5), tmp_path / "my sweep")
    requests, errors = open_report(page, front)
    row = front.pick()
    page.mouse.move(*centre(page.locator("#front .chosen")))
    expect(page.locator("#tooltip")).to_contain_text(f"<b>x</b>{row['val_<b>x</b>']:.4g}")
    expect(page.locator("#tooltip")).to_contain_text(f"paretosweep pick 'my sweep' --trial {row['trial']} --save")
    type_bound(page, NAMES[2], "<=", 1.5)
    assert pick_arguments(page.locator("#command").text_content())["where"] == ["it's $(c)<=1.5"]
    assert NAMES[1] in page.locator("#models th").all_text_contents()
    assert (page.locator("b").count(), errors, len(requests)) == (0, [], 1)


def test_a_bound_filters_every_plot_and_the_table(page, tmp_path):
    front = synthetic_sweep(tmp_path, objectives="abc", trials=14)
    open_report(page, front)

    def check(count):
        where = pick_arguments(page.locator("#command").text_content())["where"]
        within = front.trials.query(" and ".join(f"val_{bound}" for bound in where))
        assert len(where) == count == page.locator(".bound").count()
        assert 0 < len(within) < 14
        assert sorted(listed_trials(page)) == within["trial"].tolist()
        assert page.locator("#parallel g.outside path").count() == 14 - len(within)
        for plot in ("#front", "#pairs > :last-child"):
            assert len(dots(page, f"{plot} :is(.front, .dominated)")) == len(within)
        return within

    drag(page, centre(page.locator("#front .handle[data-name=b]")), 0, 120)
    check(1)
    drag(page, centre(page.locator("#parallel .handle[data-name=c]")), -150, 0)
    check(2)
    type_bound(page, "accuracy", ">", 0.6)
    within = check(3)
    for ascending in (True, False):
        page.get_by_label("Sort by test a", exact=True).click()
        assert listed_trials(page) == within.sort_values("test_a", ascending=ascending)["trial"].tolist()
    drag(page, centre(page.locator("#parallel .handle[data-name=c]")), 400, 0)
    check(2)


def read_off(plot, mark):
    """The values at which a mark lies, by the labels of its plot's axes."""
    values = []
    for axis, shift in (("x", 0), ("y", 4)):
        ticks = plot.locator(f".tick-{axis}").evaluate_all(
            f"ticks => ticks.map(tick => [Number(tick.getAttribute('{axis}')), Number(tick.textContent)])"
        )
        line = np.polyfit(*np.transpose(ticks), 1)
        values.append(np.polyval(line, float(mark.get_attribute(f"c{axis}")) + shift))
    return values


def test_axes_read_true_on_any_name_and_split_and_after_zooming_a_pair(page, tmp_path):
    front = synthetic_sweep(tmp_path, objectives="abc")
    row = front.pick()
    open_report(page, front)
    plots = page.locator("#pairs > div").all()
    before = dots(page, "#pairs > :last-child .front")
    x, y = centre(plots[0].locator(".chosen"))
    drag(page, (x - 40, y - 30), 90, 60)
    assert dots(page, "#pairs > :last-child .front") != before
    for plot, names in zip(plots, ["ab", "ac", "bc"], strict=True):
        assert read_off(plot, plot.locator(".chosen")) == pytest.approx([row[f"val_{name}"] for name in names])

    page.locator("#x").select_option(label="accuracy")
    page.locator("#y").select_option(label="gap")
    page.get_by_label("Split").select_option("test")
    plot = page.locator("#front")
    assert read_off(plot, plot.locator(".chosen")) == pytest.approx([row["test_accuracy"], row["test_gap"]])


def test_the_menu_the_command_and_the_curves_agree_also_after_back(front, page):
    open_report(page, front)

    def check(trial):
        expect(page.locator("#trial")).to_have_value(str(trial))
        assert shlex.split(page.locator("#command").text_content())[3:5] == ["--trial", str(trial)]
        row = front.trials.iloc[trial]
        plot = page.locator("#losses")
        for mark, name in zip(plot.locator(".stored").all(), "ab", strict=True):
            assert read_off(plot, mark) == pytest.approx([row["best_step"], row[f"val_{name}"]], rel=1e-3, abs=1e-6)

    first = front.table["trial"][0]
    box = page.locator("#front").bounding_box()
    x, y = min(dots(page, "#front .front"))
    page.mouse.click(box["x"] + x, box["y"] + y)
    check(first)
    second = (first + 1) % len(front.trials)
    page.locator("#trial").select_option(str(second))
    page.goto("about:blank")
    page.go_back()
    check(second)
    page.go_back()
    check(first)


def test_nothing_sticks_out_of_a_phone_and_no_path_of_this_machine_is_kept(page, tmp_path):
    names = [f"a_rather_long_name_of_an_objective_{i}" for i in range(14)]
    front = synthetic_sweep(tmp_path / "a", objectives=names, trials=8, failures=1)
    page.set_viewport_size({"width": 360, "height": 740})
    open_report(page, front)
    type_bound(page, names[3], "<=", 0.8)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(page.locator("#failures")).to_contain_text("No such file or directory: '…/rows.csv'")
    text = (tmp_path / "a/report.html").read_text()
    assert str(tmp_path.parent) not in text
    assert "/home/ann" not in text


@pytest.mark.parametrize("name", ["format-1-table", "format-1-tuning"])
def test_a_sweep_of_format_1_gets_the_report(name, page, tmp_path):
    front = ps.load(shutil.copytree(ROOT / "tests/stored" / name, tmp_path / name))
    write_exports(front)
    _, errors = open_report(page, front)
    expect(page.locator("#chosen")).to_have_text(f"Trial {front.pick().trial}")
    assert not errors


def test_a_running_sweep_has_a_report(tmp_path, monkeypatch):
    monkeypatch.setattr(publishing, "SECONDS_BETWEEN_REPORTS", 0)
    sweep(job(rays=6, placement="even"), tmp_path, stop_after=3)
    assert "is the suggested model so far" in (tmp_path / "report.html").read_text()
