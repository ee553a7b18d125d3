// Keeps the part of a page called `live` up to date, and works the buttons. The page is fetched again
// and the differences are copied in, so nothing is rendered here and users' text is escaped in one place.
"use strict";

const POLL_MS = 4000;
const REST_MS = 1000;
const PATIENCE_MS = 10000;

const live = document.getElementById("live");
let stream = null;
let stale = false;
let busy = false;

// Makes `shown` like `fresh`. Nodes that stay are left in place, and so keep focus, selection and scrolling.
function morph(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    shown.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of shown.getAttributeNames()) {
    // The reader, not the collector, opens a <details>.
    if (name !== "open" && !fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) shown.setAttribute(name, value);

  const key = (node) => `${node.nodeName}#${node.id ?? ""}`;
  const unused = new Map();
  for (const child of shown.childNodes) {
    if (!unused.has(key(child))) unused.set(key(child), []);
    unused.get(key(child)).push(child);
  }
  const pairs = [...fresh.childNodes].map((child) => [unused.get(key(child))?.shift(), child]);
  for (const child of [...unused.values()].flat()) child.remove();
  let next = shown.firstChild;
  for (const [kept, child] of pairs) {
    if (kept) morph(kept, child);
    if (kept && kept === next) next = next.nextSibling;
    else shown.insertBefore(kept ?? child, next);
  }
}

function parse(html) {
  return new DOMParser().parseFromString(html, "text/html");
}

function ask(address, options) {
  return fetch(address, { ...options, signal: AbortSignal.timeout(PATIENCE_MS) });
}

// Gives the state to show: the page is live only if it has just been fetched and records can be stored.
async function update() {
  const { revision } = live.dataset;
  const answer = await ask(location.href, { headers: revision ? { "If-None-Match": `"${revision}"` } : {} });
  if (answer.status === 401) location.reload();
  if (answer.ok) {
    const focused = document.activeElement;
    morph(live, parse(await answer.text()).getElementById("live"));
    // A row that moved up the list has lost the focus.
    if (document.activeElement !== focused) focused.focus({ preventScroll: true });
  }
  if ((await ask("/healthz")).status === 503) return "database down";
  return answer.ok || answer.status === 304 ? "live" : "not updating";
}

async function refresh() {
  stale = true;
  if (busy) return;
  busy = true;
  while (stale) {
    stale = false;
    const state = await update().catch(() => "offline");
    const pulse = document.getElementById("pulse");
    if (pulse && pulse.textContent !== state) {
      pulse.textContent = state;
      pulse.className = state === "live" ? "live" : "offline";
    }
    await new Promise((wake) => setTimeout(wake, REST_MS));
  }
  busy = false;
}

// A browser opens only six connections to a server, so a tab that is out of sight gives up its stream.
function follow() {
  if (document.hidden) return stream?.close();
  refresh();
  // No event tells of a change to one record.
  if (live.dataset.revision || (stream && stream.readyState !== EventSource.CLOSED)) return;
  stream = new EventSource("/api/v1/events");
  for (const event of ["alert", "incident", "error"]) stream.addEventListener(event, refresh);
}

// The clipboard's own interface exists only on HTTPS and localhost. This one works on any page.
function copy(button) {
  const put = (event) => {
    event.clipboardData.setData("text/plain", document.getElementById(button.dataset.copy).textContent);
    event.preventDefault();
  };
  document.addEventListener("copy", put);
  tell(document.execCommand("copy") ? "Copied." : "The browser would not copy. Select the text instead.");
  document.removeEventListener("copy", put);
}

function tell(text) {
  const toast = document.getElementById("toast");
  toast.replaceChildren(Object.assign(document.createElement("span"), { textContent: text }));
}

// Takes an incident's step without leaving the page.
async function submit(event) {
  event.preventDefault();
  try {
    const body = new URLSearchParams(new FormData(event.target, event.submitter));
    const answer = await ask(event.target.action, { method: "POST", body });
    const page = parse(await answer.text());
    if (answer.ok) morph(live, page.getElementById("live"));
    else tell(`Not done: ${page.querySelector(".why")?.textContent ?? "sign in again"}.`);
  } catch {
    tell("The collector did not answer.");
  }
  refresh();
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("#live button");
  if (button?.dataset.copy) copy(button);
  // The second click of a double click was aimed at what the page showed before the first.
  else if (button && (event.detail > 1 || button.ariaDisabled)) event.preventDefault();
});

if (live) {
  live.addEventListener("submit", submit);
  document.addEventListener("visibilitychange", follow);
  setInterval(follow, POLL_MS);
  follow();
}
