// Calls to the service. The key stays in this tab, and never goes into a URL.
import { byId } from "./dom.js";

const PATIENCE_SECONDS = 8;

const keyBytes = () => new TextEncoder().encode(sessionStorage.getItem("key") ?? "");
export const hasKey = () => keyBytes().length > 0;
export const isLocked = () => !byId("unlock").hidden;

/** The reply's body, through `read`. Whatever goes wrong, the error's message is fit to show. */
async function call(path, options, read) {
  const headers = hasKey() ? { Authorization: `Bearer ${String.fromCharCode(...keyBytes())}` } : {};
  let response;
  try {
    response = await fetch(path, { headers, cache: "no-store", ...options });
    if (response.ok) return await read(response);
  } catch (error) {
    if (error.name === "TimeoutError") throw new Error(`The service did not answer in ${PATIENCE_SECONDS} seconds.`);
    throw new Error(response ? "The service's reply could not be read." : "The service cannot be reached.");
  }
  if (response.status === 401) {
    byId("unlock").hidden = false;
    byId("key-note").textContent = hasKey() ? "That key was refused." : "This service needs its key.";
    throw new Error("Enter the API key first.");
  }
  const body = await response.json().catch(() => null); // a gateway's own errors are not JSON
  const message = body?.error?.message ?? `The service is unavailable (HTTP ${response.status}).`;
  throw Object.assign(new Error(message), { code: body?.error?.code });
}

export function fetchJson(path, method = "GET", body = undefined) {
  const signal = AbortSignal.timeout(1000 * PATIENCE_SECONDS);
  return call(path, { method, body: JSON.stringify(body), signal }, (response) => response.json());
}

export const fetchFile = (path) => call(path, {}, (response) => response.blob());

export function openSocket() {
  const hex = Array.from(keyBytes(), (byte) => byte.toString(16).padStart(2, "0"));
  const url = new URL("v1/streams", location.href.replace(/^http/, "ws"));
  return new WebSocket(url, ["groundwire", `groundwire.key.${hex.join("")}`]);
}

// The page loads afresh, so that nothing of one key's is left on it for the next.
byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("key", byId("key").value.trim());
  location.reload();
});
byId("lock").addEventListener("click", () => {
  sessionStorage.clear();
  location.reload();
});
