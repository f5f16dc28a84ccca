// How each phrase's dots look. Colours are Okabe and Ito's, and shapes differ too.

const COLOURS = ["#ffb000", "#56b4e9", "#00be8c", "#e682b9", "#f0e442", "#0072b2", "#d55e00"];
const SHAPES = [[24, 0, 1], [4, Math.PI / 4, 1.2], [3, -Math.PI / 2, 1.4], [4, 0, 1.3]]; // corners, turn, size
const sprites = new Map();

// `radius` is in device pixels.
export function drawnMark(number, radius) {
  const [corners, turn, size] = SHAPES[number % SHAPES.length];
  const canvas = document.createElement("canvas");
  const middle = Math.ceil(size * radius + 1);
  canvas.width = canvas.height = 2 * middle;
  const pen = canvas.getContext("2d");
  for (let corner = 0; corner < corners; corner++) {
    const angle = turn + (2 * Math.PI * corner) / corners;
    pen.lineTo(middle + size * radius * Math.cos(angle), middle + size * radius * Math.sin(angle));
  }
  pen.closePath();
  Object.assign(pen, { fillStyle: COLOURS[number % COLOURS.length], lineWidth: Math.max(1, radius / 4) });
  pen.fill();
  pen.stroke();
  return canvas;
}

export function sprite(number, radius) {
  const key = `${number} ${radius}`;
  if (!sprites.has(key)) sprites.set(key, drawnMark(number, radius));
  return sprites.get(key);
}
