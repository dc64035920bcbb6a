"""`std.web`, against web servers on loopback."""

import gzip
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from urllib.parse import parse_qs, urlsplit

import pytest
from swarmlang.stdlib.web_client import is_public

import swarmlang
from tests.support.server import completion

ARTICLE = "<p>The café by the harbour opens at seven, and its bread is gone by nine.</p>"
PAGE = f"""<html><body><nav><a href="/">Site menu</a></nav><script>track()</script>
<article><h1>Harbour news</h1>{ARTICLE * 5}<p>See <a href="/more">the archive</a> too.</p></article>
</body></html>"""
HTML, JSON = {"Content-Type": "text/html"}, {"Content-Type": "application/json"}
ALLOW = 'allow = ["127.0.0.1"]'
QUERY = "fish & chips #1 = 100%?"


class Handler(BaseHTTPRequestHandler):
    """Sends no Content-Length, so a client learns a page's size only by reading it.

    A list of pages is served in turn.
    """

    def do_GET(self):
        url = urlsplit(self.path)
        self.server.seen.append((url.path, parse_qs(url.query), self.headers))
        page = self.server.pages.get(url.path, (404, {}, b""))
        status, headers, body = page.pop(0) if isinstance(page, list) else page
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if body is None:
            self.server.closing.wait()
        self.wfile.write(body.encode() if isinstance(body, str) else body or b"")

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(address):
    with ThreadingHTTPServer((address, 0), Handler) as server:
        server.pages, server.seen = {"/": (200, HTML, PAGE)}, []
        server.closing, server.handle_error = threading.Event(), lambda *_: None
        server.url = f"http://{address}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture
def site():
    with serving("127.0.0.1") as server:
        yield server


def run(project, recipe, given):
    return project.load(f"""
        import std.web
        op All -> any {{
          gather values: any
          value = {{{{ values }}}}
        }}
        swarm S {{
          input given: text
          node = web.{recipe.replace("_,", "{{ input.given }},")}
          all = All()
          node -> all
          output all
        }}
    """).run(given=given)


def fetched(project, url, settings=ALLOW):
    result = run(project, f"Fetch(_, {settings})", url)
    assert not result.warnings
    return result.output[0]


def refusal(project, url, settings=ALLOW):
    result = run(project, f"Fetch(_, {settings})", url)
    assert result.output == []
    return result.warnings[0]


def test_a_page_comes_as_its_main_text(project, site):
    text = fetched(project, site.url)
    assert "café by the harbour" in text and f"[the archive]({site.url}/more)" in text
    assert "Site menu" not in text and "track()" not in text
    assert "[cut: " in fetched(project, site.url, f"max_characters = 30, {ALLOW}")


@pytest.mark.parametrize(
    "media_type, body, wanted",
    [
        ("text/html; charset=koi8-r", "<html><body><p>Гавань</p>".encode("koi8-r"), "Гавань"),
        ("text/html", b"<!doctype html><html><p>Short.</p>", "Short."),
        ("text/html; charset=utf8mb4", "<html><body><p>café</p>".encode(), "café"),
        ("text/html; charset=iso-8859-1", b"<html><body><p>it\x92s \x805</p>", "it’s €5"),
        ("text/plain; charset=latin-1", "déjà vu".encode("latin-1"), "déjà vu"),
        ("text/csv", b"boat,seats\nTern,12\n", "| Tern | 12 |"),
        ("application/json", b'{"seats": 12}', '"seats": 12'),
    ],
)
def test_the_servers_type_and_charset_are_followed(project, site, media_type, body, wanted):
    site.pages["/"] = (200, {"Content-Type": media_type}, body)
    assert wanted in fetched(project, site.url)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "2130706433"])
def test_loopback_is_refused_by_default_however_it_is_spelled(project, site, host):
    warning = refusal(project, f"http://{host}:{site.server_port}/", "")
    assert "not a public address" in warning or "not a canonical" in warning
    assert site.seen == []


def test_a_redirect_is_checked_like_the_first_address(project, site):
    with serving("127.0.0.2") as inner:
        site.pages["/away"] = (302, {"Location": inner.url}, "")
        assert "127.0.0.2 is not a public address" in refusal(project, f"{site.url}/away")
        assert inner.seen == []
        assert "harbour" in fetched(project, f"{site.url}/away", 'allow = ["127.0.0.0/30"]')


