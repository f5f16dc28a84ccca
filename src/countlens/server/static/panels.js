// The toolbar and the cards beside the photo.

import { byId, closeButton, element, fill, table, whole } from "./dom.js";
import { drawnMark } from "./marks.js";

const HINTS = {
  look: "Drag to pan, and scroll or pinch to zoom.",
  correct: "Click to add a dot, drag one to move it, right-click one to delete it.",
  zone: "Click the zone's corners, then the first one again.",
};

export function showToolbar({ sheet, tool, selected, draft }) {
  byId("toolbar").hidden = byId("marks").hidden = !sheet?.ready;
  const place = selected && `Selected: ${selected.label} at ${whole(selected.dot[0])}, ${whole(selected.dot[1])}.`;
  byId("hint").textContent = sheet?.ready ? place || HINTS[tool] : "";
  if (!sheet?.ready) return;
  byId("marks").dataset.tool = tool;
  byId("tools").querySelector(`[value=${tool}]`).checked = true;
  byId("undo").disabled = !sheet.canUndo;
  byId("redo").disabled = !sheet.canRedo;
  byId("dot-actions").hidden = tool !== "correct";
  byId("zone-actions").hidden = tool !== "zone";
  byId("finish-zone").disabled = draft.length < 3;
  byId("delete-dot").disabled = byId("relabel").disabled = !selected;
  const options = sheet.layers.map(({ label }) => new Option(label, label, false, label === selected?.label));
  byId("relabel").replaceChildren(...(selected ? options : [new Option("Relabel")]));
}

function figures(sheet, { label, model, problem }) {
  const saved = sheet.saved(label);
  const number = saved?.dots.length ?? model?.count;
  let note = "No model here counts this yet. Add its dots with Correct, then fine-tune.";
  if (saved) note = model ? `your dots; ${model.name} counts ${whole(model.count)}` : "your dots";
  else if (model?.low === null) note = `by ${model.name}`;
  else if (model) note = `${whole(model.low)} to ${whole(model.high)} (90%), by ${model.name}`;
  return element("p", { title: problem ?? "" },
    number !== undefined && element("span", { className: "number" }, whole(number)),
    element("span", { className: "small" }, note));
}

function checkRow(sheet, { label }) {
  const saved = sheet.saved(label);
  const box = element("input", {
    type: "checkbox", name: `check ${label}`, checked: saved?.checked,
    onchange: () => sheet.setChecked(label, box.checked),
  });
  const reset = () => confirm(`Discard your dots for "${label}" in this photo?`) && sheet.discard(label);
  return element("div", { className: "row" },
    element("label", { title: "Only checked dots are trained on" }, box, "Checked: all dots are right"),
    saved && element("button", { className: "link", onclick: reset }, "Reset"));
}

export function showLayers(editor, phrases, remove) {
  fill(byId("layers"), phrases.map((label, number) => {
    const [layer, active] = [editor.sheet?.layer(label), label === editor.active];
    const choose = () => {
      editor.active = label;
      editor.onChange();
    };
    const title = element("button",
      { className: "title", name: `choose ${label}`, title: "New dots get this phrase", ariaPressed: active, onclick: choose },
      drawnMark(number, 14), label);
    return element("li", { className: active ? "card active" : "card" },
      element("div", { className: "row" }, title, closeButton(`Stop counting ${label}`, () => remove(label))),
      layer && figures(editor.sheet, layer),
      layer && checkRow(editor.sheet, layer));
  }));
}

export function showThreshold(sheet, threshold) {
  const own = sheet?.layers.map(({ model }) => model?.threshold).find(Boolean);
  byId("threshold-box").hidden = !own;
  byId("threshold-reset").hidden = threshold === null;
  if (!own) return;
  byId("threshold").value = threshold ?? own;
  byId("threshold-value").value = threshold ?? own;
}

export function showZones(sheet, setZones) {
  const zones = sheet?.zones ?? [];
  byId("zone-box").hidden = byId("download-zones").hidden = !zones.length;
  fill(byId("zones"), zones.map((zone, number) => {
    const { name } = zone.properties;
    // By its outline, since a name may have changed since this card was made.
    const isThis = (other) => JSON.stringify(other.geometry) === JSON.stringify(zone.geometry);
    const rename = ({ target }) => setZones(sheet.zones.map((other) =>
      (isThis(other) ? { ...other, properties: { name: target.value.trim() } } : other)));
    const counts = sheet.layers.map(({ label }) => [label, sheet.inZones(label)[name]]);
    return element("li", { className: "card" },
      element("div", { className: "row" },
        element("input", { value: name, name: `zone ${number}`, ariaLabel: "Name of the zone", maxLength: 100, onchange: rename }),
        closeButton(`Delete ${name}`, () => setZones(sheet.zones.filter((other) => !isThis(other))))),
      table(counts.filter(([, count]) => count >= 0).map(([label, count]) => [label, whole(count)])));
  }));
}
