// Calls to the worker, with the token that this tab keeps.

import { parseJson } from "./json.js";

const TOKEN_KEY = "topstream.token";
const TIMEOUT_MS = 20_000;

export class ApiError extends Error {
  /** `status` is 0 where no answer came. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN_KEY) !== null;

export const keepToken = (token) => sessionStorage.setItem(TOKEN_KEY, token);

export async function getRankings(signal) {
  return (await get("api/v1/rankings", signal)).rankings;
}

export function ask(ranking, question, parameters, signal) {
  return get(`api/v1/rankings/${encodeURIComponent(ranking.name)}/${question}?${new URLSearchParams(parameters)}`, signal);
}

async function get(url, signal) {
  let response, body;
  try {
    response = await fetch(url, {
      headers: hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN_KEY)}` } : {},
      signal: AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]),
      cache: "no-store",
    });
    body = await response.text();
  } catch {
    throw new ApiError(0, "The worker does not answer");
  }
  signal.throwIfAborted();
  const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
  if (response.ok && isJson) return parseJson(body);
  throw new ApiError(response.status, (isJson && parseJson(body).error) || `The server answered with HTTP ${response.status}`);
}
