// Runs one Submit form. Gradio runs this once for each, with `element`, `server` and `upload` in scope.
// The fields belong to the user. The board's answers fill only the elements that have a `data-region`.

const TYPING_PAUSE_MS = 350;
const RETRY_MS = 2500;
const NO_ROOM_RETRY_MS = 20_000; // Each try sends the whole file, and Gradio shows a toast for each that fails.
const PATIENCE_MS = 120_000;

const form = element.querySelector("form");
const sendButton = form.querySelector("[data-send]");
const fileInput = form.querySelector("input[type=file]");
const region = (name) => form.querySelector(`[data-region="${name}"]`);
const problem = (name) => form.querySelector(`[data-problem="${name}"]`);
const DRAFT = `gradsafe-draft-${form.id}`;

const shownHtml = {};
// The chosen file's `name`, its `content` unless the page was reloaded since, and its `path` once it is on the server.
let file = null;
let uploading = null;
let hasNoRoom = false;
// It counts the changes to the form. An answer is shown only if there has been none since it was asked for.
let version = 0;
let isChecking = false;
let isSending = false;
let isDone = false;
let followedAddress = null;
let toReveal = null;
let timer;

function values() {
  const byName = {};
  for (const [name, value] of new FormData(form)) (byName[name] ??= []).push(value);
  return byName;
}

// Gradio's calls give `undefined` when the network fails. So does this, also when no answer comes at all.
function patiently(call) {
  return Promise.race([call, new Promise((giveUp) => setTimeout(giveUp, PATIENCE_MS))]).catch(() => undefined);
}

// The copy is what the user chose, and can be sent again even if their file has been edited since.
async function uploadCopy(chosen) {
  chosen.content = new File([await chosen.content.arrayBuffer()], chosen.name);
  chosen.path = (await upload(chosen.content)).path;
  return true;
}

// Returns whether the chosen file, if there is one, is on the server.
async function isUploaded() {
  hasNoRoom = false;
  while (file && !file.path) {
    const chosen = file;
    uploading ??= uploadCopy(chosen).catch((error) => {
      hasNoRoom = /^HTTP 507/.test(error.message);
    });
    const uploaded = await uploading;
    uploading = null;
    if (!uploaded && chosen === file) return false;
  }
  return true;
}

// The board removes a file that it refuses. With another benchmark or setting it may be wanted again.
async function ask(name, action) {
  const call = () => patiently(server[name]({ ...values(), file: [file?.path], action: [action] }));
  const chosen = file;
  const answer = await call();
  if (!answer?.needs_file || file !== chosen || !file?.content) return answer;
  file.path = null;
  return (await isUploaded()) && call();
}

function fill(name, html) {
  if (shownHtml[name] === html) return; // The controls in it keep their state.
  const target = region(name);
  const [chosen, before] = [target.value, values()];
  const isList = target.matches("select, [data-keeps-choices]");
  shownHtml[name] = html;
  if (isList && hasSameChoices(target, html)) return; // The user may be about to pick one of them.
  target.innerHTML = html;
  if (target.tagName === "SELECT") choose(target, chosen);
  for (const field of isList ? target.querySelectorAll("[name]") : []) {
    if (field.tagName === "SELECT") field.value = before[field.name]?.[0] ?? "";
    else field.checked = Boolean(before[field.name]?.includes(field.value));
  }
}

function hasSameChoices(target, html) {
  const offered = Object.assign(document.createElement("template"), { innerHTML: html }).content;
  const described = (each) => [each.name, each.text, each.getAttribute("value")];
  const listed = (parent) => JSON.stringify([...parent.querySelectorAll("option, [name]")].map(described));
  return listed(offered) === listed(target);
}

// A value that a list lacks is added to it and not swapped for another, so that the board can say what is wrong.
function choose(select, value) {
  if (![...select.options].some((option) => option.value === value)) select.add(new Option(value, value));
  select.value = value;
}

function showAnswer(answer) {
  if (answer.empties) {
    form.elements[answer.empties].value = "";
    dropFile();
    resetFieldsOf("taken-file");
    showFields();
  }
  for (const [name, html] of Object.entries(answer.regions)) fill(name, html);
  if (answer.unfolds) form.querySelector(`[data-section="${answer.unfolds}"]`).open = true;
}

