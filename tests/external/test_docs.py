"""The links between the pages."""

import pytest

from support import pages
from support.paths import ROOT

DOCS = sorted(str(it.relative_to(ROOT)) for it in ROOT.glob("docs/*.md"))
READMES = ["README.md", "cdk/README.md", "cli/README.md", "examples/README.md", "examples/cdk/README.md"]


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = (ROOT / page).parent / path if path else ROOT / page
    return target.exists() and (not anchor or anchor in pages.anchors(target.read_text()))


@pytest.mark.parametrize("page", READMES + DOCS)
def test_every_link_leads_to_a_file_and_a_heading(page):
    local = [link for link in pages.links(pages.read(page)) if "://" not in link]
    assert [link for link in local if not leads_somewhere(page, link)] == []


def test_the_readme_lists_every_page():
    index = pages.read("README.md").partition("\n## Docs\n")[2]
    assert set(DOCS) - set(pages.links(index)) == set()
