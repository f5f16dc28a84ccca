// Zooming, panning and drawing. The browser moves the photo; only the marks are painted.

import { byId } from "./dom.js";
import { sprite } from "./marks.js";

const CLOSEST = 24;
const clamp = (value, lowest, highest) => Math.min(Math.max(value, lowest), highest);

export class Viewer {
  canvas = byId("marks");
  zoom = 1;
  #size = [1, 1];
  #origin = [0, 0]; // where the picture's corner is on the canvas
  #room = [1, 1];
  #fitted = true;
  #frame = 0;

  // `scene()` gives { layers: [{ number, dots }], zones, draft, selected }.
  constructor(scene) {
    this.scene = scene;
    new ResizeObserver(([{ contentRect }]) => {
      this.#room = [contentRect.width, contentRect.height];
      if (this.#fitted) this.fit();
      else this.redraw();
    }).observe(byId("stage"));
    for (const change of ["focus", "blur"]) this.canvas.addEventListener(change, () => this.redraw());
  }

  get middle() { return this.#room.map((side) => side / 2); }
  get #wholeZoom() { return Math.min(...this.#room.map((side, axis) => side / this.#size[axis])); }

  toPicture(spot) { return spot.map((value, axis) => (value - this.#origin[axis]) / this.zoom); }
  toCanvas([x, y]) { return [x, y].map((value, axis) => this.#origin[axis] + value * this.zoom); }

  setSize(width, height) {
    if (width === this.#size[0] && height === this.#size[1]) return;
    this.#size = [width, height];
    Object.assign(byId("plane").style, { width: `${width}px`, height: `${height}px` });
    this.fit();
  }

  fit() {
    this.zoom = this.#wholeZoom;
    this.centreOn(this.#size.map((side) => side / 2));
    this.#fitted = true;
  }

  centreOn(point) {
    const spot = this.toCanvas(point);
    this.pan(this.middle.map((value, axis) => value - spot[axis]));
  }

  pan(shift) {
    this.#origin = this.#origin.map((value, axis) =>
      clamp(value + shift[axis], this.middle[axis] - this.zoom * this.#size[axis], this.middle[axis]));
    this.#fitted = false;
    this.redraw();
  }

  zoomBy(factor, spot = this.middle) {
    const point = this.toPicture(spot);
    this.zoom = clamp(this.zoom * factor, this.#wholeZoom / 2, Math.max(CLOSEST, this.#wholeZoom));
    const moved = this.toCanvas(point);
    this.pan(spot.map((value, axis) => value - moved[axis]));
  }

  redraw() {
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      this.#paint();
    });
  }

  #paint() {
    const { layers, zones, draft, selected } = this.scene();
    const [width, height] = this.#room.map((side) => Math.round(side * devicePixelRatio));
    if (this.canvas.width !== width || this.canvas.height !== height) Object.assign(this.canvas, { width, height });
    byId("plane").style.transform = `translate(${this.#origin[0]}px, ${this.#origin[1]}px) scale(${this.zoom})`;
    const pen = this.canvas.getContext("2d");
    pen.reset();
    this.#paintDots(pen, layers);
    pen.scale(devicePixelRatio, devicePixelRatio);
    for (const zone of zones) this.#paintZone(pen, zone.geometry.coordinates[0], zone.properties.name);
    this.#paintZone(pen, draft);
    if (selected) outlined(pen, () => pen.arc(...this.toCanvas(selected), 12, 0, 2 * Math.PI));
    else if (this.canvas.matches(":focus-visible")) {
      const [x, y] = this.middle;
      outlined(pen, () => {
        for (const [dx, dy] of [[12, 0], [0, 12]]) {
          pen.moveTo(x - dx, y - dy);
          pen.lineTo(x + dx, y + dy);
        }
      });
    }
  }

  // Copies of a small bitmap at whole pixels, which is many times faster than paths.
  #paintDots(pen, layers) {
    const total = layers.reduce((sum, layer) => sum + layer.dots.length, 0);
    const spacing = this.zoom * Math.sqrt((this.#size[0] * this.#size[1]) / total);
    const radius = Math.round(devicePixelRatio * clamp(spacing / 7, 2, 6));
    const [scale, { width, height }] = [this.zoom * devicePixelRatio, this.canvas];
    for (const { number, dots } of total ? layers : []) {
      const mark = sprite(number, radius);
      const [left, top] = this.#origin.map((value) => value * devicePixelRatio - mark.width / 2);
      for (const dot of dots) {
        const x = Math.round(left + dot[0] * scale);
        const y = Math.round(top + dot[1] * scale);
        if (x > -mark.width && y > -mark.width && x < width && y < height) pen.drawImage(mark, x, y);
      }
    }
  }

  #paintZone(pen, corners, name) {
    const spots = corners.map((corner) => this.toCanvas(corner));
    outlined(pen, () => {
      for (const spot of spots) pen.lineTo(...spot);
      for (const [x, y] of name ? [] : spots) pen.rect(x - 4, y - 4, 8, 8);
    });
    if (!name) return;
    const [x, y] = spots.reduce((best, spot) => (spot[0] + spot[1] < best[0] + best[1] ? spot : best));
    Object.assign(pen, { font: "600 13px system-ui, sans-serif", fillStyle: "#14181fd9" });
    pen.fillRect(x + 4, y + 4, pen.measureText(name).width + 12, 22);
    pen.fillStyle = "white";
    pen.fillText(name, x + 10, y + 20);
  }
}

// White on black, to show on any photo.
function outlined(pen, trace) {
  pen.beginPath();
  trace();
  for (const [strokeStyle, lineWidth] of [["black", 4], ["white", 2]]) {
    Object.assign(pen, { strokeStyle, lineWidth, lineJoin: "round" }).stroke();
  }
}
