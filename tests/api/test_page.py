import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=120_000)


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_default_timeout(120_000)
        yield page


def test_the_page_shows_a_job_as_text_plots_it_live_and_cancels_it(service, finished, page):
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))

    page.goto(service.url)
    page.fill("#token", "wrong")
    page.press("#token", "Enter")
    expect(page.locator("#trouble")).to_have_text("That token is wrong.")
    page.goto(f"{service.url}/#token={service.token}&job={finished.id}")
    name = finished.status().name
    expect(page.locator("#name")).to_have_text(name)
    assert service.token not in page.url
    assert page.locator("img, b").count() == 0
    assert page.title() == "baofield"

    def heights(plot):
        points = page.locator(f"#{plot} polyline").first.get_attribute("points")
        return [float(point.split(",")[1]) for point in points.split()]

    beta = finished.draws()["beta"][0]
    assert len(heights("trace")) == len(beta)
    assert heights("trace").index(min(heights("trace"))) == beta.argmax()
    assert heights("autocorrelation")[0] == min(heights("autocorrelation"))
    expect(page.locator("#posterior polyline")).to_have_count(2)
    page.select_option("#parameter", "acceptance_rate")
    expect(page.locator("#posterior-caption")).to_contain_text("acceptance_rate")
    with page.expect_download() as download:
        page.get_by_role("button", name="result.json").click()
    assert "onerror" in download.value.path().read_text()

    live = service.client.submit(service.endless(name="live"))
    # A change of state rebuilds the list, which would lose a click that is under way.
    page.locator("#jobs button", has_text=live.id).get_by_text("running").click()
    expect(page.locator("#posterior-caption")).to_have_text(
        "Posterior of β, by chain (provisional)"
    )
    trace = page.locator("#trace polyline").first
    expect(trace).not_to_have_attribute("points", trace.get_attribute("points"))
    page.click("#cancel")
    expect(page.locator("#state")).to_have_text("cancelled")
    assert live.status().state == "cancelled"
    live.cancel()  # It returns once the processes have gone.
    assert errors == []
    assert all(url.removeprefix("blob:").startswith(service.url) for url in requests)
