// A parse tree, as nested lists. A node is { name, note, colour, children }.

import { html } from "./dom.js";

export const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"];
export const NO_PARENT = "#8d9bab";

export const edgesNode = (count, colour) => ({ name: "", note: `${count} edges`, colour });

export function branch({ name, note = "", colour = "", children = [] }) {
  const node = html("span", { style: { borderColor: colour } }, html("b", {}, name), html("small", {}, note));
  return html("li", {}, node, ...(children.length ? [html("ul", {}, ...children.map(branch))] : []));
}
