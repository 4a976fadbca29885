// Shows the page that the address names, keeps it live, and sends its forms. The server writes all of the markup.

import { discardDrafts, keepDraft, restoreDrafts } from "./drafts.js";
import { morph } from "./morph.js";
import { hasJustMoved, notePlacesTaken, questions } from "./places.js";
import { ask, hasToken, isReachable, offerToken } from "./server.js";

const RETRY_MS = 1500;
const UNSEEN_TAB_MS = 15_000; // its title still counts the questions
const SLOW_MS = 250;
const SILENT_MS = 3000;
const TOAST_MS = 6000;

const byId = (id) => document.getElementById(id);
const here = () => location.pathname + location.search;

let shown = { address: null, fingerprint: "" };
let arrival = null; // what to do once the page that was asked for is there
let request = new AbortController();
let nextLook;
let toastEnds;

// Showing a page

async function look() {
  clearTimeout(nextLook);
  request.abort();
  if (!hasToken()) return setLocked(true);
  const { signal } = (request = new AbortController());
  const address = here();
  const slow = setTimeout(() => (byId("progress").hidden = !arrival), SLOW_MS);
  const silent = setInterval(async () => setLost(!(await isReachable()) && !signal.aborted), SILENT_MS);
  let pause = RETRY_MS;
  try {
    const headers = { "X-Seen": address === shown.address && !arrival ? shown.fingerprint : "" };
    const reply = await ask(address, { headers, signal });
    const html = await reply.text();
    if (signal.aborted) return;
    setLost(false);
    setLocked(reply.status === 401);
    if (reply.status === 401) return;
    if (reply.status !== 204) show(html, address, reply.headers.get("X-Seen") ?? "");
    pause = Number(byId("page").dataset.pause);
  } catch {
    if (signal.aborted) return;
    setLost(true);
  } finally {
    clearTimeout(slow);
    clearInterval(silent);
    if (!signal.aborted) byId("progress").hidden = true;
  }
  nextLook = setTimeout(look, document.hidden ? UNSEEN_TAB_MS : pause);
}

function show(html, address, fingerprint) {
  const fresh = new DOMParser().parseFromString(html, "text/html").querySelector("#page[data-title]");
  if (!fresh) throw new Error("a proxy has answered in place of the page");
  const followed = [...document.querySelectorAll("[data-follow]")];
  const scrolledBack = followed.filter((it) => it.scrollTop + it.clientHeight < it.scrollHeight - 30);
  const asked = questions();
  if (arrival && !arrival.stays) byId("page").replaceWith(fresh);
  else morph(byId("page"), fresh);
  if (!arrival) notePlacesTaken(asked);
  for (const it of document.querySelectorAll("[data-follow]")) {
    if (!scrolledBack.includes(it)) it.scrollTop = it.scrollHeight;
  }
  restoreDrafts(byId("page"));
  document.title = byId("page").dataset.title;
  if (arrival && !arrival.stays) settleIn(arrival);
  shown = { address, fingerprint };
  arrival = null;
}

function settleIn({ scroll }) {
  const target = location.hash && byId(location.hash.slice(1));
  // On the first page, Tab starts from the top. After that, a screen reader must hear that the page has changed.
  (document.querySelector("#page [autofocus]") ?? (shown.address && byId("content")))?.focus({ preventScroll: true });
  if (scroll === undefined && target) target.scrollIntoView();
  else scrollTo(0, scroll ?? 0);
}

// With `stays` it is another view of the same page, so the focus and the scrolling are left alone.
function go(address, { stays = false, replaces = false } = {}) {
  history.replaceState({ scroll: scrollY }, "");
  history[replaces ? "replaceState" : "pushState"]({}, "", address);
  arrival = { stays };
  look();
}

function setLost(isLost) {
  byId("lost").hidden = !isLost;
}

function setLocked(isLocked) {
  byId("locked").hidden = !isLocked;
  byId("page").hidden = isLocked;
}

function tell(message, isRefusal = false) {
  const words = document.createElement("p");
  // Commands come between backticks.
  words.append(...message.split("`").map((text, n) => Object.assign(document.createElement(n % 2 ? "code" : "span"), { textContent: text })));
  const dismiss = Object.assign(document.createElement("button"), { textContent: "Dismiss" });
  const clear = () => byId("toast").replaceChildren();
  dismiss.addEventListener("click", clear);
  byId("toast").className = isRefusal ? "refusal" : "";
  byId("toast").replaceChildren(words, ...(isRefusal ? [dismiss] : []));
  clearTimeout(toastEnds);
  if (!isRefusal) toastEnds = setTimeout(clear, TOAST_MS);
}

// Forms

const sending = new WeakSet();

