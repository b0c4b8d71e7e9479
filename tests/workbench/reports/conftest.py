import pytest

from tests.support.browser import chromium
from workbench.reports import html


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as started:
        yield started


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report or a page, which must ask for nothing and report no error."""
    path = tmp_path / "report.html"

    def opened(report, **options):
        path.write_text(
            report if isinstance(report, str) else html.render(report), encoding="utf-8"
        )
        browser.open(path, **options)
        return browser

    yield opened
    if path.exists():  # A test that lacks the corpus skips before it opens anything.
        browser.evaluate("0")
        assert browser.complaints == []
        assert browser.requests == [path.as_uri()]
