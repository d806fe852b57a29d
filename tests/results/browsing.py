"""Using a report as its reader does."""

import shlex
from pathlib import Path


def open_report(page, front, name="report.html"):
    """Returns the lists to which the page's requests and errors are added."""
    requests = []
    errors = []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(Path(front.records.folder.root, name).as_uri())
    page.wait_for_selector("body[data-ready]", timeout=5000)
    return requests, errors


def type_bound(page, name, sign, limit):
    page.get_by_role("button", name="Add a bound").click()
    page.get_by_label("Bounded name").last.select_option(label=name)
    page.get_by_label("Sign").last.select_option(sign)
    page.get_by_label("Limit").last.fill(str(limit))
    page.get_by_label("Limit").last.press("Enter")


def drag(page, start, dx, dy):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(start[0] + dx, start[1] + dy, steps=2)
    page.mouse.up()


def centre(locator):
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def dots(page, selector):
    """Their places within the plot."""
    paths = page.locator(selector).evaluate_all("paths => paths.map(path => path.getAttribute('d')).join('')")
    return [tuple(map(float, dot.partition("h")[0].split())) for dot in paths.split("M")[1:]]


def listed_trials(page):
    return list(map(int, page.locator("#models tbody button").all_text_contents()))


def pick_arguments(command):
    """The arguments of `Front.pick` that a command on the page stands for."""
    words = shlex.split(command)[3:]
    options = list(zip(words[::2], words[1::2], strict=True))
    return {
        "where": [value for option, value in options if option == "--where"],
        "best": dict(options).get("--best"),
        "confidence": float(dict(options).get("--confidence", 0.95)),
    }
