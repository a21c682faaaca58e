import { html } from "../lib/html.js";

const PATHS = {
  overview: "M4 11l8-7 8 7v9h-5v-6H9v6H4z",
  datasets: "M4 5h16v14H4zM4 10h16M4 14.5h16M10 5v14",
  jobs: "M4 4v16h16M8 7c1 6 4 8.5 11 9",
  sweeps: "M4 7h8m4 0h4M4 17h4m4 0h8M14 4.5v5M10 14.5v5",
  models: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
  workers: "M7 7h10v10H7zM10 3v4m4-4v4m-4 10v4m4-4v4M3 10h4m-4 4h4m10-4h4m-4 4h4",
  docs: "M9 7l-5 5 5 5m6-10l5 5-5 5",
  token: "M8 11a4 4 0 1 0 0 8 4 4 0 0 0 0-8zm3 1l8-8m-3 3l3 3",
  theme: "M12 4a8 8 0 1 0 8 8 6 6 0 0 1-8-8z",
  leave: "M10 4H5v16h5m5-12l4 4-4 4m4-4H10",
  upload: "M12 16V4m-5 5l5-5 5 5M4 15v5h16v-5",
  download: "M12 4v12m-5-5l5 5 5-5M4 20h16",
  close: "M6 6l12 12M18 6L6 18",
};

export const Icon = ({ name }) => html`
  <svg class="icon" viewBox="0 0 24 24" aria-hidden="true"><path d=${PATHS[name]} /></svg>
`;