function showProblem(name) {
  for (const each of form.querySelectorAll("[data-problem]:not([data-problem=offline], [data-problem=no-room])")) each.hidden = each !== problem(name);
}

function clearOutcome() {
  fill("outcome", "");
  showProblem(null);
}

function showFields() {
  for (const part of form.querySelectorAll("[data-shown-by]")) {
    part.hidden = !part.dataset.shownFor.split(" ").includes(form.elements[part.dataset.shownBy].value);
  }
  if (fileInput) form.querySelector(".file-name").textContent = file?.name ?? "";
}

function reveal(target) {
  if (form.offsetParent) window.board.reveal(target.id);
}

async function check() {
  if (isChecking || isSending || !form.offsetParent) return;
  isChecking = true;
  const asked = version;
  const answer = (await isUploaded()) && (await ask("check"));
  isChecking = false;
  if (asked !== version) return (form.ariaBusy || !isDone) && !timer && check();
  problem("offline").hidden = Boolean(answer) || hasNoRoom;
  problem("no-room").hidden = !hasNoRoom;
  if (!answer || answer.is_provisional) checkIn(hasNoRoom ? NO_ROOM_RETRY_MS : RETRY_MS);
  if (!answer) return;
  showAnswer(answer);
  if (followAddressToTable()) return changed();
  form.ariaBusy = null;
  saveDraft();
  if (toReveal) reveal(toReveal);
  toReveal = null;
}

function checkIn(milliseconds) {
  clearTimeout(timer);
  timer = setTimeout(() => {
    timer = null;
    check();
  }, milliseconds);
}

function changed(pause = 0) {
  version += 1;
  form.ariaBusy = "true";
  showFields();
  saveDraft();
  checkIn(pause);
}

function edited(pause) {
  isDone = false;
  toReveal = null;
  clearOutcome();
  changed(pause);
}

async function send(action) {
  if (isSending) return;
  isSending = true;
  const asked = ++version;
  clearOutcome();
  form.classList.add("sending");
  // A browser that has no network can still reach a board on the same machine.
  const hasLeft = (await isUploaded()) && (navigator.onLine || (await ask("check")));
  saveDraft();
  const answer = hasLeft && (await ask("send", action));
  isSending = false;
  form.classList.remove("sending");
  const isCurrent = asked === version;
  if (hasNoRoom) showProblem("not-taken");
  else if (!answer) showProblem(hasLeft ? "unanswered" : "not-sent");
  else showAnswer(isCurrent ? answer : { regions: { outcome: answer.regions.outcome } });
  isDone = isCurrent && Boolean(answer?.is_done);
  if (isDone && file) file.isTaken = true;
  saveDraft();
  if (isCurrent) reveal(form.querySelector(".form-end"));
  if (!isDone) return checkIn(0);
  clearTimeout(timer);
  form.ariaBusy = null;
  problem("offline").hidden = problem("no-room").hidden = true;
}

function resetFieldsOf(cause) {
  // A file that was stored for one benchmark or table must not pass for that of the next one that the user picks.
  if (file?.isTaken && fileInput.dataset.droppedBy?.split(" ").includes(cause)) dropFile();
  const marked = `[data-reset-by~="${cause}"]`;
  for (const field of form.querySelectorAll(`${marked}[name], ${marked} [name]`)) {
    if (["checkbox", "radio"].includes(field.type)) field.checked = field.defaultChecked;
    else field.value = "";
  }
}

// What the user said about a file goes with it. A table's answers stay for a second try, until one has been saved.
function dropFile(fieldToKeep) {
  const [wasTaken, kept] = [file?.isTaken, fieldToKeep?.value];
  file = null;
  resetFieldsOf("file");
  if (wasTaken) resetFieldsOf("taken-file");
  if (fieldToKeep) fieldToKeep.value = kept;
}

function chooseFile(content) {
  const isTooLarge = content.size > Number(fileInput.dataset.maxBytes);
  dropFile();
  file = isTooLarge ? null : { name: content.name, content };
  fileInput.value = ""; // Or choosing the same file again, after correcting it, would not count as a change.
  edited();
  if (isTooLarge) showProblem("too-large");
  else toReveal = region("preview");
}

