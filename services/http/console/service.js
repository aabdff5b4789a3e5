// Calls to the service. The key stays in this tab, and never goes into a URL.
import { byId } from "./dom.js";

const key = () => sessionStorage.getItem("key") ?? "";

export async function fetchJson(path) {
  const response = await fetch(path, { headers: key() ? { Authorization: `Bearer ${key()}` } : {} });
  byId("unlock").hidden = response.status !== 401;
  if (response.status === 401) {
    byId("key-note").textContent = key() ? "That key was refused." : "This service needs its key.";
    throw new Error("Enter the API key first.");
  }
  const body = await response.json();
  if (!response.ok) throw new Error(body.error.message);
  return body;
}

export function openSocket() {
  const hex = Array.from(new TextEncoder().encode(key()), (byte) => byte.toString(16).padStart(2, "0"));
  const url = new URL("v1/streams", location.href.replace(/^http/, "ws"));
  return new WebSocket(url, ["groundwire", `groundwire.key.${hex.join("")}`]);
}

export function onUnlock(retry) {
  byId("unlock").addEventListener("submit", (event) => {
    event.preventDefault();
    sessionStorage.setItem("key", byId("key").value.trim());
    byId("key").value = "";
    retry();
  });
}
