"""A loopback server that answers the real `huggingface_hub` client as the Hub does, and can be told to misbehave."""

import base64
import hashlib
import json
import re
import threading
import time
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlencode, urlsplit

USERS = {"hf_operatorSECRET": "operator", "hf_aliceSECRET": "alice", "hf_bobSECRET": "bob"}
OPERATOR_TOKEN, ALICE_TOKEN, BOB_TOKEN = USERS
BROWSER_TOKEN = "hf_oauth_operatorSECRET"
"""What `hf auth login` gives the operator."""
LONGEST_LIST = 1000
_GATED = 403, {"error": "Gated"}, {"X-Error-Code": "GatedRepo"}
_BAD_TOKEN = "Invalid credentials in Authorization header"
_ROUTE = re.compile(
    r"/(?P<api>api/)?(?:(?P<kind>model|dataset|space)s/)?(?P<repo>[^/]+/[^/]+)(?:/(?P<verb>[\w-]+)/?(?P<rest>.*))?"
)


@dataclass
class Repo:
    commits: dict = field(default_factory=dict)
    head: str = ""
    private: bool = False
    gated: bool = False
    variables: dict = field(default_factory=dict)
    secrets: dict = field(default_factory=dict)

    @property
    def files(self):
        return self.commits[self.head]

    def commit(self, files):
        self.head = hashlib.sha1(uuid.uuid4().bytes).hexdigest()
        self.commits[self.head] = files
        return self


@dataclass
class Token:
    user: str
    role: str | None = "write"
    repos: tuple = ()
    """All that a fine-grained token may write, and the only private repos that it may read."""
    reads_gated: bool = True

    def owns(self, repo):
        return self.user == "operator" and (self.role != "fineGrained" or repo in self.repos)

    def passes(self, repo):
        return not repo.gated or (self.user == "operator" and self.reads_gated)


_NOBODY = Token(user=None)


@dataclass
class Fault:
    pattern: str
    status: int | None = None
    """None closes the connection with no answer."""
    times: float = 1
    lands: bool = False
    """The request takes effect, and only its answer is lost."""
    delay: float = 0
    headers: dict = field(default_factory=dict)


