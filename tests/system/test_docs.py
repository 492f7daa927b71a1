"""The manual's links lead somewhere, its policies load, and its transcripts are real."""

import re

import pytest
from harness import AGENTGUARD, SOURCE

PAGES = [SOURCE / "README.md", *sorted(SOURCE.glob("docs/**/*.md"))]


def blocks(language):
    return [
        pytest.param(text, id=page.stem)
        for page in PAGES
        for text in re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)
    ]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_every_page_is_linked():
    linked = set()
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = (page.parent / name).resolve() if name else page
            assert target.exists(), (page.name, name)
            assert not anchor or anchor in anchors(target), (page.name, name, anchor)
            linked.add(target)
    assert set(PAGES[1:]) <= linked


@pytest.mark.parametrize("text", blocks("jsonc"))
def test_a_policy_in_the_manual_loads(box, text):
    box.write("../team.json", {})
    box.cli("config", "check", box.write("policy.json", text), check=True)


@pytest.mark.parametrize("text", blocks("console"))
def test_a_transcript_in_the_manual_is_what_is_printed(box, text):
    box.write(".agentguard.json", {"read": {"allow": ["~/notes"]}})
    command, expected = text.removeprefix("$ agentguard ").split("\n", 1)
    printed = box.sh(f"{AGENTGUARD} {command}").stdout
    expected = expected.replace("/home/u/app", str(box.project)).replace("/home/u", str(box.home))
    assert printed == expected
