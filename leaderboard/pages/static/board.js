// Controls and links change the address, and the server draws the open view from it.
// Gradio runs this once, after address.js and redraws.js, with `trigger` and `element` in scope.
// `tabsOf` and `events` come from router.py.

const ACCEPTED = "gradsafe-prompts-accepted";
const TYPING_PAUSE_MS = 250;
const DRAGGING_PAUSE_MS = 60;
const PLACE = ["benchmark", "slice"];
const RETRY_MS = 5000;
const { reveal } = window.boardScreen;

let accepted = false;
// The address of the request that is on its way, and the one that each view was last drawn from.
let asked = null;
const drawnFrom = {};
let mustAskAgain = false;
let findClickedLink = null;
let toReveal = null;
let isSwitchingTabs = false;
let isBrowsing = false;
let timer;
try {
  accepted = Boolean(sessionStorage.getItem(ACCEPTED));
} catch {
  // Storage is closed to some embedded pages. The notice then shows again on each visit.
}

const tabButton = (key) => document.getElementById(`${key}-button`);
const isSelected = (key) => tabButton(key)?.getAttribute("aria-selected") === "true";
const isOutdated = (view) => view in drawnFrom && String(drawnFrom[view]) !== String(address);
const viewElement = (key) => document.querySelector(`.view-${key}`);

function viewIn(params) {
  const key = params.get("tab");
  return Object.hasOwn(tabsOf, key) ? key : "leaderboard";
}

// Gradio makes an inner tab's button only once the outer tab is open, so this may take several frames.
function openTabs() {
  const view = viewIn(address);
  for (const other of document.querySelectorAll(".shares-tab")) other.toggleAttribute("data-open", other === viewElement(view));
  const closed = tabsOf[view].find((key) => !isSelected(key));
  if (!closed) return;
  isSwitchingTabs = true;
  tabButton(closed)?.click();
  isSwitchingTabs = false;
  setTimeout(openTabs, 20);
}

function show({ quietly = false } = {}) {
  clearTimeout(timer);
  saveAddress();
  openTabs();
  const view = viewIn(address);
  const isDrawn = events.includes(`show_${view}`);
  if (!quietly) document.body.classList.toggle("drawing", isDrawn);
  // One request at a time, so that a slow answer can never overwrite a later one.
  mustAskAgain = Boolean(asked);
  if (asked) return;
  if (!isDrawn) return arrive();
  asked = new URLSearchParams(address);
  trigger(`show_${view}`, { query: `?${address}`, accepted });
}

function settle(succeeded) {
  // Gradio patches the page a moment after it reports the answer.
  setTimeout(() => {
    const answered = asked;
    asked = null;
    element.querySelector(".offline").hidden = succeeded;
    if (succeeded) drawnFrom[viewIn(answered)] = answered;
    if (mustAskAgain) return show();
    if (String(answered) !== String(address)) return; // The user is still typing, and a timer will ask again.
    const view = viewElement(viewIn(address));
    if (succeeded && view) showSettings(view);
    const clicked = succeeded && findClickedLink?.();
    findClickedLink = null;
    if (clicked) return follow(clicked);
    // Figures that do not belong to the chosen settings stay faded until an answer comes.
    if (succeeded || !isOutdated(viewIn(address))) arrive();
    const delay = succeeded ? view?.querySelector("[data-refresh]")?.dataset.refresh : RETRY_MS;
    if (delay) timer = setTimeout(() => show({ quietly: true }), Number(delay));
  }, 30);
}

function arrive() {
  document.body.classList.remove("drawing", "arriving");
  reveal(toReveal);
  toReveal = null;
}

function navigate(move) {
  const left = viewIn(address);
  move();
  // Until it is redrawn, a view shows what it showed last time, such as another entry.
  if (viewIn(address) !== left) {
    document.body.classList.add("arriving");
    findClickedLink = null;
  }
  document.body.classList.remove("shows-outcome");
}

function go(params, revealed = null) {
  navigate(() => moveTo(params));
  toReveal = revealed;
  show();
}

// A view picks its detectors and its slice by itself where the address names none. They go into the address with the
// user's first change, so that they stay when something else changes. Prompts that the user never picked stay out of it
// until they pick some, or they would follow the user to the other tabs.
function withShownChoices(changedSetting) {
  const view = viewIn(address);
  const shown = new URLSearchParams(viewElement(view).querySelector("[data-shown]")?.dataset.shown);
  const hasPickedPrompts = PLACE.some((name) => address.has(name) || name === changedSetting);
  let params = address;
  for (const [name, choice] of shown) {
    if (PLACE.includes(name) && !hasPickedPrompts) continue;
    const named = address.get(name);
    const hasChangedSince = [name, "benchmark"].some((each) => !sameValues(each, address, drawnFrom[view] ?? address));
    if (named === choice || hasChangedSince) continue;
    if (!named) params = new URLSearchParams([...params, [name, choice]]);
    // What the address names cannot be shown here. It is kept for the next benchmark, but not under other settings.
    else if (!PLACE.includes(changedSetting)) params = withSetting(params, name, [choice]);
  }
  return params;
}

function valuesOf(control) {
  if (control.dataset.many === undefined) return [control.value];
  const others = address.getAll(control.dataset.param).filter((value) => value !== control.value);
  return control.checked === false ? others : [...others, control.value];
}

