// The list of photos, and adding to it.

import { imageAddress, json } from "./api.js";
import { byId, closeButton, complain, element } from "./dom.js";

const items = new Map(); // by picture id, so that a thumbnail is fetched once

const thumbnails = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    thumbnails.unobserve(target);
    imageAddress(target.picture, "thumbnail").then((address) => (target.src = address), complain);
  }
});

function newItem(picture, open, remove) {
  const image = element("img", { alt: "", picture });
  thumbnails.observe(image);
  const name = element("span", { className: "name" }, picture.name);
  const button = element("button", { className: "open", title: picture.name, onclick: () => open(picture) },
    image, name, element("span", { className: "badge" }));
  return element("li", {}, button, closeButton(`Remove ${picture.name}`, () => remove(picture)));
}

export function showPhotos(pictures, current, open, remove) {
  const list = byId("photos");
  const wanted = pictures.map((picture) => {
    if (!items.has(picture.id)) items.set(picture.id, newItem(picture, open, remove));
    const [item, marks] = [items.get(picture.id), Object.values(picture.checked)];
    item.firstChild.ariaCurrent = String(picture.id === current?.id);
    const textContent = marks.every(Boolean) ? "\u2713 checked" : "edited";
    Object.assign(item.querySelector(".badge"), { textContent, hidden: !marks.length });
    return item;
  });
  const same = wanted.length === list.children.length && wanted.every((item, n) => item === list.children[n]);
  if (!same) list.replaceChildren(...wanted);
}

export function acceptPhotos(busy, onAdded) {
  async function upload(files) {
    const ids = [];
    for (const [number, file] of files.entries()) {
      const form = new FormData();
      form.append("image", file);
      await busy(`Adding ${number + 1} of ${files.length}\u2026`, json("POST", "/pictures", form)).then(
        ({ id }) => ids.push(id),
        ({ message }) => complain({ message: message.includes(file.name) ? message : `${file.name}: ${message}` }),
      );
    }
    if (ids.length) await onAdded(ids[0]);
  }

  byId("add-photos").onclick = () => byId("files").click();
  byId("files").onchange = ({ target }) => {
    upload([...target.files]);
    target.value = "";
  };
  for (const kind of ["dragover", "dragleave", "drop"]) {
    addEventListener(kind, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dropping", kind === "dragover");
      if (kind === "drop") upload([...event.dataTransfer.files]);
    });
  }
}
