// Pointer, touch and keyboard on the photo.

const SLIP = 4; // a press that moves no farther is a click
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
export const ZOOM_STEP = 1.4;

const between = (a, b) => [b[0] - a[0], b[1] - a[1]];
const distance = (a, b) => Math.hypot(...between(a, b));

export function listenToPointers(editor) {
  const { viewer, viewer: { canvas } } = editor;
  const pointers = new Map();
  let gesture = null;
  const spotOf = (event) => [event.offsetX, event.offsetY];

  canvas.onpointerdown = (event) => {
    if (event.button > 1) return;
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, spotOf(event));
    const onlyPans = pointers.size > 1 || event.button === 1;
    const held = onlyPans ? null : editor.dotAt(viewer.toPicture(spotOf(event)));
    gesture = { start: spotOf(event), moved: onlyPans, held };
    editor.dragged = null;
    if (held) editor.select(held);
  };
  canvas.onpointermove = (event) => {
    const [before, spot] = [pointers.get(event.pointerId), spotOf(event)];
    if (!before || !(gesture.moved ||= distance(gesture.start, spot) > SLIP)) return;
    pointers.set(event.pointerId, spot);
    const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
    if (other) viewer.zoomBy(distance(other, spot) / Math.max(1, distance(other, before)), other);
    else if (gesture.held) editor.drag(viewer.toPicture(spot));
    else viewer.pan(between(before, spot));
  };
  canvas.onpointerup = (event) => {
    if (!pointers.delete(event.pointerId)) return;
    if (!gesture.moved) editor.press(viewer.toPicture(spotOf(event)));
    else if (editor.dragged) editor.moveTo(editor.dragged);
  };
  canvas.onpointercancel = (event) => {
    pointers.delete(event.pointerId);
    editor.dragged = null;
    viewer.redraw();
  };
  canvas.oncontextmenu = (event) => {
    const found = event.button === 2 && editor.dotAt(viewer.toPicture(spotOf(event)));
    if (editor.tool === "correct") event.preventDefault();
    if (!found) return;
    editor.select(found);
    editor.remove();
  };
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    viewer.zoomBy(Math.exp(-event.deltaY * (event.deltaMode || event.ctrlKey ? 0.02 : 0.002)), spotOf(event));
  }, { passive: false });
}

export function listenToKeys(editor) {
  const { viewer } = editor;
  const actions = {
    "+": () => viewer.zoomBy(ZOOM_STEP),
    "=": () => viewer.zoomBy(ZOOM_STEP),
    "-": () => viewer.zoomBy(1 / ZOOM_STEP),
    0: () => viewer.fit(),
    l: () => editor.setTool("look"),
    c: () => editor.setTool("correct"),
    z: () => editor.setTool("zone"),
    n: () => editor.selectNext(1),
    p: () => editor.selectNext(-1),
    f: () => editor.finishZone(),
    enter: () => editor.press(viewer.toPicture(viewer.middle)),
    delete: () => editor.remove(),
    backspace: () => editor.remove(),
    escape: () => editor.dismiss(),
  };

  viewer.canvas.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const [arrow, action] = [ARROWS[event.key], actions[event.key.toLowerCase()]];
    const layer = editor.sheet.layers[event.key - 1];
    if (arrow && editor.selected) {
      const step = Math.max(0.1, (event.shiftKey ? 1 : 4) / viewer.zoom);
      editor.moveTo(arrow.map((way, axis) => editor.selected.dot[axis] + way * step));
    } else if (arrow) viewer.pan(arrow.map((way) => -way * (event.shiftKey ? 3 : 30)));
    else if (action) action();
    else if (layer) {
      editor.relabel((editor.active = layer.label));
      editor.onChange();
    } else return;
    event.preventDefault();
  };

  addEventListener("keydown", (event) => {
    const typing = event.target.matches("input:not([type=checkbox], [type=radio], [type=range])");
    const key = event.key?.toLowerCase();
    if (typing || !(event.ctrlKey || event.metaKey) || !["z", "y"].includes(key)) return;
    event.preventDefault();
    if (key === "y" || event.shiftKey) editor.sheet?.redo();
    else editor.sheet?.undo();
  });
}