async function send(form, button) {
  if (sending.has(form)) return;
  // Both are taken now, as a live update may change the form while the owner thinks.
  const address = button?.getAttribute("formaction") ?? form.getAttribute("action");
  const body = new URLSearchParams(new FormData(form, button));
  if (button?.dataset.confirm && !(await isConfirmed(button))) return;
  sending.add(form);
  const sentFrom = here();
  const slow = setTimeout(() => (byId("progress").hidden = false), SLOW_MS);
  try {
    const reply = await ask(address, { method: "POST", body });
    const isOurs = reply.headers.get("Content-Type") === "application/json";
    const outcome = isOurs ? await reply.json() : { message: (await reply.text()).slice(0, 300) };
    tell(outcome.message, !reply.ok);
    if (reply.ok) discardDrafts(form);
    // The owner has now been told if what they saw was out of date, so the form may catch up.
    for (const seen of form.querySelectorAll("[data-still]")) seen.removeAttribute("data-still");
    shown.fingerprint = "";
    if (outcome.go && here() === sentFrom) go(outcome.go, { replaces: true });
    else look();
  } catch {
    tell("There was no answer, so this may or may not have been done. Look before you try again.", true);
  } finally {
    clearTimeout(slow);
    sending.delete(form);
  }
}

function isConfirmed(button) {
  const dialog = byId("confirm");
  const label = button.textContent.trim();
  byId("confirm-title").textContent = `${label}?`;
  byId("confirm-text").textContent = button.dataset.confirm;
  dialog.querySelector("[value=yes]").textContent = label;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}

function search(form) {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value)).toString();
  go(location.pathname + (query && `?${query}`), { stays: true, replaces: true });
}

async function unlock(text) {
  const isRight = await offerToken(text).catch(() => setLost(true));
  if (isRight === false && !byId("locked").hidden) tell("That is not the token of this start of the page.", true);
  if (isRight) byId("toast").replaceChildren();
  look();
}

async function download(link) {
  try {
    const reply = await ask(link.href);
    if (!reply.ok) throw new Error(reply.statusText);
    const href = URL.createObjectURL(await reply.blob());
    Object.assign(document.createElement("a"), { href, download: link.download }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } catch {
    tell("The download failed. Reload the page, and try again.", true);
  }
}

// Events

document.addEventListener("submit", (event) => {
  event.preventDefault();
  const form = event.target;
  if (form === byId("unlock")) unlock(byId("token").value);
  else if (form.method === "post") send(form, event.submitter);
  else search(form);
});

document.addEventListener("input", ({ target }) => {
  if (target.form?.getAttribute("role") === "search") search(target.form);
  else keepDraft(target);
});

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  const button = event.target.closest("button");
  for (const menu of document.querySelectorAll("[data-menu]")) menu.open &&= menu.contains(event.target) && !link;
  // The second half of a double click would land on whatever has taken the button's place.
  if (button && event.detail > 1) return event.preventDefault();
  if (event.detail && hasJustMoved(button?.form)) {
    tell("This question has just taken the place of another. Read it, then press again.", true);
    return event.preventDefault();
  }
  if (button?.closest("dialog")) return byId("confirm").close(button.value);
  if (!link || link.origin !== location.origin || link.target || link.getAttribute("href").startsWith("#")) return;
  if (!link.download && (event.ctrlKey || event.metaKey || event.shiftKey)) return;
  event.preventDefault();
  if (link.hasAttribute("data-discard")) discardDrafts(link.closest("form"));
  if (link.download) download(link);
  else go(link.href, { stays: link.hasAttribute("data-stay"), replaces: link.href === location.href });
});

document.addEventListener("keydown", ({ key, target, ctrlKey, metaKey }) => {
  const menu = key === "Escape" && document.querySelector("[data-menu][open]");
  if (menu) {
    menu.open = false;
    menu.querySelector("summary").focus();
  }
  const buttons = target.form?.querySelectorAll("button") ?? [];
  if (key === "Enter" && (ctrlKey || metaKey) && buttons.length === 1) target.form.requestSubmit(buttons[0]);
});

async function arrive() {
  if (location.hash.startsWith("#token=")) {
    const token = location.hash;
    history.replaceState(history.state, "", here());
    arrival ??= {};
    await unlock(token);
  } else if (here() !== shown.address) {
    arrival = { scroll: history.state?.scroll };
    look();
  }
}

addEventListener("popstate", arrive);
addEventListener("pagehide", () => history.replaceState({ scroll: scrollY }, ""));
addEventListener("storage", look); // another tab has been given the token
document.addEventListener("visibilitychange", () => document.hidden || look());
history.scrollRestoration = "manual";
arrive();