function onInput(control) {
  const name = control.selectedOptions?.[0]?.dataset.sets ?? control.dataset.param;
  const params = withSetting(withShownChoices(name), name, valuesOf(control));
  for (const stale of control.dataset.clears?.split(" ") ?? []) params.delete(stale);
  if (control.dataset.value === undefined) return go(params);
  typedIn.add(control);
  navigate(() => moveTo(params, control));
  document.body.classList.add("drawing");
  clearTimeout(timer);
  timer = setTimeout(show, control.type === "range" ? DRAGGING_PAUSE_MS : TYPING_PAUSE_MS);
}

function onTab(tab) {
  const views = Object.keys(tabsOf).filter((view) => tabsOf[view].includes(tab));
  // Submit opens at the inner tab that it was left on.
  const view = views.find((view) => tabsOf[view].every((key) => key === tab || isSelected(key))) ?? views[0];
  if (view && view !== viewIn(address)) go(withSetting(address, "tab", [view]));
}

function follow(link) {
  const params = new URLSearchParams(link.getAttribute("href"));
  go(params, link.dataset.reveal ?? (viewIn(params) === viewIn(address) ? null : "tabs"));
}

// A link holds the address that its view was drawn from, which would undo whatever the user has changed since. So a
// click on an outdated link waits for the redraw, and then goes to the link with the same words in the same part.
function onLink(link) {
  const view = viewIn(address);
  if (!link.closest(`.view-${view}`) || !isOutdated(view)) return follow(link);
  const nameOf = (each) => `${each.parentElement.closest(".board [id]:not([id^=html-])")?.id} ${each.textContent.replace(/[↑↓]/, "").trim()}`;
  const name = nameOf(link);
  const namesakes = () => [...viewElement(view).querySelectorAll("a[href^='?']")].filter((each) => nameOf(each) === name);
  const [place, count] = [namesakes().indexOf(link), namesakes().length];
  findClickedLink = () => namesakes().length === count && namesakes()[place];
  if (!asked) show();
}

function accept() {
  accepted = true;
  show();
  try {
    sessionStorage.setItem(ACCEPTED, "yes");
  } catch {}
}

function act(button) {
  if (!confirm(button.dataset.question)) return;
  moveTo(withShownChoices());
  trigger("act", { name: button.dataset.name, action: button.dataset.action });
}

function acted(succeeded) {
  document.body.classList.toggle("shows-outcome", succeeded);
  element.querySelector(".not-done").hidden = succeeded;
  toReveal = succeeded ? "outcome" : "not-done";
  show();
}

async function copy(button) {
  const label = (button.dataset.label ??= button.textContent);
  try {
    await navigator.clipboard.writeText(await (await fetch(button.dataset.copy)).text());
    button.textContent = "Copied";
  } catch {
    button.textContent = "Could not copy: download it";
  }
  clearTimeout(button.timer);
  button.timer = setTimeout(() => (button.textContent = label), 2000);
}

function add(list) {
  if (list.value) onInput(list);
}

// Gradio's own handler does not encode the address to come back to, which then loses all but its first parameter.
function signInOrOut(event) {
  const button = event.target.closest?.("#sign-in");
  if (!button) return;
  event.stopPropagation();
  const route = button.textContent.trim().startsWith("Sign out") ? "/logout" : "/login/huggingface";
  // A Space's frame cannot scroll unless it asks to, and the Hub's sign-in page may need to.
  window.parent.postMessage({ type: "SET_SCROLLING", enabled: true }, "*");
  location.assign(`${route}?${new URLSearchParams({ _target_url: `/?${address}` })}`);
}

// A closed list reports a choice at every arrow key or letter. For a list that adds things, those only browse.
function onKey(event) {
  if (!event.target.matches?.(".adder select")) return;
  if (event.key === "Enter" && event.target.value) {
    event.preventDefault();
    return add(event.target);
  }
  isBrowsing = true;
  setTimeout(() => (isBrowsing = false));
}

for (const type of ["keydown", "keypress"]) document.addEventListener(type, onKey);
document.addEventListener("input", ({ target }) => target.dataset?.param && !isBrowsing && onInput(target));
document.addEventListener("click", signInOrOut, { capture: true });
document.addEventListener("focusout", ({ target }) => {
  if (target === stepMadeBy) stepMadeBy = null;
});
document.addEventListener("click", (event) => {
  const target = event.target.closest("a, button");
  if (!target || isSwitchingTabs) return;
  element.querySelector(".not-done").hidden = true;
  const opensElsewhere = event.ctrlKey || event.metaKey || event.shiftKey;
  if (target.matches("#tabs [role=tab]")) onTab(target.id.replace(/-button$/, ""));
  else if (target.matches(".board a[href^='?']") && !opensElsewhere) {
    event.preventDefault();
    onLink(target);
  } else if ("accept" in target.dataset) accept();
  else if ("adds" in target.dataset) add(target.previousElementSibling);
  else if (target.dataset.action) act(target);
  else if (target.dataset.copy) copy(target);
});
window.addEventListener("popstate", () => {
  navigate(followHistory);
  toReveal = findClickedLink = null;
  show();
});

window.board = { show, settle, acted, reveal };
(function start() {
  if (!tabButton("leaderboard") || !viewElement("leaderboard")) return setTimeout(start, 10);
  // A link to one benchmark's table opens at that table, which is below the suite's.
  const isAboutOneBenchmark = ["benchmark", "slice", "source", "search", "pick"].some((name) => address.has(name));
  const namesLeaderboard = (address.get("tab") || "leaderboard") === "leaderboard";
  if (namesLeaderboard && isAboutOneBenchmark && !address.has("suite")) toReveal = "by-benchmark";
  if (viewIn(address) === "prompts" && address.has("prompt")) toReveal = "prompt-detail";
  if (viewIn(address) === "choose" && address.has("threshold")) toReveal = "explorer";
  show();
})();
