"""Keeps one comment on a pull request."""

import itertools
import json
import os
import time
import urllib.error
import urllib.request
from http.client import HTTPException
from typing import Any

PAGE = 100
PAUSES = (1, 3)
TIMEOUT_SECONDS = 30


class NoComment(Exception):
    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status


class Comments:
    def __init__(self, token: str, number: int) -> None:
        self._token = token
        self._issues = "{GITHUB_API_URL}/repos/{GITHUB_REPOSITORY}/issues".format_map(os.environ)
        self._all = f"{self._issues}/{number}/comments"

    def put(self, marker: str, text: str) -> str:
        """Returns the comment's address."""
        for pause in PAUSES:
            try:
                return self._put(marker, text)
            except NoComment as error:
                if error.status and error.status < 500:
                    raise
            # The write may have landed, so the next attempt looks again too.
            time.sleep(pause)
        return self._put(marker, text)

    def _put(self, marker: str, text: str) -> str:
        ours = self._find(marker)
        method, url = ("PATCH", f"{self._issues}/comments/{ours}") if ours else ("POST", self._all)
        return str(self._call(method, url, {"body": marker + text})["html_url"])

    def _find(self, marker: str) -> int | None:
        # Anybody can paste the marker, and a token that may comment may also edit other people's comments.
        login = self._login()
        for page in itertools.count(1):
            comments = self._call("GET", f"{self._all}?per_page={PAGE}&page={page}")
            for it in comments:
                if (it["user"] or {}).get("login") == login and it["body"].startswith(marker.strip()):
                    return int(it["id"])
            if len(comments) < PAGE:
                break
        return None

    def _login(self) -> str:
        # REST's /user refuses the token of a workflow or an app.
        answer = self._call("POST", os.environ["GITHUB_GRAPHQL_URL"], {"query": "{ viewer { login } }"})
        if errors := answer.get("errors"):
            raise NoComment(f"GitHub did not say whose token this is: {errors[0]['message']}")
        return str(answer["data"]["viewer"]["login"])

    def _call(self, method: str, url: str, body: object = None) -> Any:
        headers = {"Accept": "application/vnd.github+json", "Content-Type": "application/json"}
        request = urllib.request.Request(url, json.dumps(body).encode() if body else None, headers, method=method)
        request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        try:
            with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            raise NoComment(f"GitHub answered {error.code}: {_message(error)}", error.code) from None
        except (OSError, HTTPException, json.JSONDecodeError) as error:
            raise NoComment(f"GitHub did not answer: {error}") from None


def _message(error: urllib.error.HTTPError) -> str:
    try:
        return str(json.load(error)["message"])
    except (OSError, HTTPException, ValueError, KeyError):
        return error.reason
