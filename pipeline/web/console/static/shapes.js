// Drawing a camera's zone and masks. A corner is [x, y], from 0 to 1 across and down the picture.

const editor = document.getElementById("editor");
const [picture, canvas] = [editor.querySelector("img"), editor.querySelector("svg")];
const control = (id) => document.getElementById(id);
const editable = control("save") !== null;

const saved = JSON.parse(editor.dataset.shapes);
let shapes = [
  ...(saved.zone ? [{ kind: "zone", corners: saved.zone }] : []),
  ...saved.masks.map((corners) => ({ kind: "mask", corners })),
];
let [chosen, draft, dragged, changed] = [null, null, null, false];

function add(tag, attributes) {
  const element = document.createElementNS(canvas.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return canvas.appendChild(element);
}

function draw() {
  const onScreen = ([x, y]) => [x * canvas.clientWidth, y * canvas.clientHeight];
  canvas.replaceChildren();
  canvas.classList.toggle("drawing", draft !== null);
  for (const shape of draft ? [...shapes, draft] : shapes) {
    add("polygon", { class: shape.kind, points: shape.corners.map(onScreen).join(" ") }).shape = shape;
  }
  for (const corner of (draft ?? chosen)?.corners ?? []) {
    const [cx, cy] = onScreen(corner);
    add("circle", { cx, cy, r: 9 }).corner = corner;
  }
  if (editable) showControls();
}

function showControls() {
  const blank = !picture.naturalWidth;
  control("draw-zone").disabled = control("draw-mask").disabled = blank;
  control("remove").disabled = !(draft ?? chosen);
  control("save").disabled = !changed && !(draft?.corners.length > 2);
  if (blank) say("Take a snapshot to draw on.");
  else if (draft) say(`Click each corner of the ${draft.kind} in turn, and the first one again to close it.`);
  else if (chosen) say(`Drag a corner of this ${chosen.kind} to move it.${changed ? " Not saved yet." : ""}`);
  else say(changed ? "Not saved yet." : "Click a shape to change it.");
}

function say(text, fault = false) {
  control("hint").textContent = text;
  control("hint").className = fault ? "note bad" : "quiet";
}

// A corner near the border goes onto it, or a mask would leave a sliver open.
function cornerAt({ clientX, clientY }) {
  const { left, top, width, height } = canvas.getBoundingClientRect();
  const share = (at, size) => (at < 6 ? 0 : at > size - 6 ? 1 : Number((at / size).toFixed(4)));
  return [share(clientX - left, width), share(clientY - top, height)];
}

function closeDraft() {
  if (!(draft?.corners.length > 2)) return;
  // The zone lies under the masks, so that each can be clicked.
  shapes = draft.kind === "zone" ? [draft, ...shapes.filter(({ kind }) => kind === "mask")] : [...shapes, draft];
  [chosen, draft, changed] = [draft, null, true];
}

function press(event) {
  const { shape, corner } = event.target;
  if (draft && corner) closeDraft();
  else if (draft) draft.corners.push(cornerAt(event));
  else if (corner) dragged = corner;
  else chosen = shape ?? null;
  canvas.setPointerCapture(event.pointerId);
  draw();
}

function drag(event) {
  if (!dragged) return;
  dragged.splice(0, 2, ...cornerAt(event));
  changed = true;
  draw();
}

function remove() {
  if (!draft) [shapes, changed] = [shapes.filter((shape) => shape !== chosen), true];
  chosen = draft = null;
  draw();
}

async function post(path, fields = {}) {
  const body = new URLSearchParams({ token: editor.dataset.token, ...fields });
  const answer = await fetch(`${path}?${editor.dataset.query}`, { method: "POST", body });
  if (answer.redirected) throw new Error("Your session has ended. Reload the page and log in.");
  if (answer.ok) return answer;
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  throw new Error(page.getElementById("cause")?.textContent ?? `The hub answered ${answer.status}.`);
}

async function save() {
  closeDraft();
  draw();
  say("Saving…");
  const of = (wanted) => shapes.filter(({ kind }) => kind === wanted).map(({ corners }) => corners);
  const drawn = JSON.stringify({ zone: of("zone")[0] ?? null, masks: of("mask") });
  await post("/camera/shapes", { shapes: drawn, seen: editor.dataset.shapes });
  changed = false;
  location.search = `${editor.dataset.query}&done=shapes`;
}

async function snapshot() {
  say("Asking the camera…");
  picture.src = URL.createObjectURL(await (await post("/camera/snapshot")).blob());
}

function start(kind) {
  closeDraft();
  [chosen, draft] = [null, { kind, corners: [] }];
  draw();
}

if (editable) {
  const sayFault = (error) => say(error.message, true);
  canvas.classList.add("editable");
  canvas.onpointerdown = press;
  canvas.onpointermove = drag;
  canvas.onpointerup = canvas.onpointercancel = () => (dragged = null);
  control("draw-zone").onclick = () => start("zone");
  control("draw-mask").onclick = () => start("mask");
  control("remove").onclick = remove;
  control("save").onclick = () => save().catch(sayFault);
  control("snapshot").onclick = () => snapshot().catch(sayFault);
  window.onbeforeunload = (event) => void (changed && event.preventDefault());
}
picture.onload = draw;
new ResizeObserver(draw).observe(canvas);
