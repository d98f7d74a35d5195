// Keeps a page current, and adds a few keys. Every page works without it.

const POLL_MS = 2000;
const served = new WeakMap(); // each live region's markup as the server last sent it
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

function toEnd(element) {
  element.scrollTop = element.scrollHeight;
}

function updateRegion(region, fresh) {
  const selection = getSelection();
  const isBeingCopied = !selection.isCollapsed && region.contains(selection.anchorNode);
  if (isBeingCopied) return false;
  if (served.get(region) === fresh.innerHTML) return true;
  served.set(region, fresh.innerHTML);
  const focused = region.contains(document.activeElement) && document.activeElement.id;
  const opened = all("details[open]", region).map((each) => each.id);
  const scrolled = all("pre[id]", region)
    .filter((each) => each.scrollTop + each.clientHeight < each.scrollHeight - 4)
    .map((each) => [each.id, each.scrollTop]);
  region.replaceChildren(...fresh.childNodes);
  for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
  all("[data-tail]", region).forEach(toEnd);
  for (const [id, top] of scrolled) document.getElementById(id)?.scrollTo(0, top);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  return true;
}

// A question never moves or makes way for another, or a click could land on one that nobody has read.
function updateQuestions(list, fresh) {
  for (const card of list.children) {
    const again = fresh.querySelector(`#${card.id}`);
    card.inert = !again && fresh.dataset.questions === "all"; // else it may only have moved to an older page
    card.classList.toggle("closed", card.inert);
    if (again) card.querySelector(".eyebrow").replaceChildren(...again.querySelector(".eyebrow").childNodes);
  }
  list.append(...[...fresh.children].filter((card) => !document.getElementById(card.id)));
}

async function refresh() {
  const reply = await fetch(location.href, { headers: { "X-Longcall-Poll": "1" }, signal: AbortSignal.timeout(15000) });
  if (!reply.ok) throw new Error(reply.status === 401 ? "You are signed out. Reload to sign in." : "");
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  const updated = all("[data-live]").map((region) => updateRegion(region, page.getElementById(region.id)));
  for (const list of all("[data-questions]")) updateQuestions(list, page.getElementById(list.id));
  document.title = page.title;
  return page.querySelector("[data-polls]") !== null || updated.includes(false);
}

async function poll() {
  const notice = document.getElementById("stale");
  let goesOn = true;
  try {
    if (!document.hidden) goesOn = await refresh();
    notice.hidden = true;
  } catch (error) {
    notice.textContent = (error.name === "Error" && error.message) || "This page is not current: the server does not answer.";
    notice.hidden = false;
  }
  if (goesOn) setTimeout(poll, POLL_MS);
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, textarea, select")) return;
  const step = { j: 1, k: -1 }[event.key];
  const rows = all("[data-row]");
  const target = event.key === "/" ? document.getElementById("search") : step && rows[rows.indexOf(event.target) + step];
  if (target) {
    event.preventDefault();
    target.focus();
  }
}

function onSubmit(event) {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
}

function offerToReveal(button) {
  const input = document.getElementById(button.dataset.reveals);
  button.hidden = false;
  button.addEventListener("click", () => {
    input.type = input.type === "password" ? "text" : "password";
    button.setAttribute("aria-pressed", input.type === "text");
  });
  // A one-line box would silently drop the line ends of a pasted key.
  input.addEventListener("paste", (event) => {
    const text = event.clipboardData.getData("text");
    if (!text.trim().includes("\n")) return;
    event.preventDefault();
    const lines = input.form.elements.lines;
    lines.value = text;
    lines.closest("details").open = true;
    lines.focus();
  });
}

document.addEventListener("keydown", onKey);
document.addEventListener("submit", onSubmit);
all("[data-reveals]").forEach(offerToReveal);
all("[data-tail]").forEach(toEnd);
for (const region of all("[data-live]")) served.set(region, region.innerHTML);
if (document.querySelector("[data-polls]")) setTimeout(poll, POLL_MS);
