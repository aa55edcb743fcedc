// The third room: placing, turning and drawing digits. parse.js draws what the networks make of them.

import { ARROWS, clamp, draggable, html, imageAddress, placeOf, resize, rounded, set, svg } from "./dom.js";
import { parseView } from "./parse.js";
import { pen } from "./pen.js";

const REACH = 13; // of a digit, in the scene's pixels

export function sceneRoom(room, about) {
  const { parts } = room;
  const { board } = parts;
  const { side, margin } = about;
  const stamps = about.stamps.map((packed) => imageAddress(packed, [28, 28, 1]));
  let chosen = 0;
  let drawing = false;
  let cleared = null;
  const isBlank = () => !room.state.digits.length && !room.state.strokes.length;

  const ink = pen(room, board, { side, width: 2.4, places: 1, mostPoints: about.mostPoints, active: () => drawing });
  const parse = parseView(room, about);
  const digits = svg("g");
  const handle = svg("g", { class: "handle" }, svg("circle", { class: "grip", r: 4.5 }), svg("circle", { r: 1.8 }),
    svg("path", { d: "M.9 .3A.95 .95 0 1 1 .6 -.75m0 0v-.55m0 .55h-.55" }));
  set(board, { viewBox: `-.5 -.5 ${side} ${side}` }).append(ink.path, digits, ...parse.layers, handle, ink.nib);

  function change(k, { x, y, degrees }) {
    const [label, ...old] = room.state.digits[k];
    const place = [x ?? old[0], y ?? old[1]].map((at) => rounded(clamp(at, margin, side - margin), 1));
    const turn = ((Math.round(degrees ?? old[2]) + 540) % 360) - 180;
    room.set({ digits: room.state.digits.with(k, [label, ...place, turn]) });
  }

  function choose(k) {
    chosen = k;
    room.draw();
  }

  function remove() {
    if (isBlank()) room.set(cleared);
    else if (drawing) room.set({ strokes: room.state.strokes.slice(0, -1) });
    else room.set({ digits: room.state.digits.toSpliced(chosen, 1) });
  }

  function makeDigit(k) {
    const digit = svg("g", { class: "stamp", role: "application" },
      svg("circle", { class: "reach", r: REACH }), svg("image", { x: -14, y: -14, width: 28, height: 28 }));
    digit.addEventListener("focus", () => choose(k));
    digit.onkeydown = (event) => {
      const [, x, y, degrees] = room.state.digits[k];
      const turn = { "[": 10, "]": -10 }[event.key];
      if (ARROWS[event.key]) change(k, { x: x + 2 * ARROWS[event.key][0], y: y + 2 * ARROWS[event.key][1] });
      else if (turn) change(k, { degrees: degrees + turn });
      else if (event.key === "Delete" || event.key === "Backspace") {
        chosen = k;
        remove();
        (digits.children[chosen] ?? parts.clear).focus();
      } else return;
      event.preventDefault();
    };
    return draggable(digit, board, (start) => {
      const [, x, y] = room.state.digits[k];
      choose(k);
      return (now) => change(k, { x: x + now[0] - start[0], y: y + now[1] - start[1] });
    });
  }

  draggable(handle, board, (start) => {
    const [, x, y, degrees] = room.state.digits[chosen];
    const bearing = (place) => (Math.atan2(y - place[1], place[0] - x) * 180) / Math.PI;
    return (now) => change(chosen, { degrees: degrees + bearing(now) - bearing(start) });
  });

  function point(event) {
    room.set({ at: placeOf(event, board).map((x) => rounded(clamp(x, 0, side), 1)) });
  }
  board.addEventListener("pointerdown", point);
  board.addEventListener("pointermove", point);

  // The spot that is furthest from everything that is there.
  function emptiest() {
    const taken = [...room.state.digits.map(([, x, y]) => [x, y]), ...room.state.strokes.flat()];
    const clearance = ([x, y]) => Math.min(side, ...taken.map(([p, q]) => Math.hypot(x - p, y - q)));
    const steps = [0.5, 0.18, 0.34, 0.66, 0.82].map((share) => Math.round(share * side));
    return steps.flatMap((x) => steps.map((y) => [x, y])).reduce((a, b) => (clearance(b) > clearance(a) ? b : a));
  }

  stamps.forEach((src, label) => {
    function onclick() {
      if (room.state.digits.length === about.mostDigits) return;
      [chosen, drawing] = [room.state.digits.length, false];
      room.set({ digits: [...room.state.digits, [label, ...emptiest(), 0]] });
    }
    parts.stamps.append(html("button", { onclick, "aria-label": `Add a ${label}` }, html("img", { src, alt: "" })));
  });
  for (const tool of [parts.move, parts.draw]) {
    tool.onclick = () => {
      drawing = tool === parts.draw;
      room.draw();
    };
  }
  parts.remove.onclick = remove;
  parts.clear.onclick = () => {
    if (!isBlank()) cleared = room.state;
    room.set({ digits: [], strokes: [] });
  };

  return {
    lesson: () => about.lesson,
    unasked: { at: [0, 0] }, // an answer has every part, so pointing needs no new one
    drawAnswer: parse.draw,

    drawState(state) {
      chosen = clamp(chosen, 0, Math.max(0, state.digits.length - 1));
      ink.draw(state.strokes);
      resize(digits, state.digits.length, makeDigit).forEach((digit, k) => {
        const [label, x, y, degrees] = state.digits[k];
        set(digit, { transform: `translate(${x} ${y}) rotate(${-degrees})`, tabindex: drawing ? -1 : 0 });
        set(digit, { "aria-label": `A ${label} at ${x}, ${y}, turned ${degrees} degrees` });
        digit.classList.toggle("chosen", k === chosen && !drawing);
        if (digit.lastChild.getAttribute("href") !== stamps[label]) set(digit.lastChild, { href: stamps[label] });
      });

      handle.style.display = state.digits.length ? "" : "none";
      if (state.digits.length) {
        const [, x, y, degrees] = state.digits[chosen];
        const angle = (degrees * Math.PI) / 180;
        const at = [x - REACH * Math.sin(angle), y - REACH * Math.cos(angle)];
        set(handle, { transform: `translate(${at.map((value) => clamp(value, 2, side - 3))})` });
      }

      set(board, { tabindex: drawing ? 0 : -1 }).classList.toggle("drawing", drawing);
      [parts.move.ariaPressed, parts.draw.ariaPressed] = [!drawing, drawing];
      parts.remove.textContent = drawing || isBlank() ? "Undo" : "Remove";
      parts.remove.ariaDisabled = isBlank() ? !cleared : !(drawing ? state.strokes : state.digits).length;
      for (const button of parts.stamps.children) button.ariaDisabled = state.digits.length === about.mostDigits;
      parts.how.textContent = drawing
        ? "Draw digits of any size, from a sixth of the board upwards."
        : "A tick is a part, and its thread ends at its vote. The colour is the parent that it chose, or grey for none. An arrow shows which way a parent thinks is up.";
      parse.point();
    },
  };
}