class StandInHub(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.faults, self.requests = {}, [], []
        self.tokens = {token: Token(user) for token, user in USERS.items()} | {BROWSER_TOKEN: Token("operator", None)}
        """One that is deleted has expired."""
        self.bytes_received = self.bytes_sent = 0
        self.commit_sizes, self._commit_bytes = [], 0
        """For each commit, the bytes of its request and of those that prepared it."""
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()

    def add_repo(self, kind, name, files=None, **settings):
        self.repos[kind, name] = Repo(**settings).commit(dict(files or {}))
        return self.repos[kind, name]

    def fine_grained(self, *repos, reads_gated=True):
        """Returns a new token of the operator's for these repos alone."""
        token = f"hf_{uuid.uuid4().hex}SECRET"
        self.tokens[token] = Token("operator", "fineGrained", repos, reads_gated)
        return token

    def fail(self, pattern, status=None, **how):
        self.faults.append(Fault(pattern, status, **how))

    def environment(self, home):
        """For a process whose only Hub is this one."""
        return {"HF_ENDPOINT": self.url, "HF_HOME": str(home), "HF_TOKEN": OPERATOR_TOKEN, "HF_HUB_DISABLE_XET": "1"}

    def handle_error(self, request, client_address):
        pass  # Clients that time out on purpose leave broken pipes.

    def answer(self, method, path, query, body, token):
        self._commit_bytes += len(body)
        if path.startswith(("/.well-known/", "/oauth/")):
            return self._sign_in(path, query)
        if token is None or (path == "/api/whoami-v2" and not token.user):  # Even on a public repo.
            return 401, {"error": _BAD_TOKEN}, {"X-Error-Message": _BAD_TOKEN}
        if path == "/api/whoami-v2":
            about = {"accessToken": {"role": token.role}} if token.role else {}
            return 200, {"type": "user", "name": token.user, "auth": about}
        if path == "/api/validate-yaml":
            return 200, {}
        if path == "/api/repos/create":
            return self._create(json.loads(body), token)
        route = _ROUTE.fullmatch(path)
        repo = route and self.repos.get((route["kind"] or "model", route["repo"]))
        if not repo or (repo.private and not token.owns(route["repo"])):
            return 404 if token.user else 401, {"error": "Not found"}, {"X-Error-Code": "RepoNotFound"}
        verb, (revision, _, file) = route["verb"], (route["rest"] or "main").partition("/")
        writes = (method == "POST" and verb != "paths-info") or path.endswith("/auth-check/write")
        if writes and not token.owns(route["repo"]):
            return 403, {"error": "Forbidden"}
        if verb in ("variables", "secrets"):
            if method == "POST":
                getattr(repo, verb)[json.loads(body)["key"]] = json.loads(body)["value"]
            return 200, {key: {"value": value} for key, value in repo.variables.items()}
        if verb == "auth-check":
            return (200, {}) if token.passes(repo) else _GATED
        sha = repo.head if revision == "main" else revision
        if sha not in repo.commits:
            return 404, {"error": "No such revision"}, {"X-Error-Code": "RevisionNotFound"}
        if verb == "commit":
            return self._commit(repo, route, body)
        if verb == "preupload":
            files = json.loads(body)["files"]
            return 200, {"files": [{"path": f["path"], "uploadMode": "regular", "shouldIgnore": False} for f in files]}
        if verb == "tree":
            return self._tree(repo.commits[sha], file, path, query)
        return self._read(repo, route["repo"], verb, sha, file, query, token)

    def _sign_in(self, path, query):
        """Signs Alice in at once, by OpenID Connect's code flow. Her profile comes as it is, not in a signed token."""
        if path == "/oauth/authorize":
            back = f"{query['redirect_uri']}&{urlencode({'code': 'code', 'state': query['state']})}"
            return 302, b"", {"Location": back}
        if path == "/oauth/token":
            user = {"name": "Alice", "preferred_username": "alice", "profile": "", "picture": ""}
            return 200, {"access_token": ALICE_TOKEN, "token_type": "bearer", "expires_in": 28800, "userinfo": user}
        return 200, {
            "issuer": self.url,
            "authorization_endpoint": f"{self.url}/oauth/authorize",
            "token_endpoint": f"{self.url}/oauth/token",
        }

    def _create(self, request, token):
        if not token.owns("a new repo"):
            return 403, {"error": "Forbidden"}
        kind, name = request.get("type", "model"), f"{request['organization']}/{request['name']}"
        exists = (kind, name) in self.repos
        if not exists:
            self.add_repo(kind, name, {".gitattributes": b""}, private=request.get("visibility") == "private")
        return 409 if exists else 200, {"url": f"{self.url}/{kind}s/{name}"}

    def _commit(self, repo, route, body):
        files = dict(repo.files)
        self.commit_sizes.append(self._commit_bytes)
        self._commit_bytes = 0
        for line in map(json.loads, body.splitlines()):
            key, value = line["key"], line["value"]
            if key == "header" and value.get("parentCommit", repo.head) != repo.head:
                return 412, {"error": "A commit has happened since"}
            if key == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            if key == "deletedFile" and files.pop(value["path"], None) is None:
                return 404, {"error": "A file with this name doesn't exist"}, {"X-Error-Code": "EntryNotFound"}
        sha = repo.commit(files).head
        return 200, {"commitOid": sha, "commitUrl": f"{self.url}/{route['kind']}s/{route['repo']}/commit/{sha}"}

    def _tree(self, files, folder, address, query):
        """Lists one level unless it is asked for all, and gives a long list in pages."""
        prefix, entries = f"{folder}/" if folder else "", {}
        for path in sorted(path for path in files if path.startswith(prefix)):
            child = prefix + path.removeprefix(prefix).partition("/")[0]
            entries[child] = None
            if query.get("recursive", "").lower() == "true":
                entries |= {path.rpartition("/")[0]: None, path: None}
        entries.pop(folder, None)
        if folder and not entries:
            return 404, {"error": "No such folder"}, {"X-Error-Code": "EntryNotFound"}
        start = int(query.get("cursor", 0))
        following = f"{self.url}{address}?{urlencode(query | {'cursor': start + LONGEST_LIST})}"
        headers = {"Link": f'<{following}>; rel="next"'} if start + LONGEST_LIST < len(entries) else {}
        return 200, [_entry(files, path) for path in list(entries)[start : start + LONGEST_LIST]], headers

    def _read(self, repo, name, verb, sha, file, query, token):
        files = repo.commits[sha]
        if verb in (None, "revision") and query.get("expand") == "sha":
            return 200, {"id": name, "sha": sha}
        if verb in (None, "revision"):
            siblings = [{"rfilename": path, "size": len(content)} for path, content in files.items()][:LONGEST_LIST]
            about = {"private": repo.private, "gated": "manual" if repo.gated else False}
            return 200, {"id": name, "sha": sha, "siblings": siblings} | about
        missing = 404, {"error": "No such file"}, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": sha}
        if verb == "paths-info":
            inside = [path for path in files if not file or path.startswith(file + "/")]
            listing = [{"type": "file", "path": path, "oid": sha, "size": len(files[path])} for path in inside]
            return (200, listing) if listing else missing
        if not token.passes(repo):
            return _GATED
        if verb != "resolve" or file not in files:
            return missing
        return 200, files[file], {"X-Repo-Commit": sha, "ETag": f'"{hashlib.sha1(files[file]).hexdigest()}"'}


def _entry(files, path):
    if path not in files:
        return {"type": "directory", "path": path, "oid": "0" * 40, "size": 0}
    oid = hashlib.sha1(b"blob %d\0%b" % (len(files[path]), files[path])).hexdigest()
    return {"type": "file", "path": path, "oid": oid, "size": len(files[path])}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = {name: values[-1] for name, values in parse_qs(urlsplit(self.path).query).items()}
        sent = self.headers.get("Authorization", "").removeprefix("Bearer ")
        token = hub.tokens.get(sent) if sent else _NOBODY
        with hub.lock:
            hub.bytes_received += len(body)
            hub.requests.append((self.command, path, token and token.user))
            fault = next((f for f in hub.faults if f.times > 0 and re.search(f.pattern, path)), None)
            if fault is None or fault.lands:
                status, content, *headers = hub.answer(self.command, path, query, body, token)
            if fault:
                fault.times -= 1
                status, content, headers = fault.status, {"error": "Injected"}, [fault.headers]
        time.sleep(fault.delay if fault else 0)
        if status is None:
            return
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        hub.bytes_sent += len(content)
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **(headers[0] if headers else {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_HEAD = do_POST = do_GET

    def log_message(self, *arguments):
        pass
