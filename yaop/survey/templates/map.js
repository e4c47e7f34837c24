// The map's panning and zooming, and the review of its findings. `size` and `placing` come from map.html.
const byId = id => document.getElementById(id), map = byId("map"), list = byId("list"), box = map.viewBox.baseVal;
const [width, height] = size, [west, north, perLon, perLat] = placing;
const at = event => new DOMPoint(event.clientX, event.clientY).matrixTransform(map.getScreenCTM().inverse());
const middle = of => ({x: of.x + of.width / 2, y: of.y + of.height / 2});
const shapes = new Map([...map.querySelectorAll("[data-finding]")].map(shape => [shape.dataset.finding, shape]));
const cards = [...list.querySelectorAll("details")];
const isKnown = card => "known" in card.dataset;
const isWaiting = card => !card.hidden && !card.dataset.decision && !isKnown(card);
// A decision that the dataset already has, and that was cleared here, is saved as "undecided".
const hasRow = card => card.dataset.decision || card.dataset.applied;
// A press that moves by no more than this many pixels is a click, because no hand holds a mouse perfectly still.
const CLICK_PX = 6;
let chosen = null, press = null, unsaved = false, remembers = true;

function show(x, y, across, down) {
  map.setAttribute("viewBox", `${x} ${y} ${across} ${down}`);
  const perMetre = map.getScreenCTM().a, power = 10 ** Math.floor(Math.log10(150 / perMetre));
  const metres = power * [5, 2, 1].find(times => times * power * perMetre <= 150);
  byId("scale").style.width = `${metres * perMetre}px`;
  byId("scale").textContent = metres < 1000 ? `${metres} m` : `${metres / 1000} km`;
}
function zoom(times, {x, y}) {
  show(x + (box.x - x) * times, y + (box.y - y) * times, box.width * times, box.height * times);
}

function choose(card) {
  if (chosen) {
    shapes.get(chosen.id).classList.remove("chosen");
    chosen.open = false;
  }
  chosen = card ?? null;
  const shape = shapes.get(chosen?.id);
  for (const halo of map.querySelectorAll(".halo")) halo.setAttribute("d", shape?.getAttribute("d") ?? "");
  map.classList.toggle("focused", Boolean(chosen));
  history.replaceState(null, "", chosen ? `#${chosen.id}` : location.href.split("#")[0]);
  if (chosen) {
    shape.classList.add("chosen");
    chosen.open = true;
    const bounds = shape.getBBox(), side = Math.max(3 * bounds.width, 3 * bounds.height, 400), {x, y} = middle(bounds);
    show(x - side / 2, y - side / 2, side, side);
    list.scrollTop = chosen.offsetTop;
  }
  report();
}

function report(message = "") {
  const hidden = cards.filter(card => card.hidden).length;
  const count = decision => cards.filter(card => card.dataset.decision === decision).length;
  const [kept, rejected, waiting] = [count("keep"), count("reject"), cards.filter(isWaiting).length];
  byId("shown").textContent = Number(byId("least").value).toFixed(2);
  byId("progress").textContent =
    `${kept} kept, ${rejected} rejected, ${waiting} to go${hidden ? `, ${hidden} hidden` : ""}. ${message}`;
  for (const id of ["keep", "reject", "clear"]) byId(id).disabled = !chosen || isKnown(chosen);
  byId("save").disabled = !cards.some(hasRow);
  byId("forgets").hidden = remembers;
}

function filter() {
  for (const card of cards) {
    card.hidden = Number(card.dataset.confidence) < Number(byId("least").value);
    shapes.get(card.id).style.display = card.hidden ? "none" : "";
  }
  chosen?.hidden ? choose(null) : report();
}

// Each decision is stored under the finding's id and outline, so that it does not pass to another model's finding.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    remembers = false;
  }
}
const storageKey = card => `yaop-decision:${card.id}:${card.dataset.outline}`;
function mark(card, decision) {
  card.dataset.decision = shapes.get(card.id).dataset.decision = decision;
  card.querySelector(".decision").textContent = {keep: "✓ kept", reject: "✗ rejected"}[decision] ?? "";
}
function restore() {
  for (const card of cards.filter(card => !isKnown(card))) {
    mark(card, withStorage(storage => storage.getItem(storageKey(card))) ?? card.dataset.applied);
  }
  report();
}

