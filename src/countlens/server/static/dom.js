// Building the page. Users' text only ever becomes a text node or a property, never markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

// Keeps the keyboard's focus on the control with the same `name`.
export function fill(parent, children) {
  const focused = parent.contains(document.activeElement) && document.activeElement.name;
  parent.replaceChildren(...children);
  if (focused) [...parent.querySelectorAll("[name]")].find((c) => c.name === focused)?.focus();
}

export const closeButton = (ariaLabel, onclick) =>
  element("button", { className: "close", ariaLabel, title: ariaLabel, onclick }, "\u00d7");

export const table = (rows) =>
  element("table", {}, ...rows.map(([name, value]) =>
    element("tr", {}, element("th", { scope: "row" }, name), element("td", {}, value))));

export const whole = (number) => Math.round(number).toLocaleString("en");

export function complain(error) {
  if (error.name === "AbortError") return;
  const list = byId("messages");
  if ([...list.children].some((old) => old.firstChild.textContent === error.message)) return;
  const item = element("li", { className: "row" }, element("span", {}, error.message));
  item.append(closeButton("Dismiss", () => item.remove()));
  list.append(item);
}

export function download(blob, name) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export const pause = (seconds) => new Promise((done) => setTimeout(done, 1000 * seconds));
