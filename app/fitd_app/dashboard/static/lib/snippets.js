/** Ready commands that call a model. They name the token's variable and never hold the token. */

import { v1 } from "./api.js";

const LONGEST_INLINE_BODY = 4000;

const forShell = (text) => `'${text.replaceAll("'", `'\\''`)}'`;

function forPython(value) {
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (Array.isArray(value)) return `[${value.map(forPython).join(", ")}]`;
  if (typeof value !== "object") return JSON.stringify(value);
  const entries = Object.entries(value).map(([name, one]) => `${forPython(name)}: ${forPython(one)}`);
  return `{${entries.join(", ")}}`;
}

/** Without `rows`, or with too many to paste, they send a file called `filename`. */
export function snippets({ ref, rows, filename, needsToken }) {
  const service = new URL(".", location.href);
  service.username = service.password = "";
  const body = JSON.stringify({ rows });
  const inline = rows && body.length <= LONGEST_INLINE_BODY;
  const curl = [
    `curl ${forShell(service.href + v1(["models", ref, "predict"]))}`,
    ...(needsToken ? ['-H "Authorization: Bearer $FITD_TOKEN"'] : []),
    ...(inline ? ["-H 'Content-Type: application/json'", `-d ${forShell(body)}`] : [`-F file=@${filename}`]),
  ];
  const python = [
    ...(needsToken ? ["import os", ""] : []),
    "from fitd import Client",
    "",
    `client = Client(${forPython(service.href.slice(0, -1))}${needsToken ? ', token=os.environ["FITD_TOKEN"]' : ""})`,
    `data = ${forPython(inline ? rows : filename)}`,
    `print(client.predict(${forPython(ref)}, data).predictions)`,
  ];
  return { curl: curl.join(" \\\n  "), python: python.join("\n") };
}