// The form opens on the benchmark in the address, or else on its suite, unless it holds a file that is still to be submitted.
function followAddress() {
  const { benchmark, slice } = form.elements;
  const address = new URLSearchParams(location.search);
  const [sliceKey, suite, name] = ["slice", "suite", "name"].map((each) => address.get(each) ?? "");
  const key = address.get("benchmark") || (sliceKey ? form.dataset.defaultBenchmark : suite && `suite:${suite}`);
  const named = JSON.stringify([key, sliceKey, name]);
  if (!benchmark || named === followedAddress) return;
  followedAddress = named;
  if ((file && !file.isTaken) || !key) return;
  if (name) form.elements.name.value = name;
  const known = [...benchmark.options].find((option) => [key, `own:${key}`].includes(option.value));
  const wanted = known?.value ?? key;
  if (wanted === benchmark.value && sliceKey === slice.value) return;
  dropFile();
  if (wanted !== benchmark.value) resetFieldsOf("benchmark");
  choose(benchmark, wanted);
  choose(slice, sliceKey);
}

// The form for a Hub model opens on the user's table in the address. Its chip may come only with the board's answer.
function followAddressToTable() {
  const key = new URLSearchParams(location.search).get("benchmark");
  const chip = [...form.querySelectorAll("[name=suite]")].find((each) => each.value === key);
  if (!chip || key === followedAddress) return false;
  followedAddress = key;
  chip.checked = true;
  return true;
}

// The draft brings the form back after a reload, such as Gradio's own when the network returns, or after signing in.
function saveDraft() {
  const isUnanswered = isSending || !problem("unanswered").hidden;
  const withControls = [...form.querySelectorAll("[data-region]:is(select, fieldset)")].map((each) => each.dataset.region);
  const regions = Object.fromEntries(Object.entries(shownHtml).filter(([name]) => withControls.includes(name)));
  const kept = file?.path && !isDone ? { name: file.name, path: file.path, isTaken: file.isTaken } : null;
  try {
    sessionStorage.setItem(DRAFT, JSON.stringify({ values: values(), regions, file: kept, followedAddress, isUnanswered, isDone }));
  } catch {
    // Storage is closed to some embedded pages.
  }
}

function restoreDraft() {
  let draft;
  try {
    draft = JSON.parse(sessionStorage.getItem(DRAFT));
  } catch {}
  if (!draft) return;
  showAnswer(draft);
  ({ file, followedAddress } = draft);
  for (const field of form.querySelectorAll("[name]")) {
    const saved = draft.values[field.name] ?? [];
    if (["checkbox", "radio"].includes(field.type)) field.checked = saved.includes(field.value);
    else if (field.tagName === "SELECT") choose(field, saved[0] ?? "");
    else field.value = saved[0] ?? "";
  }
  if (!file && !form.elements.dataset?.value) resetFieldsOf("file");
  if (draft.isDone) resetFieldsOf("taken-file");
  if (draft.isUnanswered) showProblem("unanswered");
}

form.addEventListener("input", ({ target }) => {
  if (target === fileInput) return target.files.length && chooseFile(target.files[0]);
  if (target.name === "dataset" && file) dropFile(target); // A table comes from the one or the other.
  resetFieldsOf(target.name);
  edited(target.type === "text" ? Number(target.dataset.pause ?? TYPING_PAUSE_MS) : 0);
});
form.addEventListener("click", ({ target, detail: clicksInARow }) => {
  const button = target.closest("button");
  if (clicksInARow > 1) return; // The second half of a double click must not confirm what the first half asked.
  if (button === sendButton) send();
  else if (button?.dataset.sends) send(button.dataset.sends);
  else if (button?.dataset.sets) {
    form.elements[button.dataset.sets].value = button.value;
    edited();
  }
});
// Enter asks for the answer at once. Only the button submits.
form.addEventListener("keydown", ({ key, target }) => key === "Enter" && target.type === "text" && checkIn(0));
form.addEventListener("submit", (event) => event.preventDefault());

function opened() {
  followAddress();
  changed();
}

// A form has no size while its tab is closed. The board may have changed by the time that it is opened again.
let isOpen = false;
new ResizeObserver(() => {
  if (isOpen === Boolean(form.offsetParent)) return;
  isOpen = !isOpen;
  if (isOpen) opened();
  else fill("outcome", "");
}).observe(form);
window.addEventListener("popstate", () => isOpen && opened());
restoreDraft();
showFields();
