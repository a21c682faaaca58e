// The examples are written for one small dataset, with made-up ids. As replies arrive, they are rewritten to speak of
// what was really made here, so that each request shows exactly what it will send.

const UPLOAD = "/v1/datasets";
const TOKENS = "tokens";
const CLEARING_UP = "clearing up";

const written = arranged(await (await fetch("/openapi.json")).json());
const { dataset, target, row, digits } = written["x-example"];
const replacements = new Map(); // from a value in an example, as JSON, to the one that is shown
let shown = written;

const ui = SwaggerUIBundle({
  dom_id: "#swagger-ui",
  spec: structuredClone(shown),
  deepLinking: true,
  tryItOutEnabled: true,
  defaultModelsExpandDepth: 0,
  syntaxHighlight: false, // It makes an element of every token, and again whenever the page is drawn.
  validatorUrl: null,
  operationsSorter: (one, other) => one.getIn(["operation", "x-step"]) - other.getIn(["operation", "x-step"]),
  plugins: [
    {
      fn: { resolveSubtree: async (spec, path) => ({ errors: [], spec: resolved(path.reduce(partOf, spec)) }) },
      statePlugins: {
        oas3: { wrapActions: { setRequestContentType: withoutOldBody } },
        // It would draw every form afresh, which drops its reply. `show` does that only where an example has changed.
        spec: { wrapActions: { invalidateResolvedSubtreeCache: () => () => {} } },
      },
    },
  ],
  responseInterceptor: (response) => {
    if ([201, 202].includes(response.status)) follow(response.body, new URL(response.url).pathname);
    return response;
  },
});

function operationsOf(spec) {
  return Object.entries(spec.paths)
    .flatMap(([path, methods]) => Object.entries(methods).map(([method, operation]) => ({ path, method, operation })))
    .sort((one, other) => one.operation["x-step"] - other.operation["x-step"]);
}

/** Deleting gets a section of its own, and tokens end the page, as they lock the service. */
function arranged(spec) {
  const names = new Set();
  for (const { method, operation } of operationsOf(spec)) {
    operation.parameters?.forEach(preferExample);
    if (operation.tags[0] === TOKENS) continue;
    names.add(operation.tags[0]);
    if (method === "delete") operation.tags = [CLEARING_UP];
  }
  const tokens = { name: TOKENS, description: "Stop here to keep the service open: the first token locks it for good." };
  return { ...spec, tags: [...[...names, CLEARING_UP].map((name) => ({ name })), tokens] };
}

function partOf(node, key) {
  return node?.[key];
}

/** With each `$ref` filled in, but for a schema within itself. Swagger UI would parse the whole document for it. */
function resolved(node, within = []) {
  if (Array.isArray(node)) return node.map((one) => resolved(one, within));
  if (node === null || typeof node !== "object" || within.includes(node.$ref)) return node;
  const { $ref, ...own } = node;
  const target = $ref?.split("/").slice(1).reduce(partOf, written);
  const named = target && { ...resolved(target, [...within, $ref]), $$ref: $ref };
  return { ...named, ...Object.fromEntries(Object.entries(own).map(([key, one]) => [key, resolved(one, within)])) };
}

/** Swagger UI fills a field with its default rather than with one of `examples`. */
function preferExample(parameter) {
  if (parameter.examples) parameter.example = Object.values(parameter.examples)[0].value;
  delete parameter.examples;
}

/** Swagger UI takes a form for an edited body, and would show its fields as the JSON. */
function withoutOldBody(setType, { oas3Actions, oas3Selectors }) {
  return ({ value, pathMethod }) => {
    const old = oas3Selectors.requestContentType(...pathMethod);
    setType({ value, pathMethod });
    if (old && old !== value) oas3Actions.setRequestBodyValue({ value: undefined, pathMethod });
  };
}

function follow(made, path) {
  if (made.id) replace(`${made.id.split("_")[0]}_${digits}`, made.id);
  if (path === UPLOAD) followDataset(made);
  if (made.role === "admin" && !ui.authSelectors.authorized().size) ui.preauthorizeApiKey("token", made.secret);
  show();
}

/** In a file of the user's own, the target is the last column that can be one, and the row is a typical one. */
function followDataset({ id, name, columns }) {
  const predictable = columns.filter((column) => !column.role && ["number", "boolean", "category"].includes(column.type));
  const chosen = columns.find((column) => column.name === target) ?? predictable.at(-1);
  const inputs = columns.filter((column) => column !== chosen);
  const typical = (column) => column.median ?? column.values?.[0]?.value ?? (column.shape ? null : column.min);
  const fits = inputs.every((column) => column.name in row);
  replace(dataset, name ?? id);
  replace(target, chosen?.name ?? target);
  replace(row, fits ? row : Object.fromEntries(inputs.map((column) => [column.name, typical(column)])));
}

function replace(example, value) {
  replacements.set(JSON.stringify(example), value);
}

function show() {
  const before = shown;
  const replaced = (_, value) => replacements.get(JSON.stringify(value)) ?? value;
  shown = { ...written, paths: JSON.parse(JSON.stringify(written.paths), replaced) };
  shown.paths[UPLOAD].post = written.paths[UPLOAD].post;
  ui.specActions.updateJsonSpec(structuredClone(shown));
  for (const { path, method, operation } of operationsOf(shown)) {
    if (JSON.stringify(operation) === JSON.stringify(before.paths[path][method])) continue;
    ui.specActions.updateResolvedSubtree([], ui.specSelectors.specResolvedSubtree([]).deleteIn(["paths", path, method]));
    ui.oas3Actions.setRequestBodyValue({ value: undefined, pathMethod: [path, method] });
  }
}