const decided = [];
function setDecision(card, decision) {
  mark(card, decision);
  unsaved = true;
  withStorage(storage => storage.setItem(storageKey(card), decision));
}
function decide(decision) {
  if (!chosen || isKnown(chosen)) return step(1);
  const card = chosen;
  decided.push([card, card.dataset.decision]);
  setDecision(card, decision);
  const next = decision && (cards.slice(cards.indexOf(card)).find(isWaiting) ?? cards.find(isWaiting));
  if (next) choose(next);
  report(decision && !next ? "Now save the decisions." : "");
}
function undo() {
  if (!decided.length) return;
  const [card, before] = decided.pop();
  setDecision(card, before);
  reveal(card);
}
function step(by) {
  const shown = cards.filter(card => !card.hidden);
  const next = chosen ? shown[shown.indexOf(chosen) + by] : shown.find(isWaiting) ?? shown[0];
  if (next) choose(next);
}
function reveal(card) {
  if (card.hidden) {
    byId("least").value = 0;
    filter();
  }
  choose(card);
}

function save() {
  const rows = cards.filter(hasRow).map(card => `${card.id},${card.dataset.decision || "undecided"}\r\n`);
  if (!rows.length) return;
  const href = URL.createObjectURL(new Blob(["site_id,decision\r\n", ...rows], {type: "text/csv"}));
  Object.assign(document.createElement("a"), {href, download: "decisions.csv"}).click();
  unsaved = false;
  report("The file is in your downloads.");
}

function followAddress() {
  const card = cards.find(card => `#${card.id}` === location.hash);
  if (!card) return;
  reveal(card);
  // The browser scrolls to the finding's entry by itself, which would push the map out of sight.
  requestAnimationFrame(() => {
    document.querySelector(".layout").scrollIntoView();
    list.scrollTop = card.offsetTop;
  });
}

const actions = {
  keep: () => decide("keep"),
  reject: () => decide("reject"),
  clear: () => decide(""),
  previous: () => step(-1),
  next: () => step(1),
  in: () => zoom(0.5, middle(box)),
  out: () => zoom(2, middle(box)),
  all: () => show(0, 0, width, height),
  bare: () => byId("bare").ariaPressed = map.classList.toggle("bare"),
  undo,
  save,
};
const keys = {
  k: "keep", r: "reject", c: "clear", u: "undo", s: "save", h: "bare",
  arrowleft: "previous", arrowright: "next", "+": "in", "=": "in", "-": "out",
};
for (const [id, action] of Object.entries(actions)) byId(id).onclick = action;
onkeydown = event => {
  // On a keyboard with no Latin letters, or with an input method turned on, the key's position counts.
  const key = /^[ -~]$|^Arrow/.test(event.key) ? event.key : event.code.replace(/^Key/, "");
  const name = keys[key.toLowerCase()], movesSlider = event.target === byId("least") && key.startsWith("Arrow");
  if (!name || movesSlider || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog")) return;
  event.preventDefault();
  // A key that is held down must not decide on findings that nobody has seen.
  if (event.repeat && key.length === 1) return;
  actions[name]();
  if (chosen) document.querySelector(".layout").scrollIntoView({block: "nearest"});
};

map.onwheel = event => { event.preventDefault(); zoom(event.deltaY > 0 ? 1.25 : 0.8, at(event)); };
map.onpointerdown = event => {
  press = {held: at(event), x: event.clientX, y: event.clientY, finding: event.target.dataset.finding, drags: false};
};
map.onpointermove = event => {
  const {x, y} = at(event);
  byId("place").textContent = `Longitude ${(west + x / perLon).toFixed(5)}, latitude ${(north + y / perLat).toFixed(5)}`;
  if (!press || !event.buttons) return;
  press.drags ||= Math.hypot(event.clientX - press.x, event.clientY - press.y) > CLICK_PX;
  if (press.drags) show(box.x + press.held.x - x, box.y + press.held.y - y, box.width, box.height);
};
map.onclick = event => {
  const finding = press?.finding ?? event.target.dataset.finding;
  if (finding && !press?.drags) choose(byId(finding));
  press = null;
};
list.onclick = event => {
  const card = event.target.closest("summary")?.parentElement;
  if (!card) return;
  event.preventDefault();
  choose(card === chosen ? null : card);
};
byId("least").oninput = filter;
// After a drag, the arrow keys go back to moving through the findings.
byId("least").onpointerup = event => event.target.blur();
// The browser keeps scrolling to the address until the page has loaded.
onhashchange = onload = followAddress;
onstorage = restore;
onresize = () => zoom(1, box);
onbeforeunload = event => { if (unsaved && !remembers) event.preventDefault(); };
show(0, 0, width, height);
restore();
followAddress();
