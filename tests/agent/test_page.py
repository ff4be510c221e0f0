import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from urllib.error import HTTPError

import pytest
from playwright.sync_api import expect, sync_playwright

from support import HOST, program, wait_for
from support.models import START, echo_model, saved
from tuyere.mqtt import topics

pytestmark = pytest.mark.slow

HOT = '[alarms.hot]\nsignal = "a"\nabove = 80\n'
TOKEN = "page-token-0123456789"
ACKNOWLEDGE = json.dumps({"command": "acknowledge", "occurrence": "all"})
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def phone(browser):
    page, problems = browser.new_page(viewport={"width": 375, "height": 700}), []
    page.on("pageerror", problems.append)
    page.on(
        "request", lambda request: request.url.startswith(f"http://{HOST}:") or problems.append(request.url)
    )
    yield page
    page.close()
    assert not problems


def test_on_a_phone_with_a_thousand_devices_an_alarm_comes_first_and_is_dealt_with(gateway, client, phone):
    with gateway() as agent:
        agent.wait_for_sources()
        for n in range(1000):
            client.publish(f"plant/d{n}", {"a": 99 if n == 777 else 1})
        client.publish("plant/d0", b"{")
        phone.goto(f"http://{agent.address}/")
        expect(phone.locator("#page")).to_have_text("1 to 50 of 1000")
        expect(phone.locator(".tile b").first).to_have_text("d777")
        expect(phone.locator("#dropped tr")).to_contain_text("1")
        assert phone.evaluate("document.documentElement.scrollWidth") <= 375
        phone.get_by_role("button", name="Acknowledge", exact=True).click()
        expect(phone.locator("#alarms .badge")).to_have_text("acknowledged")
        phone.get_by_label("Shelve").select_option("8 hours")
        wait_for(lambda: client.events("alarm", state="shelved", by="status page"))
        phone.get_by_label("Find a device").fill("d999")
        expect(phone.locator("#more-alarms")).to_contain_text("1 other alarm.")
        phone.get_by_role("button", name="d999").click()
        expect(phone.locator("dialog figcaption")).to_contain_text("a 1")
        agent.kill()
        expect(phone.locator("#lost")).to_be_visible()


def test_a_batch_has_a_countdown_that_is_blank_when_unknown(gateway, client, phone, tmp_path):
    model = echo_model("abc")
    model.unit, model.outputs = "s", {"value": "inputs[0]", "low": "inputs[1]", "high": "inputs[2]"}
    model.known.outputs = model.known.outputs[:, [0, 1, 1, 1]]
    with gateway("", "--model", saved(model, tmp_path / "heat.tuyere")) as agent:
        agent.wait_for_sources()
        client.publish("plant/furnace", {"time": START, "a": 840, "b": 600, "c": 1080})
        phone.goto(f"http://{agent.address}/")
        expect(phone.locator(".card")).to_contain_text("furnace ends in14 min90% between 10 min and 18 min")
        client.publish("plant/furnace", {"time": START + 1, "a": None, "b": None, "c": None})
        expect(phone.locator(".card .large")).to_have_text("\N{EN DASH}")


def test_among_many_any_prediction_or_signal_can_be_found(gateway, client, phone, tmp_path):
    names = [f"s{n}" for n in range(40)]
    with gateway("", "--model", saved(echo_model(names), tmp_path / "wide.tuyere")) as agent:
        agent.wait_for_sources()
        for n in range(60):
            client.publish(f"plant/d{n}", dict.fromkeys(names, n))
        agent.wait_for_rows(60)
        assert [it["name"] for it in agent.api("devices?skip=50")["devices"]] == [
            f"d{n}" for n in range(50, 60)
        ]
        phone.goto(f"http://{agent.address}/")
        expect(phone.locator("#more-predictions")).to_contain_text("36 other predictions")
        phone.get_by_label("Find a device").fill("d59")
        expect(phone.locator(".card .large")).to_have_text(["59"])
        phone.get_by_role("button", name="d59").click()
        phone.get_by_label("Find a signal").fill("s39")
        expect(phone.locator("dialog figcaption b")).to_have_text(["s39"])


def test_names_stay_text_on_the_page_in_topics_and_in_metrics(gateway, client, phone, tmp_path):
    name = "<img src=x onerror=alert(1)>\"'#+/=cmd"
    settings = '[sources.named]\ntype = "mqtt"\ntopic = "named"\ndevice_field = "who"\n'
    settings += f"[models.{json.dumps(name)}]\n"
    saved(echo_model("a"), tmp_path / "echo.tuyere")
    with gateway(settings + 'file = "echo.tuyere"\n' + HOT) as agent:
        agent.wait_for_sources()
        client.publish("named", {"who": name, "a": 99})
        phone.goto(f"http://{agent.address}/")
        expect(phone.locator("#alarms b")).to_have_text(name)
        phone.get_by_role("button", name="Readings").click()
        expect(phone.locator("#detail-title")).to_have_text(f"{name} hot")
        assert not phone.locator("img").count()
        assert f"tuyere/gw/alarm/{topics.escape(name)}/limits/hot/a" in dict(client.heard)
        assert agent.metric("rows_total", name.replace('"', '\\"')) == 1


def test_another_site_in_the_same_browser_can_neither_read_nor_acknowledge(gateway, client, phone, tmp_path):
    with (
        gateway() as agent,
        HTTPServer((HOST, 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as other,
    ):
        threading.Thread(target=other.serve_forever, daemon=True).start()
        agent.wait_for_sources()
        client.publish("plant/d0", {"a": 99})
        wait_for(lambda: agent.api("alarms"))
        phone.goto(f"http://{HOST}:{other.server_port}/")
        attempt = "([url, how]) => fetch(url, how).then(got => got.text(), () => '')"
        assert not phone.evaluate(attempt, [f"http://{agent.address}/api/alarms", {}])
        for how in ({"mode": "no-cors"}, {"headers": {"Content-Type": "application/json"}}):
            phone.evaluate(
                attempt,
                [f"http://{agent.address}/api/command", {"method": "POST", "body": ACKNOWLEDGE, **how}],
            )
        with pytest.raises(HTTPError, match="403"):  # as after its name was made to resolve to loopback
            agent.get("/api/alarms", Host="other.example")
        with pytest.raises(HTTPError, match="415"):
            agent.get("/api/command", ACKNOWLEDGE.encode())
        assert agent.api("alarms")[0]["state"] == "active"
        other.shutdown()


def test_with_a_token_nothing_but_health_is_told_without_it(gateway, phone, monkeypatch, tuyere):
    monkeypatch.setenv("TUYERE_HTTP_TOKEN", TOKEN)
    with gateway() as agent:
        for path in ("/metrics", "/api/overview"):
            with pytest.raises(HTTPError, match="401"):
                agent.get(path, Authorization="Bearer wrong")
        assert tuyere("alarms", "--http", agent.address).out.startswith("occurrence")
        phone.goto(f"http://{agent.address}/")
        phone.get_by_label("Token").fill("wröng €")
        phone.get_by_role("button", name="Open").click()
        expect(phone.locator("#refused")).to_be_visible()
        phone.get_by_label("Token").fill(TOKEN)
        phone.get_by_role("button", name="Open").click()
        expect(phone.locator("#name")).to_have_text("gw")
        assert TOKEN not in agent.output + phone.url
