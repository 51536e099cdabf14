// The Try tab. The prompt lives only in its text box: never in the address, the history or the browser's storage.
// Gradio runs this once, with `element` in scope.

const LOADING_PAUSE_MS = 500;
const part = (name) => element.querySelector(`[data-try="${name}"]`);
const attackButtons = () => [...element.querySelectorAll("[data-attack]")];

let attack = "";
let isAsking = false;
let next = null;

const wanted = () => JSON.stringify({ text: part("text").value.toWellFormed(), attack });
const isTooLong = () => [...part("text").value].length > Number(part("text").dataset.most);

// A `maxlength` would cut a pasted prompt short without a word.
function onEdit() {
  part("too-long").hidden = !isTooLong();
  part("answer").classList.add("outdated");
}

function choose(key) {
  attack = key;
  for (const button of attackButtons()) button.setAttribute("aria-pressed", button.dataset.attack === key);
}

// The board takes one prompt at a time from a visitor, so a click made meanwhile waits for the answer under way.
async function ask() {
  onEdit();
  if (isTooLong()) return;
  next = wanted();
  if (isAsking) return;
  isAsking = true;
  part("offline").hidden = true;
  element.firstElementChild.setAttribute("aria-busy", "true");
  try {
    while (next) await send();
  } catch {
    part("offline").hidden = false;
  }
  isAsking = false;
  element.firstElementChild.removeAttribute("aria-busy");
}

async function send() {
  const body = next;
  next = null;
  const response = await fetch("try/verdicts", { method: "POST", headers: { "Content-Type": "application/json" }, body });
  const answer = await response.json();
  const isNews = !answer.is_loading || !part("answer").querySelector("progress");
  part("answer").innerHTML = answer.html;
  // An attack puts its own words first, so the prompt is at the end.
  part("answer").querySelector(":scope > blockquote")?.scrollTo(0, 1e6);
  part("answer").classList.toggle("outdated", !answer.is_loading && body !== wanted());
  const isBelowTheControls = matchMedia("(max-width: 860px)").matches && element.checkVisibility();
  if (isBelowTheControls && isNews && body === wanted()) window.boardScreen.reveal("try-answer");
  if (!answer.is_loading) return;
  next ??= body;
  await new Promise((go) => setTimeout(go, LOADING_PAUSE_MS));
}

element.addEventListener("input", onEdit);
element.addEventListener("keydown", (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && ask());
element.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (!button) return;
  if (button.dataset.example) part("text").value = button.dataset.example;
  if ("attack" in button.dataset) choose(button.dataset.attack);
  ask();
});