@pytest.mark.parametrize(
    "addresses, public",
    [
        ("8.8.8.8 2606:4700::1 ::ffff:8.8.8.8 64:ff9b::808:808", True),
        ("127.9.9.9 10.0.0.1 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 0.0.0.0", False),
        ("224.0.0.1 255.255.255.255 :: ::1 fe80::1 fc00::1 fec0::1 ff0e::1 2001::1", False),
        ("::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:a00:1::", False),
    ],
)
def test_the_rule_for_addresses(addresses, public):
    assert [a for a in addresses.split() if is_public(ip_address(a)) != public] == []


def test_only_http_is_fetched(project, site):
    private = project.write("private.txt", "swordfish").as_uri()
    site.pages["/away"] = (302, {"Location": private}, "")
    for url in (private, "private.txt", "http://", "http://[", f"{site.url}/away"):
        assert "not an http:// or https:// URL" in refusal(project, url)


@pytest.mark.parametrize(
    "page, cause",
    [
        ((200, HTML, "a" * 200_000), "limit of 100,000 bytes"),
        ((200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(10**7))), "limit of 100,000"),
        ((302, {"Location": "/"}, ""), "redirects more than 5 times"),
        ((503, HTML, PAGE), "answered 503"),
        ((200, HTML, "<html><body><script>draw()</script></body></html>"), "no text was found"),
    ],
    ids=["large", "compressed", "loop", "status", "empty"],
)
def test_a_failure_is_a_warning_with_its_cause_and_no_secret(project, site, page, cause):
    site.pages["/"] = page
    url = site.url.replace("//", "//user:swordfish@") + "/?key=swordfish"
    warning = refusal(project, url, f"max_bytes = 100000, {ALLOW}")
    assert cause in warning and "swordfish" not in warning


def test_a_page_that_never_ends_is_given_up(project, site):
    site.pages["/"] = (200, HTML, None)
    assert "took over 0.2 s" in refusal(project, site.url, f"seconds = 0.2, {ALLOW}")


def test_searxng(project, site):
    hits = [{"title": f"T{n}", "url": f"http://t.example/{n}", "content": "C"} for n in range(4)]
    site.pages["/search"] = (200, JSON, json.dumps({"results": hits}))
    result = run(project, f'Search(_, 2, "searxng", "{site.url}/search")', QUERY)
    assert [hit["title"] for hit in result.output[0]] == ["T0", "T1"]
    assert result.output[0][0] == {"title": "T0", "url": "http://t.example/0", "snippet": "C"}
    assert site.seen[0][1] == {"q": [QUERY], "format": ["json"]}
    with pytest.raises(swarmlang.SetupError, match="not search results"):
        run(project, f'Search(_, 2, "searxng", "{site.url}")', "q")


@pytest.fixture
def search(project, site, monkeypatch):
    monkeypatch.setenv("BRAVE_API_KEY", "swordfish")
    monkeypatch.setattr("swarmlang.stdlib.web_search.WAITS", [0.001] * 3, raising=False)

    def ask(provider, *pages):
        site.pages["/"] = [(status, JSON, json.dumps(body)) for status, body in pages]
        return run(project, f'Search(_, 2, "{provider}", "{site.url}")', "q")

    return ask


def test_a_busy_provider_is_asked_again(search):
    found = {"web": {"results": [{"url": "http://t.example", "description": "It&#x27;s"}]}}
    assert search("brave", (429, {}), (503, {}), (200, found)).output[0][0]["snippet"] == "It's"


@pytest.mark.parametrize(
    ("provider", "pages", "phrase"),
    [
        ("brave", [(422, {"error": {"code": "SUBSCRIPTION_TOKEN_INVALID"}})], "the key"),
        ("brave", [(402, {})], "402"),
        ("brave", [(429, {})] * 4, "429"),
        ("searxng", [(403, {})], "JSON format"),
    ],
)
def test_a_provider_that_serves_no_query_stops_the_job(search, provider, pages, phrase):
    with pytest.raises(swarmlang.SetupError, match=phrase):
        search(provider, *pages)


def test_a_search_that_failed_does_not_pass_for_one_that_found_nothing(search):
    blocked = {"results": [], "unresponsive_engines": [["google", "CAPTCHA"]]}
    assert "CAPTCHA" in search("searxng", (200, blocked)).warnings[0]
    assert "422" in search("brave", (422, {"error": {"code": "VALIDATION"}})).warnings[0]
    assert search("searxng", (200, {"results": [], "unresponsive_engines": []})).output == [[]]


