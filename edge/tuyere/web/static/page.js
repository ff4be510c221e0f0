import { byId, clock, counted, duration, html, number, show } from "./dom.js";
import { line, plots } from "./plot.js";

const PAGE = 50;
const SHELVES = { "15 min": "15min", "1 hour": "1h", "8 hours": "8h", "1 day": "1d", "1 week": "7d" };
const STATES = { "cleared-unacknowledged": "cleared" };
const view = { devices: 0, journal: 0, detail: null, alarms: [] };

async function ask(path, query = {}, body = undefined) {
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: { "Content-Type": "application/json", Authorization: `Bearer ${sessionStorage.token ?? ""}` },
    signal: AbortSignal.timeout(body ? 20000 : 5000),
  });
  byId("login").hidden = response.status !== 401;
  byId("refused").hidden = !sessionStorage.token;
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.message);
  return answer;
}

async function command(name, fields) {
  const toast = byId("toast");
  const answer = await ask("command", {}, { command: name, by: "status page", ...fields }).catch((error) => error);
  toast.textContent = answer.message;
  toast.className = answer instanceof Error ? "failed" : "";
  toast.togglePopover(true);
  clearTimeout(toast.timer);
  toast.timer = setTimeout(() => toast.togglePopover(false), 5000);
  refresh();
  return !(answer instanceof Error);
}

const button = (label, onclick) => html("button", { onclick }, label);
const badge = (text, kind = text) => html("span", { class: `badge ${kind}` }, text);
const unshown = (count, noun) => (count > 0 ? `${counted(count, `other ${noun}`)}. Find a device to see its own.` : "");
const row = (cells) => html("tr", {}, cells.map((cell) => html("td", {}, cell)));

function alarmActions({ state, occurrence }) {
  const shelve = html("select", { "aria-label": "Shelve", onchange: (event) => command("shelve", { occurrence, duration: event.target.value }) },
    html("option", { disabled: "", selected: "" }, "Shelve"),
    Object.entries(SHELVES).map(([label, value]) => html("option", { value }, label)));
  return [
    ["active", "cleared-unacknowledged"].includes(state) && button("Acknowledge", () => command("acknowledge", { occurrence })),
    state === "shelved" ? button("Unshelve", () => command("unshelve", { occurrence })) : state !== "suppressed" && shelve,
  ];
}

function drawAlarm(alarm, actions) {
  const since = [`${alarm.priority} priority`, `raised ${clock(alarm.raised)}`];
  if (alarm.shelved_until) since.push(`shelved until ${clock(alarm.shelved_until)}`);
  if (alarm.by) since.push(`by ${alarm.by}`);
  return html("article", { class: `alarm ${alarm.state} ${alarm.priority}` },
    html("div", {},
      html("p", {}, badge(STATES[alarm.state] ?? alarm.state, alarm.state), html("b", {}, alarm.device), ` ${alarm.name}`),
      html("p", {}, alarm.message),
      alarm.suggestions.length > 0 && html("p", {}, `Suggested: ${alarm.suggestions.join(", ")}`),
      html("p", { class: "quiet" }, since.join(" · "))),
    html("div", { class: "actions" }, button("Readings", () => openOccurrence(alarm)), actions));
}

// To the digits that its interval bears: two of that interval's width.
function rounded(size, width) {
  const step = 10 ** (Math.floor(Math.log10(width)) - 1);
  return width > 0 ? Math.round(size / step) * step : size;
}

function drawPrediction({ value, unit, stale }) {
  const known = value.value !== null && !stale;
  const amount = unit === "s" ? duration : (size) => `${number(rounded(size, value.high - value.low))} ${unit}`;
  return html("article", { class: "card" },
    html("p", {}, html("b", {}, value.device), unit === "s" ? " ends in" : ` ${value.output}`),
    html("p", { class: "large" }, known ? amount(value.value) : "–"),
    known && value.low !== null && html("p", {}, `90% between ${amount(value.low)} and ${amount(value.high)}`),
    html("p", { class: "quiet" }, (stale || value.quality !== "good") && badge(stale ? "stale" : value.quality), `as of ${clock(value.time)}`));
}

function drawDevice({ name, health, trend, limit }) {
  return html("button", { class: `tile ${health}`, title: name, onclick: () => openDevice(name) },
    html("b", {}, name), badge(health), line(trend.map((_, i) => i), trend, { limit }));
}

