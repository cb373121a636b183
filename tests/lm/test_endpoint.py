import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from agentrl_lab.lm.endpoint import KEY, KEY_IS_FOR, Endpoint, key_variable
from agentrl_lab.utils.event_loop import wait_for_all


@pytest.mark.parametrize(
    ("url", "trusted", "variable"),
    [
        ("https://api.openai.com/v1", "", "OPENAI_API_KEY"),
        ("http://api.openai.com/v1", "", None),
        ("https://api.openai.com.example.org/v1", "", None),
        ("https://api.openai.com@example.org/v1", "", None),
        ("http://127.0.0.1:8000/v1", "", KEY),
        ("https://example.org/v1", "https://example.org", KEY),
        ("http://example.org/v1", "https://example.org", None),
        ("https://example.net/v1", "https://example.org/v1", None),
        ("http://127.0.0.1:8000/v1", "https://example.org", None),
    ],
)
def test_a_key_is_only_for_its_own_host(monkeypatch, url, trusted, variable):
    monkeypatch.setenv(KEY_IS_FOR, trusted)
    assert key_variable(url) == variable


@pytest.mark.parametrize("own_key", ["", "ours"])
def test_nothing_of_openais_reaches_another_host(monkeypatch, own_key):
    for name in "API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID":
        monkeypatch.setenv(f"OPENAI_{name}", "secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: secret\nX-Gateway: secret")
    monkeypatch.setenv(KEY, own_key)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(self.headers)
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(b'{"choices": [{"message": {"content": "Hi"}}]}')

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        endpoint = Endpoint(f"http://127.0.0.1:{server.server_port}/v1", "m", 8, 0, 1, 30, 0)
        assert wait_for_all([endpoint.reply([])]) == ["Hi"]
    assert "secret" not in str(seen[0])
    assert seen[0]["Authorization"] == f"Bearer {own_key or 'none'}"
