"""The manual's tables are checked against the code."""

import re
from pathlib import Path

from demur.records.policy import Policy, Table

ROOT = Path(__file__).parent.parent


def test_every_policy_key_is_documented():
    documented = set(re.findall(r"`\w+\.(\w+)`", (ROOT / "docs/policy.md").read_text()))
    keys = {key for table in Table.__subclasses__() if table is not Policy for key in table.__struct_encode_fields__}
    assert keys <= documented


def test_links_lead_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\(([^):#]+)(?:#[^)]*)?\)", page.read_text())]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