function drawOverview({ status, alarms, predictions, more_predictions }) {
  const unacknowledged = status.alarms.active + status.alarms["cleared-unacknowledged"];
  const total = Object.values(status.alarms).reduce((a, b) => a + b);
  view.alarms = alarms;
  document.title = `${status.alarms.active ? `(${status.alarms.active}) ` : ""}${status.name} · tuyere`;
  byId("name").textContent = status.name;
  byId("pulse").textContent = `${counted(status.devices, "device")} · ${number(status.rate)} messages a second · up ${duration(status.uptime)}`;
  byId("acknowledge-all").hidden = unacknowledged < 2 || byId("search").value !== ""; // it would take in those hidden too
  byId("more-alarms").textContent = total ? unshown(total - alarms.length, "alarm") : "No alarms.";
  show("states", Object.entries(status.alarms).filter(([, count]) => count), ([state, count]) => badge(`${number(count)} ${STATES[state] ?? state}`, state));
  show("alarms", alarms, (alarm) => drawAlarm(alarm, alarmActions(alarm)));
  show("notices", status.notices, (text) => html("li", {}, text));

  const sensors = predictions.filter((each) => each.takes_lab_results).map(({ value }) => [value.device, value.output]);
  byId("predicting").hidden = !predictions.length;
  byId("lab").hidden = !sensors.length;
  byId("more-predictions").textContent = unshown(more_predictions, "prediction");
  show("predictions", predictions, drawPrediction);
  show("sensor", sensors, (sensor) => html("option", { value: JSON.stringify(sensor) }, sensor.join(": ")));

  const connections = [...status.sources.map((part) => [`from ${part.name}`, part]), ...status.sinks.map((part) => [`to ${part.name}`, part])];
  show("connections", connections.map(([name, { problem, faults = [] }]) => [name, problem, faults]), ([name, problem, faults]) =>
    row([name, [problem ? badge("down", "stale") : badge("up", "good"), [problem, ...faults].filter(Boolean).join("; ")]]));
  show("models", status.models, (model) => row([model.name, `${model.task} ${model.method}`, counted(model.rows, "row")]));
  const dropped = Object.entries(status.dropped).map(([reason, count]) => [reason, number(count)]);
  show("dropped", dropped.length ? dropped : [["Nothing"]], row);
}

function drawDevices({ counts, devices }) {
  const total = Object.values(counts).reduce((a, b) => a + b, 0);
  show("healths", Object.entries(counts), ([health, count]) => badge(`${number(count)} ${health}`, health));
  show("devices", devices, drawDevice);
  const none = byId("search").value ? "No device has that name." : "None heard yet.";
  byId("page").textContent = total > PAGE ? `${view.devices + 1} to ${view.devices + devices.length} of ${total}` : total ? "" : none;
  byId("previous").hidden = !view.devices;
  byId("next").hidden = view.devices + PAGE >= total;
}

function drawJournal(alarms) {
  show("journal", alarms, (alarm) => drawAlarm(alarm, []));
  byId("newer").hidden = !view.journal;
  byId("older").hidden = alarms.length < PAGE;
}

function openDetail(title, actions, contents) {
  byId("detail-title").textContent = title;
  byId("detail-actions").replaceChildren(...actions);
  byId("detail-body").replaceChildren();
  byId("signal").value = "";
  byId("detail").showModal();
  view.detail = contents;
  refresh();
}

function openDevice(device) {
  const confirmed = (name, question) => () => confirm(question) && command(name, { device });
  const actions = [
    button("New baseline", confirmed("rebaseline", "Learn what this device does from now on as its normal? A present fault would be learnt too.")),
    button("Forget", confirmed("forget", "Stop expecting this device, and remove its alarms?")),
  ];
  openDetail(device, actions, async () => {
    const causes = view.alarms.filter((alarm) => alarm.device === device).flatMap((alarm) => alarm.causes);
    return (await ask("device", { name: device })).flatMap(({ model, notices, readings, units, limit }) => [
      html("h3", {}, model), html("ul", {}, notices.map((text) => html("li", {}, text))), ...plots(readings, { units, limit, causes, search: byId("signal").value })]);
  });
}

function openOccurrence(alarm) {
  openDetail(`${alarm.device} ${alarm.name}`, [], async () => {
    const { changes, readings } = await ask("occurrence", { id: alarm.occurrence });
    return [
      html("p", {}, changes.at(-1).message),
      html("table", {}, changes.map((change) => row([clock(change.time), change.state, change.by]))),
      ...(readings ? plots(readings, { mark: Date.parse(alarm.raised) / 1000, causes: alarm.causes, search: byId("signal").value }) : []),
    ];
  });
}

async function refresh() {
  try {
    drawOverview(await ask("overview", { search: byId("search").value }));
    drawDevices(await ask("devices", { search: byId("search").value, skip: view.devices }));
    if (byId("past").open) drawJournal(await ask("journal", { skip: view.journal }));
    document.querySelector("main").hidden = false;
    byId("lost").hidden = true;
  } catch {
    byId("lost").hidden = !byId("login").hidden;
  }
  const contents = view.detail;
  if (byId("detail").open) {
    const nodes = await contents().catch((error) => [error.message]);
    if (contents === view.detail) byId("detail-body").replaceChildren(...nodes);
  }
}

const on = (id, event, handle) => byId(id).addEventListener(event, (happened) => { handle(happened); refresh(); });
on("previous", "click", () => (view.devices -= PAGE));
on("next", "click", () => (view.devices += PAGE));
on("newer", "click", () => (view.journal -= PAGE));
on("older", "click", () => (view.journal += PAGE));
on("search", "input", () => (view.devices = 0));
on("signal", "input", () => {});
on("past", "toggle", () => (view.journal = 0));
on("close", "click", () => byId("detail").close());
on("acknowledge-all", "click", () => command("acknowledge", { occurrence: "all" }));
on("login", "submit", (event) => {
  event.preventDefault();
  sessionStorage.token = event.target.token.value.trim().replace(/[^ -~]/g, "?"); // a header holds nothing else
});
on("lab", "submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  const [device, output] = JSON.parse(form.sensor.value);
  if (await command("lab", { device, output, time: new Date(form.time.value).toISOString(), value: form.value.valueAsNumber })) form.value.value = "";
});

for (;;) {
  await refresh();
  await new Promise((resolve) => setTimeout(resolve, document.hidden ? 10000 : 1000));
}
