"""A mock of GitHub Enterprise Server with one repository, which it also serves to git.

Usage: github.py API_DESCRIPTION FOLDER_OF_REPOSITORIES

Each request and each reply is checked against the description. Only the failures that a test asks
for, and 304 for an unchanged reply, may have a status that the operation does not list. A test
steers the mock by posting to /control.
"""

import hashlib
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from openapi_schema_validator import OAS30Validator  # type: ignore[import-not-found]

Json = dict[str, Any]

with open(sys.argv[1], encoding="utf-8") as file:
    API: Json = json.load(file)
FOLDER = sys.argv[2]
ROOT = "/api/v3/repos/team/app"
TOKEN = "dummy-github-token"
GIT_LOGIN = "Basic eC1hY2Nlc3MtdG9rZW46ZHVtbXktZ2l0aHViLXRva2Vu"
PAGE_SIZE = 2
WRITERS = ["lead", "ann"]
SAMPLES = {"uri": "https://example.com/", "date-time": "2026-01-01T00:00:00Z"}

lock = threading.Lock()
# The entries of each list, by its path.
lists: dict[str, list[Json]] = {"/issues": [], "/pulls": []}
failures: list[Json] = []
violations: list[str] = []
operations: set[str] = set()


def resolve(node: Json) -> Json:
    while "$ref" in node:
        target = API
        for part in node["$ref"].split("/")[1:]:
            target = target[part]
        node = target
    return node


def filled(schema: Json, given: Any) -> Any:
    """Adds a sample of each required field that `given` lacks."""
    schema = resolve(schema)
    if given is None and schema.get("nullable"):
        return None
    if options := schema.get("oneOf") or schema.get("anyOf"):
        return filled(options[-1], given)
    if "enum" in schema and given is None:
        return schema["enum"][0]
    if schema.get("type") == "array":
        return [filled(schema["items"], entry) for entry in given or []]
    if properties := schema.get("properties"):
        given = given or {}
        names = {*schema.get("required", []), *(name for name in given if name in properties)}
        return {name: filled(properties.get(name, {}), given.get(name)) for name in sorted(names)}
    if given is not None:
        return given
    samples = {"integer": 1, "number": 1, "boolean": False, "object": {}}
    return samples.get(schema.get("type", ""), SAMPLES.get(schema.get("format", ""), "sample"))


def validate(what: str, schema: Json, value: Any) -> None:
    for error in OAS30Validator({**schema, "components": API["components"]}).iter_errors(value):
        violations.append(f"{what}: {error.json_path}: {error.message[:200]}")


def find_operation(method: str, path: str) -> Json | None:
    for template, methods in API["paths"].items():
        if method in methods and re.fullmatch(re.sub(r"{[^}]+}", "[^/]+", template), path):
            operation: Json = methods[method]
            return operation
    return None


def check_request(what: str, operation: Json, query: dict[str, str], body: Any) -> None:
    parameters = {resolve(it)["name"]: resolve(it) for it in operation.get("parameters", [])}
    for name, value in query.items():
        if name not in parameters:
            violations.append(f"{what}: it has no parameter {name}")
        else:
            schema = parameters[name]["schema"]
            validate(what, schema, int(value) if schema["type"] == "integer" else value)
    if body is not None:
        schema = resolve(operation["requestBody"]["content"]["application/json"]["schema"])
        validate(what, schema, body)
        violations.extend(f"{what}: no field {it}" for it in set(body) - set(schema["properties"]))


def tip_of(branch: str) -> str:
    command = ["git", "-C", f"{FOLDER}/team/app.git", "rev-parse", "-q", "--verify", branch]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()


def open_pull(body: Json) -> tuple[int, Any]:
    is_repeat = any(it["head"]["ref"] == body["head"] for it in lists["/pulls"])
    if is_repeat or not tip_of(body["head"]) or not tip_of(body["base"]):
        violations.append(f"a pull request was refused: {body}")
        return 422, {"message": "Validation Failed"}
    number = 100 + len(lists["/pulls"])
    ends = {end: {"ref": body[end], "sha": tip_of(body[end])} for end in ["head", "base"]}
    page = f"https://example.com/team/app/pull/{number}"
    lists["/pulls"].append({**body, **ends, "number": number, "state": "open", "html_url": page})
    return 201, lists["/pulls"][-1]


def follow_branches() -> None:
    for pull in lists["/pulls"]:
        if pull["state"] == "open" and (tip := tip_of(pull["head"]["ref"])):
            pull["head"]["sha"] = tip


def answer(method: str, path: str, query: dict[str, str], body: Any) -> tuple[int, Any]:
    """A list that is returned as it stands is cut into pages afterwards."""
    follow_branches()
    if found := re.fullmatch(r"/collaborators/(.+)/permission", path):
        return 200, {"permission": "write" if found[1] in WRITERS else "read"}
    if re.fullmatch(r"/actions/jobs/\d+/logs", path):
        return 302, None
    if found := re.fullmatch(r"(/issues|/pulls)/(\d+)", path):
        for entry in lists[found[1]]:
            if entry["number"] == int(found[2]):
                for name, value in (body or {}).items():
                    entry[name] = {"ref": value, "sha": tip_of(value)} if name == "base" else value
                return 200, entry
        return 404, {"message": "Not Found"}
    if method == "post" and path == "/pulls":
        return open_pull(body)
    if method == "post":
        comment = {"id": 9000 + sum(map(len, lists.values())), "user": {"login": "lead"}, **body}
        lists.setdefault(path, []).append(comment)
        return 201, comment
    if path == "":
        return 200, {"default_branch": "main"}
    entries = lists.get(path, [])
    if query.get("state", "all") != "all":
        entries = [entry for entry in entries if entry["state"] == query["state"]]
    if "head" in query:
        entries = [entry for entry in entries if f"team:{entry['head']['ref']}" == query["head"]]
    return 200, entries


