"""A stand-in for the part of GitHub's API that keeps a pull request's comments."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

REPOSITORY, NUMBER = "shop/app", 7
ISSUES = f"/repos/{REPOSITORY}/issues"
COMMENT_CHARACTERS = 65_536
BOT = "github-actions[bot]"
# A token, and whose it is.
LOGINS = {"workflow": BOT, "fork": BOT, "personal": "maintainer"}


class GitHub:
    def __init__(self):
        self.url = ""
        self.comments = []
        # So many writes take effect, and are answered with an error all the same.
        self.lost_answers = 0

    def add(self, login, body):
        number = 1000 + len(self.comments)
        user = {"login": login} if login else None
        self.comments.append({"id": number, "user": user, "body": body, "html_url": f"{self.url}/pull#{number}"})
        return self.comments[-1]

    def only_body(self):
        [comment] = self.comments
        return comment["body"]

    def answer(self, method, url, token, request):
        if token not in LOGINS:
            return 401, {"message": "Bad credentials"}
        if (method, url.path) == ("POST", "/graphql") and request["query"] == "{ viewer { login } }":
            return 200, {"data": {"viewer": {"login": LOGINS[token]}}}
        if (method, url.path) == ("GET", f"{ISSUES}/{NUMBER}/comments"):
            query = dict(parse_qsl(url.query))
            size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
            return 200, self.comments[(page - 1) * size : page * size]
        if token == "fork":
            return 403, {"message": "Resource not accessible by integration"}
        status, answer = self._write(method, url.path, LOGINS[token], request["body"])
        if self.lost_answers:
            self.lost_answers -= 1
            return 502, {"message": "Server Error"}
        return status, answer

    def _write(self, method, path, login, body):
        if len(body) > COMMENT_CHARACTERS:
            return 422, {"message": "Validation Failed"}
        if (method, path) == ("POST", f"{ISSUES}/{NUMBER}/comments"):
            return 201, self.add(login, body)
        if method == "PATCH" and (match := re.fullmatch(rf"{ISSUES}/comments/(\d+)", path)):
            # As on GitHub, write access is enough to edit anybody's comment.
            [comment] = [it for it in self.comments if it["id"] == int(match[1])]
            comment["body"] = body
            return 200, comment
        return 404, {"message": "Not Found"}


@contextmanager
def started():
    github = GitHub()

    class Handler(BaseHTTPRequestHandler):
        def serve(self):
            request = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
            token = self.headers.get("Authorization", "").removeprefix("Bearer ")
            status, answer = github.answer(self.command, urlsplit(self.path), token, request)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        do_GET = do_POST = do_PATCH = serve

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        github.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield github
        finally:
            server.shutdown()
