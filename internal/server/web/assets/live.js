// @ts-check
// Keeps a page live, and shows confirmations in a dialog. Every page works without it.

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const dialog = /** @type {HTMLDialogElement} */ (document.querySelector("dialog"));
const toggle = document.getElementById("live");

const patienceMS = 15000;
const labels = { on: "Live", off: "Updates off", lost: "Not live: retrying" };

/**
 * @param {string} url
 * @returns {Promise<{status: number, content: HTMLElement | null}>}
 */
async function load(url) {
  const response = await fetch(url, { headers: { "X-Requested-With": "fetch" }, signal: AbortSignal.timeout(patienceMS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return { status: response.status, content: page.querySelector("main") };
}

/**
 * A link is known by where it leads, so that the one under the focus never turns into another.
 * @param {Node} node
 * @returns {string}
 */
function keyOf(node) {
  return node instanceof Element ? node.id || node.getAttribute("href") || "" : "";
}

/**
 * Makes shown look like fresh. Nodes stay where they can, and with them the focus and what was opened or typed.
 * @param {Node} shown
 * @param {Node} fresh
 * @returns {void}
 */
function morph(shown, fresh) {
  if (shown.isEqualNode(fresh) || (shown instanceof HTMLFormElement && shown.contains(document.activeElement))) return;
  if (!(shown instanceof Element && fresh instanceof Element)) {
    shown.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  morphChildren(shown, fresh);
}

/**
 * @param {Element} shown
 * @param {Element} fresh
 * @returns {void}
 */
function morphChildren(shown, fresh) {
  const wanted = [...fresh.childNodes];
  const keys = new Set(wanted.map(keyOf));
  const left = [...shown.childNodes];
  for (const child of wanted) {
    const key = keyOf(child);
    // A keyed node may lie anywhere ahead. Any other can only be the next one that has a future.
    const at = left.findIndex((node) => (key ? keyOf(node) === key : keys.has(keyOf(node))));
    if (at >= 0 && keyOf(left[at]) === key && left[at].nodeName === child.nodeName) {
      for (const stale of left.splice(0, at)) stale.remove();
      morph(/** @type {Node} */ (left.shift()), child);
    } else {
      shown.insertBefore(child, left[0] ?? null);
    }
  }
  for (const stale of left) stale.remove();
}

/**
 * @param {keyof typeof labels} state
 * @returns {void}
 */
function show(state) {
  if (!toggle?.firstElementChild || toggle.dataset.state === state) return;
  toggle.hidden = false;
  toggle.dataset.state = state;
  toggle.firstElementChild.textContent = labels[state];
}

/** @returns {boolean} */
function switchedOff() {
  return toggle?.dataset.state === "off";
}

/** @returns {Promise<void>} */
async function follow() {
  while (Number(main.dataset.refresh) > 0) {
    if (!toggle?.dataset.state) show("on");
    await new Promise((resolve) => setTimeout(resolve, Number(main.dataset.refresh)));
    if (document.hidden || switchedOff()) continue;
    const { status, content } = await load(location.href).catch(() => ({ status: 0, content: null }));
    if (switchedOff()) continue;
    if (status === 401 || status === 404) return location.reload();
    if (status === 200 && content) morph(main, content);
    show(status === 200 && content ? "on" : "lost");
  }
  if (toggle) toggle.hidden = true;
}

/**
 * @param {HTMLAnchorElement} link
 * @returns {Promise<void>}
 */
async function ask(link) {
  const form = (await load(link.href).catch(() => null))?.content?.querySelector("form.confirm");
  if (!form) return location.assign(link.href);
  dialog.replaceChildren(form);
  dialog.showModal();
}

toggle?.addEventListener("click", () => show(switchedOff() ? "on" : "off"));

document.addEventListener("click", (event) => {
  const link = event.target instanceof Element ? event.target.closest("a") : null;
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (link.hasAttribute("data-confirm")) {
    event.preventDefault();
    ask(link);
  } else if (link.hasAttribute("data-dismiss") && dialog.open) {
    event.preventDefault();
    dialog.close();
  }
});

// Browsers offer the clipboard only over HTTPS and on loopback.
for (const button of document.querySelectorAll("button[data-copy]")) {
  button.toggleAttribute("hidden", !navigator.clipboard);
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(document.getElementById(button.getAttribute("data-copy") ?? "")?.textContent ?? "");
    button.textContent = "Copied";
  });
}

follow();
