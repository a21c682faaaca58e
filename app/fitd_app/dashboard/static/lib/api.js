/** Every request goes through here, since an image, a link or an EventSource could not carry the token. */

import { refused, token } from "./session.js";

export class ApiError extends Error {
  /** `status` is 0 when no answer came. `loc` leads to the first field at fault. A `passing` one may not recur. */
  constructor(message, status, { code, errors } = {}) {
    super(message);
    Object.assign(this, {
      status,
      code,
      loc: errors?.[0]?.loc,
      passing: status === 0 || status === 429 || status >= 500,
    });
  }
}

/** Path parts and query values are escaped; empty values are left out, and a list repeats its name. */
export function pathOf(parts, query = {}) {
  const given = Object.entries(query).flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  const search = String(new URLSearchParams(given.filter(([, value]) => value != null && value !== "")));
  return parts.map(encodeURIComponent).join("/") + (search && `?${search}`);
}

/** Relative, so that it works behind a proxy's path prefix. */
export const v1 = (parts, query) => pathOf(["v1", ...parts], query);

export async function request(path, { method = "GET", body, signal, secret = token() } = {}) {
  const headers = secret ? { authorization: `Bearer ${secret}` } : {};
  if (body !== undefined && !(body instanceof FormData)) {
    headers["content-type"] = "application/json";
    body = JSON.stringify(body);
  }
  const response = await fetch(path, { method, headers, body, signal, cache: "no-store" }).catch(() => {
    const file = body instanceof FormData ? ", or the file could not be read" : "";
    throw new ApiError(`fitd does not answer${file}. Check that it is running.`, 0);
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  const error = new ApiError(problem.detail ?? `The server answered ${response.status}.`, response.status, problem);
  if (error.status === 401 && secret === token()) refused(error);
  throw error;
}

async function json(path, options) {
  return (await request(path, options)).json().catch(() => {
    throw new ApiError("fitd's answer broke off.", 0);
  });
}

export const get = (path, signal) => json(path, { signal });
export const post = (path, body, signal) => json(path, { method: "POST", body, signal });
export const put = (path, body) => json(path, { method: "PUT", body });
export const remove = (path) => request(path, { method: "DELETE" });

export function nullIfGone(error) {
  if (error.status !== 404) throw error;
  return null;
}

export function formOf(file, fields = {}) {
  const form = new FormData();
  for (const [name, value] of Object.entries({ ...fields, file })) form.append(name, value);
  return form;
}

export async function download(path, filename, options) {
  const href = URL.createObjectURL(await (await request(path, options)).blob());
  Object.assign(document.createElement("a"), { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Unlike a blob's URL, a data URL does not share this page's origin when it is opened in a tab. */
export function dataUrl(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}
