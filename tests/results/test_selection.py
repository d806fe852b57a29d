"""The report selects the model that `pick` does."""

import json
import shlex
from collections import Counter

import numpy as np
import pytest
from playwright.sync_api import expect

import paretosweep as ps
from tests.results.browsing import open_report, pick_arguments, type_bound
from tests.synthetic import synthetic_sweep

ASK = """questions => questions.map(question => {
    Object.assign(state, question);
    derive();
    drawSelection();
    return ["#chosen", "#selection .badge", "#command"].map(part => document.querySelector(part).textContent);
})"""
SWEEPS = {
    "calibrated": ({"trials": 80, "front": {"accuracy": "max", "gap": "min"}}, 250),
    "four objectives": ({"trials": 40, "objectives": "abcd", "failures": 2}, 80),
    "no calibration rows": ({"trials": 30, "splits": ("val", "test")}, 40),
}


def random_question(generator, front, names, goals):
    """Some limits equal a model's value, where < and <= part."""
    bounds = []
    for name in generator.choice(len(names), generator.choice([1, 1, 1, 2, 2, 3])):
        values = front.trials[f"val_{names[name]}"].dropna()
        limit = generator.choice(values) + generator.choice([0, generator.normal(0, 0.2 * values.std())])
        bounds.append({"name": int(name), "sign": str(generator.choice(["<=", "<", ">=", ">"])), "limit": limit})
    confidence = generator.integers(4) if "calibration" in front.info.data else 0
    return {"bounds": bounds, "goal": int(generator.integers(goals)), "confidence": int(confidence)}


def picked(front, command):
    """As the page words it."""
    try:
        row = front.pick(**pick_arguments(command))
    except ps.InputError:
        return ["No model", "pick refuses"]
    return [f"Trial {row.trial}", f"certified at {row.confidence:.0%}" if row.certified else "not certified"]


@pytest.mark.parametrize("kind", SWEEPS)
def test_for_random_bounds_the_selection_is_picks(kind, page, tmp_path):
    settings, count = SWEEPS[kind]
    front = synthetic_sweep(tmp_path, **settings)
    _, errors = open_report(page, front)
    names = page.locator("#x option").all_text_contents()
    goals = page.locator("#goal option").count() - 1
    generator = np.random.default_rng(0)
    outcomes = Counter()
    questions = [random_question(generator, front, names, goals) for _ in range(count)]
    for *shown, command in page.evaluate(ASK, questions):
        assert shown == picked(front, command), command
        outcomes[shown[1]] += 1
    assert len(outcomes) == (5 if "calibration" in front.info.data else 2)
    assert not errors


def test_the_page_opens_on_the_jobs_bounds_and_says_what_it_cannot_know(page, cli, tmp_path):
    front = synthetic_sweep("my runs/a", trials=40, bounds=["gap <= 0.05"])
    open_report(page, front)

    def run_command():
        words = shlex.split(page.locator("#command").text_content())
        return json.loads(cli(*words[1:-2], "--json"))

    row = run_command()
    assert (row["trial"], row["certified"]) == (front.pick(where="gap<=0.05").trial, True)
    expect(page.locator("h1")).to_have_text(f"Trial {row['trial']} is the suggested model.")
    expect(page.locator("#selection h3")).to_have_text(f"Trial {row['trial']}certified at 95%")

    page.get_by_label("Remove the bound").click()
    expect(page.locator("#chosen")).to_have_text(f"Trial {front.pick().trial}")
    type_bound(page, "accuracy", ">=", 0.8)
    expect(page.locator("#command")).to_contain_text("--where 'accuracy>=0.8' --best soft_gap")
    expect(page.locator("#chosen")).to_have_text(f"Trial {run_command()['trial']}")

    page.get_by_label("Goal").select_option(label="Balanced")
    expect(page.locator("#chosen")).to_have_text("This page cannot know")
    assert page.locator("#front .chosen").count() == 0
    assert run_command()["trial"] == front.pick(where="accuracy>=0.8").trial
