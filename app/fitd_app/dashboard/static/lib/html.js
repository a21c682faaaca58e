import htm from "htm";
import { h } from "preact";

/** Templates make DOM nodes, never markup, so whatever is put into one stays text. */
export const html = htm.bind(h);
