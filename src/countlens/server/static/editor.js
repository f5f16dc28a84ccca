// What the tools do to a sheet, whichever of pointer and keyboard drives them.

import { Viewer } from "./viewer.js";

const REACH = 12; // screen pixels

export class Editor {
  sheet = null;
  tool = "look";
  active = null; // the phrase that new dots get
  selected = null; // { label, dot }
  dragged = null; // where the selected dot is while it is held
  draft = []; // the corners of an unfinished zone
  viewer = new Viewer(() => this.#scene());

  constructor(onChange, onZone) {
    Object.assign(this, { onChange, onZone });
  }

  open(sheet) {
    this.sheet = sheet;
    this.dismiss();
    this.viewer.fit();
  }

  // A crowd is shown by its heat map, until its dots are to be corrected.
  showsHeat(layer) { return Boolean(layer.model?.heat) && this.tool !== "correct" && !this.sheet.saved(layer.label); }

  #scene() {
    const layers = (this.sheet?.layers ?? []).map((layer, number) => {
      const dots = this.showsHeat(layer) ? [] : this.sheet.dots(layer.label);
      return { number, dots: this.dragged ? dots.map((dot) => (dot === this.selected.dot ? this.dragged : dot)) : dots };
    });
    return { layers, zones: this.sheet?.zones ?? [], draft: this.draft, selected: this.dragged ?? this.selected?.dot };
  }

  // After an undo or a recount, the selected dot may be gone.
  settle() {
    const { sheet, selected } = this;
    if (selected && !(sheet.layer(selected.label) && sheet.dots(selected.label).includes(selected.dot))) {
      this.selected = this.dragged = null;
    }
    this.viewer.redraw();
  }

  setTool(tool) {
    this.tool = tool;
    this.dismiss();
  }

  dismiss() {
    Object.assign(this, { selected: null, dragged: null, draft: [] });
    this.onChange();
  }

  select(selected) {
    this.selected = selected;
    this.onChange();
  }

  #isNear(point, other) { return Math.hypot(point[0] - other[0], point[1] - other[1]) * this.viewer.zoom < REACH; }

  dotAt([x, y]) {
    if (this.tool !== "correct") return null;
    let [found, nearest] = [null, REACH / this.viewer.zoom];
    for (const { label } of this.sheet.layers) {
      for (const dot of this.sheet.dots(label)) {
        const distance = Math.hypot(dot[0] - x, dot[1] - y);
        if (distance < nearest) [found, nearest] = [{ label, dot }, distance];
      }
    }
    return found;
  }

  #inside([x, y]) {
    const sides = [this.sheet.width, this.sheet.height];
    return [x, y].map((value, axis) => Math.round(10 * Math.min(Math.max(value, 0), sides[axis])) / 10);
  }

  press(point) {
    const [inside, found] = [this.#inside(point), this.dotAt(point)];
    if (found) this.select(found);
    else if (this.tool === "zone") {
      if (this.draft.length > 2 && this.#isNear(inside, this.draft[0])) return this.finishZone();
      this.draft = [...this.draft, inside];
      this.onChange();
    } else if (this.tool === "correct" && this.sheet.layer(this.active) && this.#isNear(point, inside)) {
      this.selected = null;
      this.sheet.setDots([this.active, [...this.sheet.dots(this.active), inside]]);
    }
  }

  finishZone() {
    if (this.draft.length < 3) return;
    this.onZone([...this.draft, this.draft[0]]);
    this.setTool("look");
  }

  drag(point) {
    if (this.selected) this.dragged = this.#inside(point);
    this.viewer.redraw();
  }

  moveTo(point) {
    if (!this.selected) return;
    const { label, dot: old } = this.selected;
    const dot = [...this.#inside(point), ...old.slice(2)];
    Object.assign(this, { selected: { label, dot }, dragged: null });
    this.sheet.setDots([label, this.sheet.dots(label).map((other) => (other === old ? dot : other))]);
  }

  #withoutSelected() {
    const { label, dot } = this.selected;
    return [label, this.sheet.dots(label).filter((other) => other !== dot)];
  }

  remove() { if (this.selected) this.sheet.setDots(this.#withoutSelected()); }

  relabel(label) {
    if (!this.selected || this.selected.label === label) return;
    const { dot } = this.selected;
    this.sheet.setDots(this.#withoutSelected(), [label, [...this.sheet.dots(label), dot]]);
    this.selected = { label, dot };
  }

  // From left to right, over all phrases.
  selectNext(step) {
    const all = this.sheet.layers.flatMap(({ label }) => this.sheet.dots(label).map((dot) => ({ label, dot })));
    if (!all.length) return;
    all.sort((a, b) => a.dot[0] - b.dot[0]);
    const now = all.findIndex(({ dot }) => dot === this.selected?.dot);
    const [cross] = this.viewer.toPicture(this.viewer.middle);
    const beyondCross = all.filter(({ dot }) => dot[0] < cross).length - (step < 0 ? 1 : 0);
    this.tool = "correct";
    this.select(all.at((now < 0 ? beyondCross : now + step) % all.length));
    this.viewer.centreOn(this.selected.dot);
  }
}
