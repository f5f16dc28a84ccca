// Fine-tuning: starting it, following it, and choosing among the models that it made.

import { json } from "./api.js";
import { byId, element, fill, table } from "./dom.js";
import { allSaved } from "./sheet.js";

let timer = null;
let onSwitch = null;

export function listenToTuning(onModelsChanged) {
  onSwitch = onModelsChanged;
  byId("tuning-form").onsubmit = async (event) => {
    event.preventDefault();
    await allSaved();
    await json("POST", "/tuning", { phrase: byId("subject").value, minutes: byId("minutes").valueAsNumber });
    await refreshTuning();
  };
  byId("cancel").onclick = () => json("DELETE", "/tuning").then(refreshTuning);
}

export async function refreshTuning() {
  clearTimeout(timer);
  timer = setTimeout(refreshTuning, 5000); // in case the server does not answer
  const { run, subjects, least_pictures: least, models } = await json("GET", "/tuning");
  clearTimeout(timer);
  if (run.state === "running") timer = setTimeout(refreshTuning, 1000);
  showSubjects(subjects, least);
  showRun(run);
  fill(byId("models"), models.map(modelCard));
}

function showSubjects(subjects, least) {
  const chosen = byId("subject").value;
  const options = subjects.map(({ phrases, pictures }) => {
    const option = new Option(`${pictures} checked: ${phrases.join(", ")}`, phrases[0]);
    return Object.assign(option, { disabled: pictures < least, selected: pictures >= least && phrases[0] === chosen });
  });
  const ready = options.some((option) => !option.disabled);
  byId("subject").replaceChildren(...options);
  byId("subject").hidden = byId("fine-tune").disabled = !ready;
  const most = Math.max(0, ...subjects.map(({ pictures }) => pictures));
  byId("tuning-advice").textContent = ready
    ? "A new model learns from the checked photos. You decide whether to use it."
    : `Correct and check a phrase in at least ${least} photos (${most} so far). Forty or more teach best.`;
}

function showRun(run) {
  const running = run.state === "running";
  byId("tuning-form").hidden = running;
  byId("tuning-run").hidden = !running;
  byId("progress").value = run.progress ?? 0;
  let text = "Preparing\u2026";
  if (run.progress >= 1) text = "Comparing the models\u2026";
  else if (run.step) text = `Step ${run.step}, about ${Math.max(1, Math.round(run.seconds_left / 60))} min left`;
  byId("progress-text").textContent = text;
  const news = { failed: `Fine-tuning failed: ${run.error}`, cancelled: "Fine-tuning was cancelled." }[run.state];
  Object.assign(byId("tuning-news"), {
    textContent: news ?? run.notes?.join(". ") ?? "",
    className: run.state === "failed" ? "small alarm" : "small",
  });
}

function modelCard(model) {
  const rows = [
    [`Before (${model.start})`, model.before],
    ["Always guessing the mean", model.guessing],
    [`After (${model.name})`, model.after],
  ].filter(([, error]) => error !== null);
  const better = model.after < (model.before ?? model.guessing);
  const onclick = async () => {
    await json("PUT", `/models/${encodeURIComponent(model.name)}`, { in_use: !model.in_use });
    await Promise.all([refreshTuning(), onSwitch()]);
  };
  const photos = `${model.validation_pictures} photo${model.validation_pictures === 1 ? "" : "s"}`;
  return element("li", { className: model.in_use ? "card active" : "card" },
    element("p", { className: "title" }, `${model.name}: ${model.phrases.join(", ")}`),
    element("p", { className: "small" }, `Mean error on ${photos} kept out of training:`),
    table(rows.map(([name, error]) => [name, error.toFixed(2)])),
    !better && element("p", { className: "small alarm" }, "It is no better. Check more photos, and try again."),
    element("button", { className: better && !model.in_use ? "primary" : "", name: model.name, onclick },
      model.in_use ? "Stop using this model" : "Use this model"));
}
