// Submits forms and puts the server's markup in place. The server does all the escaping.

/**
 * @typedef {object} Reply
 * @property {string} [token]
 * @property {boolean} [locked]
 * @property {string[]} [waiting]
 * @property {string} [desk]
 * @property {string} [list]
 * @property {string} [brake]
 * @property {string} [view]
 * @property {string} [notice]
 */

const PULSE_MS = 2000;
const UNREACHABLE = `<p class="notice bad">Leine does not answer. Start <code>leine review</code> again.
  The audit log says whether your last decision took effect.</p>`;

// Only in memory: browser storage ends up on disk, and cookies go to every loopback port.
let token = "";
let busy = false;
/** @type {Set<string> | undefined} */
let known;
/** @type {WeakMap<Element, string>} */
const filled = new WeakMap();

/** @param {string} selector */
const all = (selector) => [.../** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll(selector))];

/** @param {string} selector */
const one = (selector) => all(selector).at(0);

/**
 * @param {string} id
 * @param {string | undefined} markup
 */
function fill(id, markup) {
  const part = document.getElementById(id);
  if (!part || markup === undefined || (id !== "view" && filled.get(part) === markup)) return;
  const focused = part.querySelector(":focus");
  filled.set(part, markup);
  part.innerHTML = markup;
  if (!focused || id === "view") return;
  const item = focused.getAttribute("data-item");
  all(`#${id} button`).find((button) => button.getAttribute("data-item") === item)?.focus();
}

function lock() {
  if (!one("main")) return;
  fill("desk", "");
  one("[name=passphrase]")?.focus();
}

/** @param {string[]} waiting */
function announce(waiting) {
  const isNew = waiting.some((id) => known && !known.has(id));
  known = new Set(waiting);
  document.title = waiting.length ? `(${waiting.length}) Leine` : "Leine";
  fill("count", waiting.length ? String(waiting.length) : "");
  if (isNew && window.Notification?.permission === "granted") {
    // No content, since notifications also show on a locked screen.
    const notification = new Notification("Leine", { body: `${waiting.length} waiting for your decision` });
    notification.onclick = () => window.focus();
  }
}

/** @param {Reply} reply */
function show(reply) {
  token = reply.token ?? token;
  if (reply.locked) lock();
  for (const id of /** @type {const} */ (["desk", "list", "brake", "view"])) fill(id, reply[id]);
  fill(one("main") ? "notice" : "refusal", reply.notice);
  if (reply.waiting) announce(reply.waiting);
  const open = one("#view article")?.dataset;
  for (const button of all("nav button")) button.ariaCurrent = String(button.dataset.tab === open?.tab);
  for (const button of all("#list button")) button.ariaCurrent = String(button.dataset.item === open?.item);
  if (reply.view || reply.notice) one("main")?.scrollTo(0, 0);
  // Never on a button, so that a second Enter cannot approve what was not read.
  if (reply.view) (one("[data-focus]") ?? one("main"))?.focus();
}

/**
 * @param {string} name
 * @param {object} fields
 * @returns {Promise<Reply>}
 */
async function call(name, fields = {}) {
  try {
    const response = await fetch(`/api/${name}`, {
      method: "POST",
      headers: { "content-type": "application/json", authorization: `Bearer ${token}` },
      body: JSON.stringify(fields),
    });
    return response.status === 401 ? { locked: true } : await response.json();
  } catch {
    return { token: "", locked: true, notice: UNREACHABLE };
  }
}

async function pulse() {
  const asked = token;
  if (!asked) return;
  const reply = await call("pulse");
  if (asked === token) show(reply);
}

/** @param {HTMLFormElement} form */
async function submit(form) {
  const name = form.dataset.call ?? "";
  const fields = Object.fromEntries(new FormData(form));
  if (name === "lock") lock();
  if (name === "unlock") {
    form.reset();
    void window.Notification?.requestPermission();
  }
  for (const id of ["notice", "refusal"]) fill(id, "");
  const reply = await call(name, fields);
  show(reply);
  if (reply.token) show(await call("inbox"));
}

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (busy && !["lock", "pause"].includes(form.dataset.call ?? "")) return;
  busy = true;
  document.body.ariaBusy = "true";
  await submit(form);
  busy = false;
  document.body.ariaBusy = "false";
  await pulse();
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") one("main")?.focus();
  if (event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey || event.altKey) return;
  const items = all("#list button");
  const at = items.findIndex((item) => item.ariaCurrent === "true");
  const target =
    { j: items[at + 1], k: items[at - 1] }[event.key] ??
    all("[data-key]").find((element) => element.dataset.key === event.key) ??
    (event.key === "/" ? one("nav [data-tab=audit]") : undefined);
  if (!target) return;
  event.preventDefault();
  target.focus();
  target.click();
});

setInterval(pulse, PULSE_MS);
