"""The report, as a real browser shows it."""

import shutil
from pathlib import Path

import pytest
from ganglion_tools import Run, report
from harness import dense, sets, train, write_job
from selenium import webdriver
from selenium.webdriver.chrome.service import Service


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    for flag in (
        "--headless",
        "--no-sandbox",
        "--disable-dev-shm-usage",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE localhost",
    ):
        options.add_argument(flag)
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as driver:
        yield driver


def show(browser, *runs):
    """Opens the report, checks that it is whole and fits a narrow window, and returns its text."""
    Path("page.html").write_text(report.page(*map(Run, runs)))
    browser.get(Path("page.html").resolve().as_uri())
    assert browser.execute_script(
        "return [...document.images].every(each => each.naturalWidth > 0)"
    )
    for width in (520, 1200):
        browser.set_window_size(width, 900)
        assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    assert browser.title.startswith("Ganglion") and not browser.get_log("browser")
    return browser.find_element("tag name", "body").text


def write_table(label, outputs, loss):
    kinds = ["<img src=x onerror=alert(1)>", "b", "c"]
    Path("data.csv").write_text(
        "x,$\\y{$,kind\n" + "".join(f"{i % 7},{i % 5}.5,{kinds[i % 7 % 3]}\n" for i in range(90))
    )
    data = {"train": "data.csv", "label": label, "validation_fraction": 0.2, "test_fraction": 0.2}
    write_job(
        2 if outputs > 1 else 4,
        [dense(outputs)],
        data=data,
        train={"lr": 0.01, "batch": 9, "epochs": 5, "loss": loss},
    )


def test_classes_side_by_side_with_a_live_run(browser):
    write_table("kind", 3, "cross_entropy")
    results = [train(f"run{i}", *sets(train={"lr": lr})) for i, lr in enumerate([0.01, 0.9])]
    Path("live").mkdir()
    Path("live/metrics.csv").write_text(Path("run0/metrics.csv").read_text()[:300])
    text = show(browser, "run0", "run1", "live")
    for words in ("no checkpoint yet", "train.lr 0.01 0.9", "<img src=x", "Where A and C differ"):
        assert words in text
    for result in results:
        assert f"{result['best_step'] // 6} (step {result['best_step']}), validation loss" in text
    last = f"//section[starts-with(h3, 'A: Test data at step {results[0]['steps']} (')]"
    counts = browser.find_elements("xpath", f"{last}//div[@class='count']")
    assert [int(each.text) for each in counts] == sum(results[0]["test_confusion"], [])
    Path("live/metrics.csv").write_text(Path("run0/metrics.csv").read_text().split("\n")[0] + "\n")
    assert "no checkpoint yet" in show(browser, "live")


def test_the_scores_of_values(browser):
    write_table("$\\y{$", 1, "mse")
    result = train("run")
    assert f"RMSE {result['test_rmse']:#.6g}" in show(browser, "run")
    assert not browser.find_elements("css selector", ".cards img")
