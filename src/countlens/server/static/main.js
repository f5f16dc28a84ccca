// The page's state, and what connects its parts.

import { blob, imageAddress, json, query } from "./api.js";
import { byId, complain, download } from "./dom.js";
import { Editor } from "./editor.js";
import { listenToKeys, listenToPointers, ZOOM_STEP } from "./input.js";
import { showLayers, showThreshold, showToolbar, showZones } from "./panels.js";
import { acceptPhotos, showPhotos } from "./photos.js";
import { allSaved, firstFailure, Sheet } from "./sheet.js";
import { listenToTuning, refreshTuning } from "./tuning.js";

let project = { pictures: [], phrases: [], known: [] };
let threshold = null; // null: each model's own
let wasSaving = false;
const tasks = [];
const sheets = new Map(); // by picture id, so that undo outlasts a look at another photo
const editor = new Editor(render, addZone);

async function busy(text, work) {
  const show = () => Object.assign(byId("busy"), { textContent: tasks.at(-1), hidden: !tasks.length });
  tasks.push(text);
  show();
  try {
    return await work;
  } finally {
    tasks.splice(tasks.indexOf(text), 1);
    show();
  }
}

function render() {
  const { sheet } = editor;
  if (!project.phrases.includes(editor.active)) editor.active = project.phrases[0];
  editor.settle();
  byId("plane").hidden = byId("download-box").hidden = !sheet?.ready;
  if (sheet?.ready) editor.viewer.setSize(sheet.width, sheet.height);
  const heat = sheet?.layers.find((layer) => editor.showsHeat(layer))?.model.heat;
  byId("heat").hidden = !heat;
  if (heat && heat !== byId("heat").src) byId("heat").src = heat;
  showPhotos(project.pictures, sheet?.picture, open, removePicture);
  showToolbar(editor);
  showLayers(editor, project.phrases, (label) => setPhrases(project.phrases.filter((other) => other !== label)));
  showThreshold(sheet, threshold);
  showZones(sheet, setZones);
  showSaving(sheet);
}

function showSaving(sheet) {
  const failure = firstFailure();
  const text = { saving: "Saving\u2026", saved: "All corrections saved" }[sheet?.saving] ?? "";
  Object.assign(byId("saving"), {
    textContent: failure ? `Not saved: ${failure.message}` : text,
    className: failure ? "alarm" : "",
  });
  const justSaved = wasSaving && sheet?.saving === "saved";
  wasSaving = ["saving", "failed"].includes(sheet?.saving);
  if (justSaved) Promise.all([refreshProject(), refreshTuning()]);
}

async function refreshProject() {
  project = await json("GET", "");
  byId("welcome").hidden = project.pictures.length > 0;
  byId("folder").textContent = project.folder;
  byId("known").replaceChildren(...project.known.map((phrase) => new Option(phrase)));
  render();
}

const count = () => editor.sheet && busy("Counting\u2026", editor.sheet.count(project.phrases, threshold));

async function open(picture) {
  if (picture && !sheets.has(picture.id)) sheets.set(picture.id, new Sheet(picture, render));
  const sheet = sheets.get(picture?.id);
  history.replaceState(null, "", `#${picture?.id ?? ""}`);
  URL.revokeObjectURL(byId("photo").src);
  byId("photo").removeAttribute("src");
  editor.open(sheet);
  if (!picture) return;
  const shown = imageAddress(picture, "full").then((src) => {
    if (editor.sheet === sheet) Object.assign(byId("photo"), { src, alt: picture.name });
    else URL.revokeObjectURL(src);
  });
  await Promise.all([shown, count()]);
}

async function openById(id) {
  await refreshProject();
  await open(project.pictures.find((picture) => picture.id === id) ?? project.pictures[0]);
}

async function removePicture(picture) {
  if (!confirm(`Remove ${picture.name} and its dots from the project?`)) return;
  await allSaved();
  await json("DELETE", `/pictures/${picture.id}`);
  sheets.delete(picture.id);
  await Promise.all([picture.id === editor.sheet?.picture.id ? openById() : refreshProject(), refreshTuning()]);
}

async function setPhrases(texts, activateLast = false) {
  const labels = await json("PUT", "/phrases", texts);
  project.phrases = [...new Set(labels)];
  if (activateLast) editor.active = labels.at(-1);
  render();
  await count();
}

const setZones = (zones) => editor.sheet.setZones(zones).catch(complain).then(count);

function addZone(ring) {
  const { zones } = editor.sheet;
  let number = 1;
  while (zones.some(({ properties }) => properties.name === `zone ${number}`)) number++;
  const geometry = { type: "Polygon", coordinates: [ring] };
  return setZones([...zones, { type: "Feature", properties: { name: `zone ${number}` }, geometry }]);
}

function setThreshold(value) {
  threshold = value;
  return count();
}

const stem = () => editor.sheet.picture.name.replace(/^.*\/|\.[^.]*$/g, "");

async function downloadFrom(path, fields, name) {
  await allSaved();
  const asked = `${query(project.phrases, threshold)}&${new URLSearchParams(fields)}`;
  download(await busy("Preparing the download\u2026", blob(`${path}?${asked}`)), name);
}

function downloadResults(form) {
  if (byId("all-photos").checked) return downloadFrom("/results", { form }, `counts.${form}`);
  return downloadFrom("/results", { form, picture: editor.sheet.picture.id }, `${stem()}.${form}`);
}

const clicks = {
  "show-keys": () => byId("keys").showModal(),
  undo: () => editor.sheet.undo(),
  redo: () => editor.sheet.redo(),
  "delete-dot": () => editor.remove(),
  "finish-zone": () => editor.finishZone(),
  "zoom-in": () => editor.viewer.zoomBy(ZOOM_STEP),
  "zoom-out": () => editor.viewer.zoomBy(1 / ZOOM_STEP),
  "zoom-fit": () => editor.viewer.fit(),
  "threshold-reset": () => setThreshold(null),
  "download-csv": () => downloadResults("csv"),
  "download-json": () => downloadResults("json"),
  "download-overlay": () => downloadFrom(`/pictures/${editor.sheet.picture.id}/overlay`, {}, `${stem()}-counted.jpg`),
  "download-zones": () =>
    download(new Blob([JSON.stringify({ type: "FeatureCollection", features: editor.sheet.zones })]), `${stem()}-zones.geojson`),
};
for (const [id, action] of Object.entries(clicks)) byId(id).onclick = action;

byId("tools").onchange = ({ target }) => editor.setTool(target.value);
byId("relabel").onchange = ({ target }) => editor.relabel(target.value);
byId("threshold").oninput = ({ target }) => (byId("threshold-value").value = threshold = target.valueAsNumber);
byId("threshold").onchange = ({ target }) => setThreshold(target.valueAsNumber);
byId("phrase-form").onsubmit = async (event) => {
  event.preventDefault();
  const text = byId("phrase").value.trim();
  event.target.reset();
  if (text) await setPhrases([...project.phrases, text], true);
};

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  complain(event.reason);
});
listenToPointers(editor);
listenToKeys(editor);
listenToTuning(count);
acceptPhotos(busy, openById);
openById(location.hash.slice(1));
refreshTuning();
