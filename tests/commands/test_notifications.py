import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.util import find_spec

import pytest
from command_inputs import LINE, MONTHLY, B, months
from support import contents, require

FAILING = "checks: [{require: r2 > 0.99}]\n"


@pytest.fixture
def receiver():
    require(find_spec("apprise"), "Apprise is not installed")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.messages, server.status, server.url = [], 200, f"json://me:hunter2@127.0.0.1:{server.server_port}/t0ken"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("more", "data", "when", "kinds"),
    [
        ("", B, "[failure, alert]", []),
        ("", B, "success", ["success"]),
        (FAILING, B, "[failure, alert]", ["warning"]),
        (FAILING, B, "failure", []),
        ("", B + "7,?\n", "[failure, alert]", ["failure"]),
        ("", B + "7,?\n", "success", []),
    ],
)
def test_each_event_is_sent_only_on_request(cli, receiver, more, data, when, kinds):
    cli.run(LINE + more + f"notify: {{urls: '{receiver.url}', when: {when}}}", {"b.csv": data})
    assert [message["type"] for message in receiver.messages] == kinds


def test_a_backfill_sends_one_message(cli, receiver):
    config = MONTHLY + FAILING + f"notify: {{urls: '{receiver.url}'}}"
    cli.run(config, {"months.csv": months([2, 2])}, "--period", "2020-01..2020-02")
    (message,) = receiver.messages
    assert "2020-01: " in message["message"] and "2020-02: " in message["message"]


@pytest.mark.parametrize("scheme", ["json", "nonsense"])
def test_a_failed_notification_loses_no_report_and_shows_no_secret(cli, receiver, scheme):
    receiver.status = 400
    url = receiver.url.replace("json", scheme)
    done = cli.run(LINE + f"notify: {{urls: '{url}', when: success}}", {"b.csv": B})
    assert (done.code, done.results["models"]["line"]["n"]) == (0, 6)
    assert "notification" in done.stderr
    everything = (done.stdout + done.stderr).encode() + b"".join(contents(done.folder).values())
    assert b"hunter2" not in everything and b"t0ken" not in everything
    assert cli("validate").code == (2 if scheme == "nonsense" else 0)


def test_text_from_the_data_stays_text(cli, receiver):
    cli.run(LINE + f"notify: {{urls: '{receiver.url}?format=html'}}", {"b.csv": B + "7,<b>@everyone <!here>\n"})
    (message,) = receiver.messages
    assert "everyone" in message["message"]
    assert not [markup for markup in ("<b>", "@everyone", "<!here>") if markup in message["message"]]