class Handler(BaseHTTPRequestHandler):
    def handle_request(self) -> None:
        url = urlsplit(self.path)
        data = self.rfile.read(int(self.headers.get("content-length", 0)))
        if url.path.startswith("/team/app.git"):
            self.serve_git(url.path, url.query, data)
        elif url.path == "/log":
            self.reply(200, lists["log"][0]["text"].encode(), {})
        elif url.path == "/control":
            with lock:
                self.control(json.loads(data))
        elif failure := self.serve_api(url.path, dict(parse_qsl(url.query)), data):
            self.fail(failure)

    do_GET = do_POST = do_PATCH = handle_request

    def serve_api(self, path: str, query: dict[str, str], data: bytes) -> Json | None:
        """Returns the failure to answer with, if a test has asked for one."""
        method = self.command.lower()
        what = f"{self.command} {path}"
        body = json.loads(data) if data else None
        with lock:
            operation = find_operation(method, path.removeprefix("/api/v3"))
            if operation is None:
                violations.append(f"{what}: there is no such operation")
                return {"status": 404}
            operations.add(operation["operationId"])
            check_request(what, operation, query, body)
            has_token = self.headers.get("authorization") == f"Bearer {TOKEN}"
            if path.startswith(ROOT) and not has_token:
                return {"status": 401, "message": "Bad credentials"}
            failure = next((it for it in failures if re.fullmatch(it["on"], what)), None)
            if failure and not failure.get("lasts"):
                failures.remove(failure)
            if failure and not failure.get("is_done"):
                return failure
            value: Any
            status, value = 200, {}
            if path.startswith(ROOT):
                status, value = answer(method, path.removeprefix(ROOT), query, body)
            if not failure:
                self.reply_as_described(what, operation, query, status, value)
            return failure

    def reply_as_described(
        self, what: str, operation: Json, query: dict[str, str], status: int, value: Any
    ) -> None:
        headers = {"x-github-enterprise-version": "3.19.0", "location": "/log"}
        content = resolve(operation["responses"][str(status)]).get("content")
        if content is None:
            self.reply(status, b"", headers)
            return
        if isinstance(value, list):
            end = int(query.get("page", 1)) * PAGE_SIZE
            if end < len(value):
                headers["link"] = '<https://example.com/next>; rel="next"'
            value = value[end - PAGE_SIZE : end]
            if what.endswith(("/status", "/check-runs")):
                value = {"statuses": value, "check_runs": value}
        schema = content["application/json"]["schema"]
        value = filled(schema, value)
        validate(f"the reply to {what}", schema, value)
        data = json.dumps(value).encode()
        headers["etag"] = f'"{hashlib.sha256(data).hexdigest()}"'
        if self.headers.get("if-none-match") == headers["etag"]:
            operations.add("unchanged")
            self.reply(304, b"", headers)
        else:
            self.reply(status, data, headers)

    def fail(self, failure: Json) -> None:
        if failure.get("hangs"):
            print("hanging", file=sys.stderr, flush=True)
            self.rfile.read()
            return
        message = json.dumps({"message": failure.get("message", "")})
        self.reply(failure["status"], message.encode(), failure.get("headers", {}))

    def control(self, order: Json) -> None:
        if "on" in order:
            failures.append(order)
        elif "list" in order:
            lists.setdefault(order["list"], []).append(order["entry"])
        elif "pull" in order:
            follow_branches()
            lists["/pulls"][order["pull"] - 100].update(order["fields"])
        elif order.get("recovers"):
            failures.clear()
        state = {"lists": lists, "violations": violations, "operations": sorted(operations)}
        self.reply(200, json.dumps({**state, "failures": failures}).encode(), {})

    def serve_git(self, path: str, query: str, data: bytes) -> None:
        if self.headers.get("authorization") != GIT_LOGIN:
            self.reply(401, b"", {"www-authenticate": "Basic"})
            return
        variables = {
            "GIT_PROJECT_ROOT": FOLDER,
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("git-protocol", ""),
            "REMOTE_USER": "lead",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("content-encoding", ""),
        }
        output = subprocess.check_output(
            ["git", "http-backend"], input=data, env={**os.environ, **variables}
        )
        head, _, content = output.partition(b"\r\n\r\n")
        self.reply(200, content, dict(line.split(": ", 1) for line in head.decode().splitlines()))

    def reply(self, status: int, data: bytes, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in {**headers, "content-length": str(len(data))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format: str, *args: Any) -> None:
        """Keeps stderr for the lines that tests wait for."""


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
with open(f"{FOLDER}/port", "w", encoding="utf-8") as port:
    port.write(str(server.server_port))
print("listening", file=sys.stderr, flush=True)
server.serve_forever()
