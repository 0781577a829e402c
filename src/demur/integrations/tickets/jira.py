"""Jira Cloud, which takes an email address with its token, and Jira Data Center, which takes the token alone."""

import os
import re
from base64 import b64encode
from datetime import datetime
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec

from demur.core.build import Ticket
from demur.core.record import Record
from demur.integrations.http import Api, address, token
from demur.integrations.tickets.jira_text import to_markdown
from demur.integrations.tickets.tracker import NewTicket
from demur.views.markdown import inert_title

_CRITERIA_FIELD = re.compile(r"acceptance criteria|definition of done", re.IGNORECASE)
_CLOUD_LOGIN = (
    "JIRA_API_TOKEN, with JIRA_EMAIL. One with scopes needs JIRA_API_URL=https://api.atlassian.com/ex/jira/CLOUD_ID"
)


class _Issue(Record, frozen=True):
    key: str
    fields: dict[str, Any] = msgspec.field(default_factory=dict)
    names: dict[str, str] | None = None


class _Found(Record, frozen=True):
    issues: list[_Issue]


class Jira:
    lag = 600
    """Its search can be minutes behind."""

    def __init__(self, project: str | None, issue_type: str) -> None:
        self.site, self.issue_type = address("JIRA_URL"), issue_type
        self.project = project or os.environ.get("JIRA_PROJECT")
        secret, email = token("JIRA_API_TOKEN"), os.environ.get("JIRA_EMAIL", "").strip()
        self.cloud = bool(email) or self.site.endswith(".atlassian.net")
        root = address("JIRA_API_URL") or self.site
        if self.cloud:
            basic = secret and b64encode(f"{email}:{secret}".encode()).decode()
            self.api = Api("Jira", f"{root}/rest/api/3", _CLOUD_LOGIN, basic, "Basic")
        else:
            self.api = Api("Jira", f"{root}/rest/api/2", "JIRA_API_TOKEN", secret)

    @property
    def destination(self) -> str | None:
        return self._page(self.project) if self.site and self.project else None

    def serves(self, reference: re.Match[str]) -> bool:
        url = reference.groupdict().get("url") or self.site
        return bool(self.site) and urlsplit(url).hostname == urlsplit(self.site).hostname

    def read(self, reference: re.Match[str]) -> Ticket:
        issue = self.api.get(f"/issue/{quote(reference['id'], safe='')}", _Issue, expand="names")
        parts = [to_markdown(issue.fields.get("description"))]
        for field, name in (issue.names or {}).items():
            if _CRITERIA_FIELD.search(name) and (text := to_markdown(issue.fields.get(field))):
                parts.append(f"## {name}\n\n{_as_list(text)}")
        return Ticket(issue.key, str(issue.fields.get("summary") or issue.key), "\n\n".join(parts))

    def create(self, draft: NewTicket) -> str:
        fields = {
            "project": {"key": self.project},
            "issuetype": {"name": self.issue_type},
            "summary": inert_title(draft.title),
            "description": _document(draft) if self.cloud else _wiki(draft),
        }
        return self._page(self.api.send("POST", "/issue", _Issue, {"fields": fields}).key)

    def find(self, marker: str, since: datetime) -> str | None:
        path, query = "/search/jql" if self.cloud else "/search", f'description ~ "{marker}" ORDER BY created ASC'
        issues = self.api.get(path, _Found, jql=query, fields="summary", maxResults=1).issues
        return self._page(issues[0].key) if issues else None

    def _page(self, key: str) -> str:
        return f"{self.site}/browse/{key}"


def _as_list(text: str) -> str:
    """A field for criteria often holds one a line, with no bullets."""
    if re.search(r"(?m)^\s*(([-*•|]|#+|\d+[.)])\s|\||```)", text):
        return text
    return "\n".join(f"- {line.strip()}" for line in text.splitlines() if line.strip())


def _document(draft: NewTicket) -> dict[str, Any]:
    blocks = (("codeBlock", draft.details), ("paragraph", draft.footer))
    content = [{"type": kind, "content": [{"type": "text", "text": text}]} for kind, text in blocks]
    return {"type": "doc", "version": 1, "content": content}


def _wiki(draft: NewTicket) -> str:
    details = re.sub(r"(?i)\{(?=noformat)|\[(?=~)", "\\g<0>\u2060", draft.details)
    return f"{{noformat}}\n{details}\n{{noformat}}\n\n{draft.footer}"