def test_brave_gets_its_key_and_nobody_else_does(project, site, monkeypatch):
    recipe = f'Search(_, provider = "brave", url = "{site.url}/api", api_key_env = "SEARCH_KEY")'
    with pytest.raises(swarmlang.SetupError, match="SEARCH_KEY"):
        run(project, recipe, QUERY)
    assert site.seen == []
    monkeypatch.setenv("SEARCH_KEY", "swordfish")
    hit = {"title": "T", "url": "http://t.example", "description": "D"}
    site.pages["/api"] = (200, JSON, json.dumps({"web": {"results": [hit]}}))
    assert run(project, recipe, QUERY).output[0][0]["snippet"] == "D"
    assert site.seen[0][2]["X-Subscription-Token"] == "swordfish"
    site.pages["/api"] = (302, {"Location": "/"}, "")
    with pytest.raises(swarmlang.SetupError, match="answered 302"):
        run(project, recipe, QUERY)
    assert [path for path, _, _ in site.seen] == ["/api", "/api"]


def test_the_keyless_provider_through_its_library(project, site, monkeypatch):
    """The library is left with one engine, whose address is the server on loopback."""
    from ddgs.engines import ENGINES

    engine = ENGINES["text"]["duckduckgo"]
    monkeypatch.setitem(ENGINES, "text", {"duckduckgo": engine})
    monkeypatch.setattr(engine, "search_url", site.url)
    hit = '<div class="body"><h2>Chips</h2><a href="http://t.example/">Fried fish</a></div>'
    site.pages["/"] = (200, HTML, f"<html><body>{hit}</body></html>")
    found = run(project, "Search(_,)", QUERY).output[0]
    assert found == [{"title": "Chips", "url": "http://t.example/", "snippet": "Fried fish"}]
    assert site.seen[0][1]["q"] == [QUERY]


def test_a_query_with_no_results_is_not_a_failure(project, site, monkeypatch):
    from ddgs.engines import ENGINES

    engine = ENGINES["text"]["duckduckgo"]
    monkeypatch.setitem(ENGINES, "text", {"duckduckgo": engine})
    monkeypatch.setattr(engine, "search_url", site.url)
    hit = '<div class="body"><h2>Rain</h2><a href="http://t.example/">Wet</a></div>'
    site.pages["/"] = [(200, HTML, f"<html><body>{body}</body></html>") for body in ("", hit)]
    result = run(project, "Search(_,)", "xqzzy")
    assert (result.output, result.warnings) == ([[]], [])


def test_an_engine_that_blocks_every_search_stops_the_job(project, site, monkeypatch):
    from ddgs.engines import ENGINES

    engine = ENGINES["text"]["duckduckgo"]
    monkeypatch.setitem(ENGINES, "text", {"duckduckgo": engine})
    monkeypatch.setattr(engine, "search_url", site.url)
    site.pages["/"] = (429, HTML, "")
    assert "No results" in run(project, "Search(_,)", "q").warnings[0]
    with pytest.raises(swarmlang.SetupError, match="20 searches in a row"):
        project.load(concurrency=1).run_all({"given": str(n)} for n in range(100))
    assert len(site.seen) < 50  # each search, and the common query after it


def test_links_are_found_without_the_punctuation_around_them(project):
    text = "See https://a.example/x?y=1, (http://b.example/A_(b)) or [c](https://c.example/). "
    found = run(project, "Links(_,)", text * 2 + "https://d.example").output
    assert found == ["https://a.example/x?y=1", "http://b.example/A_(b)", "https://c.example/"]


def test_as_a_tool_fetch_lets_a_model_choose_only_the_url(project, server, site):
    def answer(call):
        if call.body["messages"][-1]["role"] == "tool":
            return call.prompt
        function = {"name": "Fetch", "arguments": json.dumps({"url": site.url})}
        calls = [{"id": "1", "type": "function", "function": function}]
        return completion(None, "tool_calls", tool_calls=calls)

    def read_by_the_model(settings):
        return (
            project.load(f"""
            import std.reason
            import std.web
            swarm S {{
              browse = reason.ReAct([web.Fetch({settings})], task = "Look it up.")
              output browse
            }}
        """)
            .run()
            .output
        )

    server.answer = answer
    assert "not a public address" in read_by_the_model("") and site.seen == []
    assert list(server.calls[0].body["tools"][0]["function"]["parameters"]["properties"]) == ["url"]
    assert "café by the harbour" in read_by_the_model(ALLOW)


def test_an_offline_job_asks_no_site(project, site):
    site.pages["/"] = (200, HTML, PAGE)
    project.spec(f"""
        import std.web
        swarm S {{ page = web.Fetch("{site.url}", {ALLOW})\n output page }}
    """)
    project.swarm("run s.swarm --offline").failed_with("the cache doesn't have this page")
    assert site.seen == []
    assert project.ok("run s.swarm --cache").out == project.ok("run s.swarm --offline").out
    assert len(site.seen) == 1
