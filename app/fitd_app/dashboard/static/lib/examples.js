/** Made-up datasets, generated here so that a first try needs no file. Each one's target is its last column. */

function randomness() {
  let state = 20_240_229;
  const uniform = () => (state = (state * 48_271) % 2_147_483_647) / 2_147_483_647; // Park and Miller's generator
  return {
    uniform,
    normal: () => Math.sqrt(-2 * Math.log(uniform())) * Math.cos(2 * Math.PI * uniform()),
    pick: (choices) => choices[Math.floor(uniform() * choices.length)],
  };
}

function house({ uniform, normal, pick }) {
  const [district, rate] = pick(Object.entries({ centre: 5200, harbour: 4300, north: 3400, suburbs: 2700 }));
  const area = Math.round(85 * Math.exp(0.35 * normal()));
  const rooms = Math.max(1, Math.round(area / 28 + 0.6 * normal()));
  const built = 1930 + Math.floor(95 * uniform());
  const garden = uniform() < 0.35;
  const price = (area * rate * (1 + ((built - 1975) / 110) ** 2) + 25_000 * garden) * Math.exp(0.06 * normal());
  return { area, rooms, built: uniform() < 0.04 ? "" : built, district, garden, price: 100 * Math.round(price / 100) };
}

function customer({ uniform, normal, pick }) {
  const [contract, risk] = pick(Object.entries({ monthly: 1.6, yearly: -0.6, "two years": -2 }));
  const months = 1 + Math.floor(72 * uniform());
  const fee = (55 + 14 * normal()).toFixed(2);
  const support_calls = Math.floor(-1.6 * Math.log(uniform()));
  const logit = risk - 0.06 * months + 0.05 * (fee - 55) + 0.8 * support_calls;
  const churned = uniform() < 1 / (1 + Math.exp(-logit)) ? "yes" : "no";
  return { contract, months, fee, support_calls, region: pick(["east", "north", "south", "west"]), churned };
}

function spiralPoint({ uniform, normal, pick }) {
  const arm = pick([0, 1, 2]);
  const radius = 0.1 + uniform();
  const angle = (2 * Math.PI * arm) / 3 + 6 * radius + 0.35 * normal();
  const [x, y] = [Math.cos(angle), Math.sin(angle)].map((along) => (radius * along).toFixed(4));
  return { x, y, arm: ["first", "second", "third"][arm] };
}

export const EXAMPLES = [
  { name: "houses", title: "House prices", kind: "Regression", rows: 3000, row: house },
  { name: "customers", title: "Customer churn", kind: "Two classes", rows: 5000, row: customer },
  { name: "spirals", title: "Spirals", kind: "Three classes", rows: 3000, row: spiralPoint },
];

export function exampleFile({ name, rows, row }) {
  const random = randomness();
  const table = Array.from({ length: rows }, () => row(random));
  return new File([[Object.keys(table[0]), ...table.map(Object.values)].join("\n")], `generated-${name}.csv`);
}
