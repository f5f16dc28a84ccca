// One picture's counts, corrections and zones, with undo. Every change is saved at once.

import { json, query } from "./api.js";
import { pause } from "./dom.js";

const unsaved = new Set();
let counting = new AbortController(); // only the newest count is wanted
addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());

export class Sheet {
  layers = []; // { label, model, problem }
  zones = [];
  saving = "idle"; // or "saving", "saved", "failed"
  failure = null;
  #saved = new Map(); // label -> { dots, checked }, never changed in place
  #inZones = new Map(); // label -> the saved dots' number in each zone
  #revision = null;
  #dirty = new Set();
  #flushing = false;
  #done = [];
  #undone = [];
  #changes = 0;
  #zoneChanges = 0;
  #zonesSaved = Promise.resolve();

  constructor(picture, onChange) {
    this.picture = picture;
    this.onChange = onChange;
  }

  get #path() { return `/pictures/${this.picture.id}`; }
  get ready() { return this.#revision !== null; }
  get canUndo() { return this.#done.length > 0; }
  get canRedo() { return this.#undone.length > 0; }

  layer(label) { return this.layers.find((layer) => layer.label === label); }
  saved(label) { return this.#saved.get(label) ?? null; }
  dots(label) { return (this.saved(label) ?? this.layer(label)?.model)?.dots ?? []; }
  inZones(label) { return (this.saved(label) ? this.#inZones.get(label) : this.layer(label).model?.zones) ?? {}; }

  async count(phrases, threshold) {
    counting.abort();
    const { signal } = (counting = new AbortController());
    const zoneChanges = this.#zoneChanges;
    await this.#zonesSaved;
    const [changes, wasSaved] = [this.#changes, !unsaved.has(this)];
    const view = await json("GET", `${this.#path}?${query(phrases, threshold)}`, undefined, signal);
    // What was corrected while the server counted is newer than its answer.
    const current = wasSaved && changes === this.#changes;
    if (current && view.revision !== this.#revision) {
      this.#revision = view.revision;
      this.#saved.clear();
      [this.#done, this.#undone] = [[], []];
    }
    for (const { label, saved } of view.layers) {
      const known = this.#saved.has(label);
      if (!known) this.#saved.set(label, saved && { dots: saved.dots, checked: saved.checked });
      if (!known || current) this.#inZones.set(label, saved?.zones);
    }
    if (zoneChanges === this.#zoneChanges) this.zones = view.zones;
    Object.assign(this, { width: view.width, height: view.height, layers: view.layers });
    this.onChange();
  }

  // Saved in order. If the server refuses them, the next count brings back the stored ones.
  setZones(zones) {
    this.zones = zones;
    this.#zoneChanges++;
    const saving = this.#zonesSaved.then(() => json("PUT", `${this.#path}/zones`, zones));
    this.#zonesSaved = saving.catch(() => {});
    return saving;
  }

  // Each argument is [label, dots].
  setDots(...pairs) {
    this.#change(pairs.map(([label, dots]) => [label, { dots, checked: this.saved(label)?.checked ?? false }]));
  }

  setChecked(label, checked) { this.#change([[label, { dots: this.dots(label), checked }]]); }
  discard(label) { this.#change([[label, null]]); }
  undo() { if (this.canUndo) this.#undone.push(this.#apply(this.#done.pop())); }
  redo() { if (this.canRedo) this.#done.push(this.#apply(this.#undone.pop())); }

  #change(step) {
    this.#undone = [];
    this.#done.push(this.#apply(step));
  }

  // Gives the step that reverses it.
  #apply(step) {
    const reverse = step.map(([label]) => [label, this.saved(label)]);
    for (const [label, saved] of step) {
      this.#saved.set(label, saved);
      this.#dirty.add(label);
    }
    this.#changes++;
    unsaved.add(this);
    queueMicrotask(() => this.#flush());
    return reverse;
  }

  async #flush() {
    if (this.#flushing) return this.onChange();
    this.#flushing = true;
    this.#report("saving");
    while (this.#dirty.size) {
      const labels = [...this.#dirty];
      this.#dirty.clear();
      try {
        const layers = Object.fromEntries(labels.map((label) => [label, this.saved(label)]));
        const answer = await this.#deliver({ revision: this.#revision, layers });
        this.#revision = answer.revision;
        for (const [label, counts] of Object.entries(answer.zones)) this.#inZones.set(label, counts);
        this.failure = null;
      } catch (error) {
        for (const label of labels) this.#dirty.add(label);
        this.#report("failed", error);
        break;
      }
    }
    this.#flushing = false;
    if (this.#dirty.size) return;
    unsaved.delete(this);
    this.#report("saved");
  }

  // The very same change again, since the server may have stored it before its answer was lost.
  async #deliver(change) {
    for (;;) {
      try {
        return await json("PUT", `${this.#path}/dots`, change);
      } catch (error) {
        if (error.status < 500) throw error;
        this.#report("failed", error);
        await pause(2);
      }
    }
  }

  #report(saving, failure = null) {
    Object.assign(this, { saving, failure });
    this.onChange();
  }
}

export const firstFailure = () => [...unsaved].find((sheet) => sheet.failure)?.failure;
export async function allSaved() {
  while (unsaved.size && !firstFailure()) await pause(0.05);
  if (unsaved.size) throw firstFailure();
}
