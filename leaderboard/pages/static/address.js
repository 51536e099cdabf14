// The address is the page's only state. This keeps it, and the browser's history with it.
// `declaredSlices` comes from router.py.

// Settings that stop making sense when another one changes.
const CLEARS = {
  suite: ["benchmark", "slice", "category", "prompt", "sort", "suite_page"],
  benchmark: ["category", "prompt", "sort"],
  slice: ["category"],
  entry: ["threshold"],
};

let address = new URLSearchParams(location.search);
// The control whose changes make up the latest step of the history, so that Back undoes a whole word or drag.
let stepMadeBy = null;

const sameValues = (name, one, other) => JSON.stringify(one.getAll(name)) === JSON.stringify(other.getAll(name));

function setValues(params, name, values) {
  params.delete(name);
  for (const value of values) if (value) params.append(name, value);
}

// Browsers limit how often the history may be written, so a run of keys is written only when it pauses or ends.
function saveAddress(write = "replaceState") {
  if (String(address) === String(new URLSearchParams(location.search))) return;
  history[write](null, "", `?${address}`);
  // A Space's page shows this address as its own.
  if (document.referrer.startsWith("https://huggingface.co/") && window.parent !== window) {
    window.parent.postMessage({ queryString: `?${address}` }, "https://huggingface.co");
  }
}

function moveTo(params, control = null) {
  if (address.has("__theme")) params.set("__theme", address.get("__theme"));
  if (String(params) === String(address)) return;
  const continuesStep = control && control === stepMadeBy;
  if (!continuesStep) saveAddress();
  address = params;
  stepMadeBy = control;
  if (!continuesStep) saveAddress("pushState");
}

function followHistory() {
  address = new URLSearchParams(location.search);
  stepMadeBy = null;
}

function withSetting(params, name, values) {
  const changed = new URLSearchParams(params);
  for (const stale of ["list_page", "verdicts_page", ...(CLEARS[name] ?? [])]) changed.delete(stale);
  if (name === "benchmark" && !declaredSlices[values[0]]?.includes(changed.get("slice"))) changed.delete("slice");
  setValues(changed, name, values);
  return changed;
}
