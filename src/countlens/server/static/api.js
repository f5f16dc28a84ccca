// Talking to the server.

import { byId, pause } from "./dom.js";

let asking = null;

function askForToken() {
  asking ??= new Promise((done) => {
    byId("sign-in").onclose = () => {
      sessionStorage.setItem("token", byId("token").value.replace(/[^!-~]/g, ""));
      byId("token").value = "";
      asking = null;
      done();
    };
    byId("sign-in").showModal();
  });
  return asking;
}

// An error's `status` is absent when the server could not be reached.
export async function request(method, path, body, signal) {
  const isJson = body !== undefined && !(body instanceof FormData);
  for (;;) {
    const token = sessionStorage.getItem("token");
    const response = await fetch(`api/project${path}`, {
      method,
      signal,
      body: isJson ? JSON.stringify(body) : body,
      headers: {
        ...(isJson && { "Content-Type": "application/json" }),
        ...(token && { Authorization: `Bearer ${token}` }),
      },
    }).catch((error) => {
      if (signal?.aborted) throw error;
      throw new Error("The server does not answer. Is countlens serve still running?");
    });
    if (response.ok) return response;
    if (response.status === 401) await askForToken();
    else if (response.status === 503) await pause(Number(response.headers.get("Retry-After")) || 2);
    else {
      const { detail } = await response.json().catch(() => ({}));
      const message = detail ?? `The server answered ${response.status}.`;
      throw Object.assign(new Error(message), { status: response.status });
    }
  }
}

export const json = async (...call) => (await request(...call)).json();
export const blob = async (path) => (await request("GET", path)).blob();

// Through fetch, because an <img> cannot send the token.
export const imageAddress = async (picture, size) =>
  URL.createObjectURL(await blob(`/pictures/${picture.id}/image?size=${size}`));

export function query(phrases, threshold) {
  const fields = new URLSearchParams(phrases.map((phrase) => ["phrase", phrase]));
  if (threshold !== null) fields.set("threshold", threshold);
  return fields;
}
